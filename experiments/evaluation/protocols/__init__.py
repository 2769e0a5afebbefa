"""The protocols, by name. To add one, write a subclass of `base.Protocol` and give it a row here."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from hpenv.errors import InputError

if TYPE_CHECKING:  # so that --help can read the registry without NumPy
    from hpenv.data import Sequence
    from hpenv.experiments.evaluation.protocols.base import Protocol


class Row(NamedTuple):
    location: str  # module:Class, within this package
    description: str


PROTOCOLS = {
    "ope": Row("otb:OnePass", "one pass from the first box"),
    "quarters": Row("otb:Quarters", "four starts a sequence, at the first frame and at each later quarter"),
    "tre": Row("otb:Temporal", "temporal robustness, 20 starts a sequence"),
    "sre": Row("otb:Spatial", "spatial robustness, 12 perturbed first boxes"),
    "got10k": Row("got10k:Got10k", "one pass, with frames pooled over sequences as GOT-10k does"),
    "long-term": Row("long_term:LongTerm", "one pass, scored by F-score from each frame's confidence, as in VOT-LT"),
    "anchors": Row("vot2020:Anchors", "VOT from 2020 on, a run from each anchor frame"),
    "vot": Row("vot:Restarts", "VOT up to 2019, restarted after each failure"),
}


def describe_protocols() -> str:
    return "; ".join(f"{name}: {row.description}" for name, row in PROTOCOLS.items())


def protocol_class(name: str) -> "type[Protocol]":
    if name not in PROTOCOLS:
        raise InputError(f"no protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    module, kind = PROTOCOLS[name].location.split(":")
    return getattr(import_module(f"{__name__}.{module}"), kind)


def choose_protocol(
    name: str | None, sequences: "list[Sequence]", source: str = "", vot_year: int | None = None
) -> "Protocol":
    """The named protocol, set up for the data in the folder `source`. With no name, the data's own, else the first."""
    kinds = [protocol_class(known) for known in PROTOCOLS]
    kind = protocol_class(name) if name else next((kind for kind in kinds if kind.is_own(sequences)), kinds[0])
    return kind.for_data(sequences, source, vot_year)

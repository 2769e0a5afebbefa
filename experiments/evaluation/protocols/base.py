"""What a protocol decides: where runs start and restart, and how they are measured."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.errors import InputError
from hpenv.experiments.evaluation.protocols import PROTOCOLS
from hpenv.experiments.evaluation.records import Record
from hpenv.experiments.evaluation.toolkits import THRESHOLDS, toolkit_of


class Measure(NamedTuple):
    name: str  # its key in summary.json
    title: str
    meaning: str


AUC = Measure("auc", "AUC", "The share of frames whose IoU is above a threshold, averaged over thresholds from 0 to 1.")
PRECISION = Measure("precision", "Precision", "The share of frames whose centre is within 20 pixels of the true one.")
NORMALISED_PRECISION = Measure("normalised_precision", "Norm. precision", "The same, within 0.2 of the target's size.")
AUC_IQM = Measure("auc_iqm", "IQM of AUC", "The mean AUC of the middle half of the sequences and seeds.")


class Start(NamedTuple):
    frame: int
    box: Array
    backward: bool = False

    def run_length(self, frames: int) -> int:
        """In a video of so many frames, if it runs to the end."""
        return self.frame + 1 if self.backward else frames - self.frame


@dataclass
class Scored:
    """One method on one sequence."""

    sequence: Sequence
    record: Record
    curves: dict[str, Array]  # the share of frames at each of THRESHOLDS
    metrics: dict[str, Any]
    tallies: Array  # sums that add up over sequences, from which `Protocol.combine` gives the headline measure
    weights: dict[str, float] = field(default_factory=dict)  # this sequence's, in a measure's mean; else 1


@dataclass(frozen=True)
class Protocol:
    """One run from the first box, measured as OTB measures. A subclass changes what its benchmark changes."""

    needs_truth: ClassVar[bool] = True  # whether starting runs takes more than the first box
    restarts: ClassVar[bool] = False
    begins_with_one_pass: ClassVar[bool] = True  # whether its first run is an ordinary, whole one
    uses_confidence: ClassVar[bool] = False  # whether `score` must read it beside saved boxes
    outputs: ClassVar[tuple[str, ...]] = ()  # the files that `write_outputs` writes

    @classmethod
    def is_own(cls, sequences: list[Sequence]) -> bool:
        """Whether these are from the benchmark that defines this protocol, which makes it their default."""
        return False

    @classmethod
    def for_data(cls, sequences: list[Sequence], source: str, vot_year: int | None) -> "Protocol":
        return cls()

    @property
    def name(self) -> str:
        """Its row in the registry. A protocol with no row goes by its class."""
        location = f"{type(self).__module__.rpartition('.')[2]}:{type(self).__name__}"
        return next((name for name, row in PROTOCOLS.items() if row.location == location), type(self).__name__)

    @property
    def description(self) -> str:
        return PROTOCOLS[self.name].description if self.name in PROTOCOLS else self.name

    @property
    def measures(self) -> tuple[Measure, ...]:
        """The ranking's columns, the headline measure first."""
        return AUC, AUC_IQM, PRECISION, NORMALISED_PRECISION

    @property
    def headline(self) -> Measure:
        """What the ranking, intervals and verdicts are about."""
        return self.measures[0]

    @property
    def sequence_headline(self) -> Measure:
        """What stands for it on a single sequence."""
        return self.headline

    def starts(self, sequence: Sequence, extent: Array) -> list[Start]:
        """`extent` is the frame's width and height."""
        first = first_frame(sequence)
        return [Start(first, sequence.boxes[first])]

    def fails(self, sequence: Sequence, frame: int, box: Array, extent: Array) -> bool:
        """Whether a run must stop at this box. Asked only if the protocol `restarts`."""
        return False

    def restart(self, sequence: Sequence, failure: int, extent: Array) -> list[Start]:
        """The run that follows a failure, if any."""
        return []

    def score(self, sequence: Sequence, record: Record) -> Scored | None:
        """None where there is no truth to score against."""
        toolkit = toolkit_of(sequence)
        if not sequence.has_truth or (curves := toolkit.curves(sequence, record.runs)) is None:
            return None
        metrics = toolkit.measures(curves)
        about = {"fps": record.fps, "frames": len(sequence.boxes)}
        return Scored(sequence, record, curves, metrics | about, np.array([metrics["auc"], 1.0]))

    def score_all(self, sequences: list[Sequence], records: list[Record]) -> list[Scored]:
        """One seed of one method, on the sequences that can be scored."""
        return [one for pair in zip(sequences, records, strict=True) if (one := self.score(*pair))]

    def combine(self, tallies: Array) -> Array:
        """The headline measure from summed tallies. Leading axes, such as a bootstrap's draws, are kept."""
        return tallies[..., 0] / np.maximum(tallies[..., 1], 1e-12)

    def overall(self, scored: list[Scored]) -> dict[str, Any]:
        """Every measure over a dataset."""
        names = [name for name in scored[0].metrics if name not in ("fps", "frames")]
        headline = float(self.combine(np.sum([one.tallies for one in scored], 0)))
        means = {name: weighted_mean(scored, name) for name in names}
        return means | {self.headline.name: None if np.isnan(headline) else headline}

    def expected_overlap(self, scored: list[Scored]) -> Array | None:
        """The mean overlap against the length of a run, where the protocol's headline is drawn from that curve."""
        return None

    def rules(self, sequences: list[Sequence]) -> list[str]:
        """Whose rules the scores follow, in sentences for the report."""
        return list(dict.fromkeys(toolkit_of(sequence).rules for sequence in sequences))

    def remarks(self, method: str, records: list[Record]) -> list[str]:
        """Sentences on how the rules were applied to this method, where that differs from the usual."""
        return []

    def about(self) -> dict[str, Any]:
        """Its settings, for summary.json."""
        return {}

    def write_outputs(self, out: Path, sequences: list[Sequence], records: list[Record]) -> None:
        """What the benchmark's server takes, if it has one."""


def first_frame(sequence: Sequence) -> int:
    if not sequence.present.any():
        raise InputError(f"{sequence.annotation_path}: no row has a box")
    return int(sequence.present.argmax())


def weighted_mean(scored: list[Scored], name: str) -> float | None:
    known = [one for one in scored if one.metrics[name] is not None]
    weights = np.array([one.weights.get(name, 1.0) for one in known])
    return float(weights @ [one.metrics[name] for one in known] / max(weights.sum(), 1e-12)) if known else None


def mean_curves(scored: list[Scored]) -> dict[str, Array]:
    return {name: np.mean([one.curves[name] for one in scored], 0) for name in THRESHOLDS}

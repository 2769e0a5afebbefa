"""The built-in trackers. A new one is a file in this folder and a row here. Listing them imports none of them."""

from dataclasses import dataclass

PLUG_INS = "module:Class or file.py:Class"


@dataclass(frozen=True)
class TrackerEntry:
    location: str  # module:Class within this package
    description: str
    weights: str  # what `weights` may name
    shipped: bool = True  # whether it runs with no `weights`


_EMBEDDED = "fp32, or a folder from `hpenv pretrain`"
_META_LEARNED = "a folder from `hpenv metatrain`"
SGD_FAMILY = "roam-sgd<steps>"

TRACKERS = {
    "siam": TrackerEntry("siam:Siam", "the paper's algorithm on the embedded network", _EMBEDDED),
    "dcf": TrackerEntry("dcf:Dcf", "a correlation filter and a box head on the embedded network", _EMBEDDED),
    "dcf++": TrackerEntry(
        "dcf_plus.tracker:DcfPlusPlus", "dcf with a refiner that fits and verifies its box", _EMBEDDED
    ),
    "nano": TrackerEntry("nano:Nano", "NanoTrack V2 or V3", "the folder with its two ONNX files", shipped=False),
    "siamfc": TrackerEntry(
        "siamfc:SiamFC", "the paper's algorithm on the full-size network", "a siamfc-pytorch checkpoint", shipped=False
    ),
    "roam": TrackerEntry("roam.tracker:Roam", "a model that a learned optimizer updates", _META_LEARNED),
    "roam++": TrackerEntry("roam.plus:RoamPlusPlus", "roam with a regressed and refined box", _META_LEARNED),
    SGD_FAMILY: TrackerEntry("roam.tracker:RoamSgd", "roam updated by plain SGD", _META_LEARNED),
}


def ready_trackers() -> list[str]:
    """The names that run as they stand: their weights are shipped, and they hold no number to fill in."""
    return [name for name, entry in TRACKERS.items() if entry.shipped and name != SGD_FAMILY]


def describe_trackers() -> str:
    return "; ".join([*(f"{name}: {entry.description}" for name, entry in TRACKERS.items()), f"or {PLUG_INS}"])


def describe_weights() -> str:
    takers: dict[str, list[str]] = {}
    for name, entry in TRACKERS.items():
        takers.setdefault(entry.weights + ("" if entry.shipped else " (required)"), []).append(name)
    return "; ".join(f"for {', '.join(names)}: {weights}" for weights, names in takers.items())

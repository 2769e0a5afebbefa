"""The trackers, by name."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

from hpenv.errors import InputError
from hpenv.plugins import load_class
from hpenv.trackers.base import Tracker

BUILT_IN = {
    "siam": "siam.Siam",
    "dcf": "dcf.Dcf",
    "nano": "nano.Nano",
    "siamfc": "siamfc.SiamFC",
    "roam": "roam.tracker.Roam",
    "roam++": "roam.tracker.RoamPlusPlus",
    "roam-sgd<steps>": "roam.tracker.RoamSgd",
}
_SGD = re.compile(r"roam-sgd([1-9]\d{0,2})(?:@(\d*\.?\d+(?:e-\d+)?))?")


def make_tracker(name: str, weights: str | Path | None = None, threads: int = 1) -> Tracker:
    kind, options = _find(name)
    accepted = inspect.signature(kind).parameters
    if weights is not None and "weights" not in accepted:
        raise InputError(f"{name}: takes no weights")
    options |= {"weights": weights, "threads": threads}
    tracker: Tracker = kind(**{key: value for key, value in options.items() if key in accepted and value is not None})
    missing = [part for part in ("hyperparameters", "start", "look", "commit") if not hasattr(tracker, part)]
    if missing:
        raise InputError(f"{name}: a tracker needs {', '.join(missing)}")
    for setting in tracker.hyperparameters:
        if not (setting.low <= setting.default <= setting.high and setting.low < setting.high):
            raise InputError(f"{name}: {setting.name} needs low <= default <= high, and low < high")
    return tracker


def _find(name: str) -> tuple[Any, dict[str, Any]]:
    """The class, and the arguments that its name holds."""
    if ":" in name:
        return load_class(name), {}
    if sgd := _SGD.fullmatch(name):
        return _built_in("roam-sgd<steps>"), {"steps": int(sgd[1]), "rate": sgd[2] and float(sgd[2])}
    if name not in BUILT_IN or "<" in name:
        raise InputError(f"no tracker {name!r}; choose from {', '.join(BUILT_IN)}, module:Class or file.py:Class")
    return _built_in(name), {}


def _built_in(name: str) -> Any:
    module, _, kind = BUILT_IN[name].rpartition(".")
    return getattr(importlib.import_module(f"hpenv.trackers.{module}"), kind)


def weights_hash(tracker: Tracker) -> str:
    return str(getattr(tracker, "weights_hash", ""))

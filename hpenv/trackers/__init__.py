"""The trackers, by name."""

import importlib
import inspect
from pathlib import Path

from hpenv.errors import InputError
from hpenv.plugins import load_class
from hpenv.trackers.base import Tracker

BUILT_IN = {"siam": "Siam", "dcf": "Dcf", "nano": "Nano", "siamfc": "SiamFC"}


def make_tracker(name: str, weights: str | Path | None = None, threads: int = 1) -> Tracker:
    if name in BUILT_IN:
        kind = getattr(importlib.import_module(f"hpenv.trackers.{name}"), BUILT_IN[name])
    elif ":" in name:
        kind = load_class(name)
    else:
        raise InputError(f"no tracker {name!r}; choose from {', '.join(BUILT_IN)}, module:Class or file.py:Class")
    accepted = inspect.signature(kind).parameters
    if weights is not None and "weights" not in accepted:
        raise InputError(f"{name}: takes no weights")
    options = {"weights": weights, "threads": threads}
    tracker: Tracker = kind(**{key: value for key, value in options.items() if key in accepted and value is not None})
    missing = [part for part in ("hyperparameters", "start", "look", "commit") if not hasattr(tracker, part)]
    if missing:
        raise InputError(f"{name}: a tracker needs {', '.join(missing)}")
    for setting in tracker.hyperparameters:
        if not (setting.low <= setting.default <= setting.high and setting.low < setting.high):
            raise InputError(f"{name}: {setting.name} needs low <= default <= high, and low < high")
    return tracker


def weights_hash(tracker: Tracker) -> str:
    return str(getattr(tracker, "weights_hash", ""))

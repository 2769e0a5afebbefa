"""What is evaluated: a tracker with a policy, or a tracker that takes none."""

import inspect
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import cv2

import hpenv
from hpenv import external
from hpenv.arrays import Array
from hpenv.baselines import opencv
from hpenv.baselines.oracle import Oracle
from hpenv.baselines.random_policy import RandomPolicy
from hpenv.deployed import DeployedTracker
from hpenv.errors import InputError
from hpenv.experiments.evaluation.batches import RunBatch
from hpenv.external import ExternalTracker, is_external
from hpenv.files import digest
from hpenv.plugins import code_digest, load_class
from hpenv.policies import Policy, load_policy
from hpenv.trackers import make_tracker, weights_hash
from hpenv.trackers.base import Tracker

# Trackers and weights whose arithmetic is the same in a batch of any size. The tests hold them to that.
BATCHED = {("siam", None), ("dcf", None)}
# Our own code between a file of frames and a box.
_SOURCES = ("*.py", "trackers/**/*.py", "envs/features*.py", "data/frames.py", "data/decoding.py")


class OnlineTracker(Protocol):
    def init(self, frame: Array, box: Array) -> None: ...

    def update(self, frame: Array) -> Any: ...


@dataclass(frozen=True)
class Method:
    """Given by names, any process can build it. It may instead hold a tracker's class or object, or a `Policy`."""

    tracker: Any
    policy: Any = "best"
    weights: str | None = None

    @property
    def is_named(self) -> bool:
        return isinstance(self.tracker, str) and isinstance(self.policy, str)

    @property
    def is_opencv(self) -> bool:
        return isinstance(self.tracker, str) and self.tracker.startswith(opencv.PREFIX)

    @property
    def takes_policy(self) -> bool:
        return not (self.is_opencv or is_external(self.tracker))

    @property
    def runs_one_at_a_time(self) -> bool:
        """Someone else's tracker may be large, share state between its instances, or be one object."""
        return is_external(self.tracker)

    @property
    def label(self) -> str:
        return f"{name_of(self.tracker)} + {name_of(self.policy)}" if self.takes_policy else name_of(self.tracker)

    def new_tracker(self, truth: Array) -> OnlineTracker:
        """For one run. Only the oracle is given `truth`."""
        if self.is_opencv:
            return opencv.OpenCVTracker(self.tracker, self.weights)
        if not self.takes_policy:
            return ExternalTracker(self.tracker, self.weights)
        tracker, policy = self._built()
        return Oracle(tracker, truth) if policy is None else DeployedTracker(tracker, policy)

    def new_batch(self) -> RunBatch | None:
        """For several runs, where they then give the same boxes as alone."""
        if not isinstance(self.tracker, str) or (self.tracker, self.weights) not in BATCHED:
            return None
        tracker, policy = self._built()
        return None if policy is None else RunBatch(tracker, policy)

    def _built(self) -> tuple[Tracker, Policy | None]:
        if isinstance(self.policy, str):
            return _build(self.tracker, self.policy, self.weights)
        return _build(self.tracker, "default", self.weights)[0], self.policy

    def identity(self) -> str:
        """Changes with the tracker's code, its weights and its policy. It is where a bad one of those is refused."""
        if not self.takes_policy and self.policy not in ("best", "default"):
            raise InputError(f"{name_of(self.tracker)}: takes no policy")
        if self.is_opencv:
            models = opencv.OpenCVTracker(self.tracker, self.weights).files
            code = Path(opencv.__file__), Path(external.__file__)
            return digest(self.tracker, cv2.__version__, *(path.read_bytes() for path in (*models, *code)))
        if self.takes_policy:
            _build.cache_clear()
            tracker, policy = self._built()
            made = weights_hash(tracker), policy and policy.identity, code_digest(tracker)
        elif isinstance(self.tracker, str):
            made = "", "", code_digest(load_class(self.tracker))
        else:  # an object, or a class in a running program, can change with no trace in any file
            made = "", "", uuid.uuid4().hex
        package = Path(hpenv.__file__).parent
        files = [path for pattern in _SOURCES for path in sorted(package.glob(pattern))] + self._weight_files()
        names = name_of(self.tracker), Path(self.weights or "").name
        return digest(names, made, *(digest(path.read_bytes()) for path in files))

    def _weight_files(self) -> list[Path]:
        if not self.weights:
            return []
        # Our own trackers hash what they read of a folder. A plug-in may read any of it.
        inside = Path(self.weights).rglob("*") if ":" in name_of(self.tracker) else Path(self.weights).glob("*.onnx")
        return sorted(path for path in (Path(self.weights), *inside) if path.is_file())


def name_of(given: Any) -> str:
    """A tracker's or policy's name, without the folders of a path."""
    if isinstance(given, str | Path):
        return Path(given).name
    if label := getattr(given, "label", None):
        return str(label)
    return given.__name__ if inspect.isclass(given) or inspect.isroutine(given) else type(given).__name__


@lru_cache(maxsize=4)
def _build(name: str, policy: str, weights: str | None) -> tuple[Tracker, Policy | None]:
    tracker = make_tracker(name, weights)
    if policy == "oracle":
        return tracker, None
    if policy == "random":
        return tracker, RandomPolicy(len(tracker.hyperparameters), seed=0)
    return tracker, load_policy(policy, name, tracker)

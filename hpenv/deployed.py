"""A tracker with its policy, for use without reinforcement learning."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import Targets, TrackerController
from hpenv.errors import InputError
from hpenv.external import ExternalTracker, is_external
from hpenv.inputs import as_boxes, as_frame
from hpenv.policies import Policy, default_tracker, load_policy
from hpenv.trackers import make_tracker
from hpenv.trackers.base import State, Tracker, take
from hpenv.trackers.common.confidence import reported


class _Group(Protocol):
    """Targets that began on the same frame, and so can be stepped as one batch."""

    ids: list[int]

    def step(self, frame: Array) -> None: ...

    def keep(self, rows: list[int]) -> None: ...

    def boxes(self) -> Array: ...

    def confidence(self) -> Array: ...

    def lost(self) -> Array: ...


GroupT = TypeVar("GroupT", bound=_Group)


class MultiTracker(Generic[GroupT]):
    """Follows one target or several. Given one box, it answers with plain values; else with a row for each of `ids`."""

    def __init__(self) -> None:
        self._groups: list[GroupT] = []
        self._last_id, self._single = 0, False

    def _start(self, frame: Array, boxes: Array, ids: list[int]) -> list[GroupT]:
        raise NotImplementedError

    def init(self, frame: Any, box: Any) -> None:
        """Start afresh from `box`, (x, y, width, height), or a list of them. An array is BGR, a PIL image RGB."""
        frame = as_frame(frame)
        boxes = as_boxes(box, frame)
        self._groups, self._last_id = [], 0
        self._add(frame, boxes)
        self._single = np.ndim(box) == 1

    def add(self, frame: Any, box: Any) -> Any:
        """Follow `box` too, from `frame`, the one last given to `update`. Returns its id; for a list, theirs."""
        frame = as_frame(frame)
        ids = self._add(frame, as_boxes(box, frame))
        self._single = False
        return ids[0] if np.ndim(box) == 1 else ids

    def _add(self, frame: Array, boxes: Array) -> list[int]:
        ids = list(range(self._last_id + 1, self._last_id + 1 + len(boxes)))
        self._groups += self._start(frame, boxes, list(ids))
        self._last_id = ids[-1]
        return ids

    def remove(self, target: int) -> None:
        """Stop following the target with this id. The id is not used again."""
        self._drop(self._group_of(target), target)
        self._single = False

    def correct(self, target: int, frame: Any, box: Any) -> None:
        """Start the target with this id afresh from `box` in `frame`, which is the one last given to `update`."""
        group, frame = self._group_of(target), as_frame(frame)
        boxes = as_boxes(box, frame)
        if len(boxes) > 1:
            raise InputError("a target is corrected with one box")
        self._groups += self._start(frame, boxes, [target])
        self._drop(group, target)

    def _group_of(self, target: int) -> GroupT:
        for group in self._groups:
            if target in group.ids:
                return group
        raise InputError(f"no target has the id {target!r}; the ids are {self.ids}")

    def _drop(self, group: GroupT, target: int) -> None:
        if rows := [row for row, other in enumerate(group.ids) if other != target]:
            group.keep(rows)
            group.ids.remove(target)
        else:
            self._groups.remove(group)

    def update(self, frame: Any) -> Any:
        """The box in the next frame."""
        frame = as_frame(frame)
        for group in self._groups:
            group.step(frame)
        return self.boxes

    @property
    def ids(self) -> list[int]:
        """The targets' numbers, which count from 1 in the order that they were given."""
        return sorted(target for group in self._groups for target in group.ids)

    @property
    def boxes(self) -> Any:
        """What `update` last returned."""
        boxes = self._rows([group.boxes() for group in self._groups], np.empty((0, 4)))
        return tuple(boxes[0].tolist()) if self._single else boxes.copy()

    @property
    def confidence(self) -> Any:
        """The chance that the last box is on the target."""
        return self._answer(self._rows([group.confidence() for group in self._groups], np.empty(0)))

    @property
    def lost(self) -> Any:
        """Whether the last box is probably not on the target. The search goes on, so it can clear again."""
        return self._answer(self._rows([group.lost() for group in self._groups], np.empty(0, bool)))

    def _rows(self, parts: list[Array], empty: Array) -> Array:
        """The groups' rows in the order of `ids`."""
        if not self._last_id:
            raise RuntimeError("call init(frame, box) first")
        if len(parts) < 2:
            return parts[0] if parts else empty
        return np.concatenate(parts)[np.argsort([target for group in self._groups for target in group.ids])]

    def _answer(self, values: Array) -> Any:
        return values[0].item() if self._single else values.copy()


class _SteeredGroup:
    def __init__(self, controller: TrackerController, policy: Policy, frame: Array, boxes: Array, ids: list[int]):
        self._controller, self._policy, self.ids = controller, policy, ids
        self.targets = controller.start([frame] * len(boxes), boxes)
        self.values = controller.values(np.tile(controller.default_action, (len(boxes), 1)))
        self._memory: State = {}

    def step(self, frame: Array) -> None:
        controller, frames = self._controller, [frame] * len(self.ids)
        seen = controller.see(self.targets, frames)
        actions, self._memory = self._policy(controller.observation(seen), self._memory)
        self.values = controller.values(actions)
        self.targets = controller.act(seen, frames, self.values)

    def keep(self, rows: list[int]) -> None:
        self.targets, self.values, self._memory = self.targets[rows], self.values[rows], take(self._memory, rows)

    def boxes(self) -> Array:
        return self.targets.state["box"]

    def confidence(self) -> Array:
        return np.minimum(np.maximum(self._reported()[0], 0), 1)

    def lost(self) -> Array:
        return self._reported()[1]

    def _reported(self) -> tuple[Array, Array]:
        if not self.targets.look:  # the boxes are still the user's own
            return np.ones(len(self.ids)), np.zeros(len(self.ids), bool)
        return reported(self._controller.tracker, self.targets.state)


class DeployedTracker(MultiTracker[_SteeredGroup]):
    """One of our trackers, with a policy that sets its hyperparameters on each frame."""

    def __init__(self, tracker: Tracker, policy: Policy) -> None:
        super().__init__()
        self.controller, self.policy = TrackerController(tracker, policy.live, policy.observation), policy

    def _start(self, frame: Array, boxes: Array, ids: list[int]) -> list[_SteeredGroup]:
        return [_SteeredGroup(self.controller, self.policy, frame, boxes, ids)]

    @property
    def targets(self) -> Targets:
        """The state of the targets that began first."""
        return self._groups[0].targets

    @property
    def values(self) -> Array:
        """What the policy chose for the last frame, a row a target."""
        return self._rows([group.values for group in self._groups], np.empty((0, len(self.controller.names))))

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The same, by name."""
        return {name: self._answer(column) for name, column in zip(self.controller.names, self.values.T, strict=True)}


class _ExternalGroup:
    def __init__(self, tracker: Any, frame: Array, box: Array, target: int) -> None:
        self.tracker, self.ids = tracker, [target]
        tracker.init(frame, box)

    def step(self, frame: Array) -> None:
        self.tracker.update(frame)

    def keep(self, rows: list[int]) -> None:
        """It has one row, so there is nothing to leave out."""

    def boxes(self) -> Array:
        return np.array([self.tracker.box], float)

    def confidence(self) -> Array:
        return np.array([min(max(self.tracker.confidence, 0), 1)], float)

    def lost(self) -> Array:
        return np.array([self.tracker.lost], bool)


class ExternalTrackers(MultiTracker[_ExternalGroup]):
    """Someone else's tracker, once for each target.

    `make` gives one with `init`, `update`, `box`, `confidence` and `lost`.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        super().__init__()
        self._make, self._unused = make, [make()]  # one that cannot be made fails now

    def _start(self, frame: Array, boxes: Array, ids: list[int]) -> list[_ExternalGroup]:
        return [
            _ExternalGroup(self._unused.pop() if self._unused else self._make(), frame, box, target)
            for box, target in zip(boxes, ids, strict=True)
        ]


def _copy_of(tracker: Any, weights: str | Path | None) -> ExternalTracker:
    try:
        twin = copy.deepcopy(tracker)
    except TypeError as error:
        raise InputError(f"{type(tracker).__name__}: cannot be copied for each target; pass its class") from error
    return ExternalTracker(twin, weights)


def check_no_policy(tracker: object, policy: object) -> None:
    if policy not in ("best", "default"):
        raise InputError(f"{tracker}: takes no policy")


def load_tracker(
    tracker: Any = None, policy: str | Path = "best", weights: str | Path | None = None, threads: int = 1
) -> Any:
    """A tracker with `init(frame, box)` and `update(frame)`.

    With no tracker named it is the policy's own, else the most accurate embedded one. A class, an object
    or a `module:Class` that has its own `init` and `update` takes no policy.
    """
    tracker = default_tracker(policy) if tracker is None else tracker
    if is_external(tracker):
        check_no_policy(getattr(tracker, "__name__", tracker), policy)
        is_recipe = isinstance(tracker, str) or inspect.isclass(tracker)
        return ExternalTrackers(partial(ExternalTracker if is_recipe else _copy_of, tracker, weights))
    if not isinstance(tracker, str):
        raise InputError(f"a tracker is a name, or has init(frame, box) and update(frame); not {tracker!r}")
    made = make_tracker(tracker, weights, threads)
    return DeployedTracker(made, load_policy(policy, tracker, made))

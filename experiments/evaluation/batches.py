"""Several runs through one video, advanced as one batch."""

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import Targets, TrackerController
from hpenv.inputs import as_boxes
from hpenv.policies import Policy
from hpenv.trackers.base import State, Tracker, joined
from hpenv.trackers.common.confidence import reported

BATCH_SIZE = 8  # more no longer fit the processor's cache


class RunBatch:
    """Runs may join on any frame. Each gives the boxes that it would give alone."""

    def __init__(self, tracker: Tracker, policy: Policy) -> None:
        self._controller, self._policy = TrackerController(tracker, policy.live, policy.observation), policy
        self._parts: list[Targets] = []
        self._memories: list[State] = []
        self.names = self._controller.names
        self.values: list[Array] = []  # each run's hyperparameters in the last update

    def __len__(self) -> int:
        return len(self._memories)

    @property
    def confidence(self) -> Array:
        return reported(self._controller.tracker, self._parts[0].state)[0]

    def add(self, frame: Array, box: Array) -> None:
        self._parts.append(self._controller.start([frame], as_boxes(box, frame)))
        self._memories.append({})

    def update(self, frame: Array) -> Array:
        """A box for each run, in the order that they were added."""
        # A state has all its keys only after its first step, so a new run takes that one alone.
        stepped, first_row, self.values = [], 0, []
        for part in self._parts:
            stepped.append(self._step(part, frame, first_row))
            first_row += len(part.state["box"])
        self._parts = [_joined(stepped)] if len(stepped) > 1 else stepped
        return self._parts[0].state["box"]

    def _step(self, targets: Targets, frame: Array, first_row: int) -> Targets:
        controller, frames = self._controller, [frame] * len(targets.state["box"])
        seen = controller.see(targets, frames)
        actions = []
        # One row at a time, as the size of a batch changes the last digits of a policy's matrix products.
        for row, observation in enumerate(controller.observation(seen), first_row):
            action, self._memories[row] = self._policy(observation[None], self._memories[row])
            actions.append(action)
        values = controller.values(np.concatenate(actions))
        self.values.extend(values)
        return controller.act(seen, frames, values)


def _joined(parts: list[Targets]) -> Targets:
    return Targets(*(joined([getattr(part, field) for part in parts]) for field in ("state", "look", "memory")))

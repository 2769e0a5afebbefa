"""The decision loop around a tracker. Training, evaluation and deployment all run this one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.envs.features import FEATURE_NAMES, blank_history, measure
from hpenv.errors import InputError
from hpenv.trackers.base import MAP_SIDE, SCALES, Look, State, Tracker, take, with_rows

OBSERVATIONS = ("maps", "features")
MOTION = ("x", "y", "log_width", "log_height", "confidence")


@dataclass(frozen=True)
class Targets:
    """All that changes while a batch of targets is followed. Its arrays are replaced, never written to."""

    state: State
    look: Look  # what the next decision is based on
    memory: State  # "scale_step" for the next look, and what the observation is made from

    def __getitem__(self, rows: Array | list[int]) -> "Targets":
        return Targets(take(self.state, rows), take(self.look, rows), take(self.memory, rows))

    def with_rows(self, rows: Array, new: "Targets") -> "Targets":
        parts = (self.state, new.state), (self.look, new.look), (self.memory, new.memory)
        return Targets(*(with_rows(old, rows, part) for old, part in parts))


def _move(before: list[float], after: list[float], confidence: float) -> list[float]:
    """One row of MOTION. Plain numbers are several times faster than NumPy here."""
    (x, y, w, h), (new_x, new_y, new_w, new_h) = before, after
    size = math.sqrt(w * h)
    shift = (new_x - x + (new_w - w) / 2) / size, (new_y - y + (new_h - h) / 2) / size
    return [min(max(value, -1), 1) for value in (*shift, math.log(new_w / w), math.log(new_h / h), confidence)]


def feature_names(tracker: Tracker) -> tuple[str, ...]:
    """A tracker whose decisions are not about the size has features of its own."""
    return tuple(getattr(tracker, "feature_names", FEATURE_NAMES))


def _with_features(tracker: Tracker, memory: State, look: Look, state: State) -> State:
    if "history" not in memory:
        return memory
    if hasattr(tracker, "observe"):
        return memory | {"features": tracker.observe(state, look)}
    features, history = measure(look["maps"], state["box"], memory["scale_step"], memory["history"])
    return memory | {"features": features, "history": history}


class TrackerController:
    """For each frame: `see`, then `observation`, then `act`.

    A live policy decides after the tracker has looked. The paper's decides before, from the last
    frame's map, so `see` does work only once, to preview the second frame.
    """

    def __init__(self, tracker: Tracker, live: bool, observation: str = "maps") -> None:
        if observation not in OBSERVATIONS:
            raise InputError(f"no observation {observation!r}; choose from {', '.join(OBSERVATIONS)}")
        self.tracker, self.live, self._features = tracker, live, observation == "features"
        self.names = [setting.name for setting in tracker.hyperparameters]
        self.low, high, default = np.array([(s.low, s.high, s.default) for s in tracker.hyperparameters], float).T
        self._half_range = (high - self.low) / 2
        self.default_action = self.action(default)
        self.default_values = self.values(self.default_action)
        # The hyperparameters that can move only later frames' boxes. A live policy's scale step comes after the look.
        self.delayed = np.isin(self.names, ["scale_step", "template_rate"])
        planes = (SCALES + 1 if live else 1, MAP_SIDE, MAP_SIDE)
        self.observation_shape: tuple[int, ...] = (len(feature_names(tracker)),) if self._features else planes

    def action(self, values: Array) -> Array:
        return ((values - self.low) / self._half_range - 1).astype(np.float32)

    def values(self, actions: Array) -> Array:
        """Actions, clipped to their range, in the tracker's units."""
        return self.low + (np.minimum(np.maximum(actions, -1), 1).astype(float) + 1) * self._half_range

    def checked(self, actions: Any, *batch: int) -> Array:
        shape = (*batch, len(self.names))
        try:
            array = np.asarray(actions, float)
        except (TypeError, ValueError):
            raise InputError(f"an action must be numbers of shape {shape}") from None
        if array.shape != shape:
            raise InputError(f"an action must have shape {shape}, not {array.shape}")
        if np.isnan(array).any():
            raise InputError("an action holds NaN")
        return np.minimum(np.maximum(array, -1), 1).astype(np.float32)

    def scale_step(self, values: Array) -> Array:
        return values[:, self.names.index("scale_step")] if "scale_step" in self.names else np.ones(len(values))

    def start(self, frames: Sequence[Array], boxes: Array) -> Targets:
        count = len(boxes)
        state = self.tracker.start(frames, np.array(boxes, float)) | {"confidence": np.ones(count, np.float32)}
        memory = {"scale_step": self.scale_step(np.tile(self.default_values, (count, 1)))}
        if self._features:
            memory |= {
                "history": blank_history(count),
                "features": np.zeros((count, *self.observation_shape), np.float32),
            }
        elif self.live:
            memory["motion"] = np.zeros((count, MAP_SIDE, len(MOTION)), np.float32)
        return Targets(state, {}, memory)

    def see(self, targets: Targets, frames: Sequence[Array]) -> Targets:
        if targets.look and not self.live:
            return targets
        look = self.tracker.look(targets.state, frames, targets.memory["scale_step"])
        memory = _with_features(self.tracker, targets.memory, look, targets.state)
        return Targets(targets.state, look if self.live else {"maps": look["maps"]}, memory)

    def observation(self, targets: Targets) -> Array:
        if self._features:
            return targets.memory["features"]
        maps = targets.look["maps"]
        planes = np.zeros((len(maps), *self.observation_shape), np.float32)
        planes[:, :SCALES] = maps if self.live else maps[:, 1:2]
        if self.live:
            planes[:, SCALES, :, : len(MOTION)] = targets.memory["motion"]
        return planes

    def outcomes(self, target: Targets, frame: Array, values: Array) -> Array:
        """The box that each row of `values` would give one target. One look serves them all."""
        look = target.look if self.live else self.tracker.look(target.state, [frame], self.scale_step(values[:1]))
        state, look = (
            {k: np.broadcast_to(v, (len(values), *v.shape[1:])) for k, v in part.items()}
            for part in (target.state, look)
        )
        if hasattr(self.tracker, "candidate_boxes"):
            return self.tracker.candidate_boxes(state, look, values)
        if "template_rate" in self.names:  # it cannot move this frame's box, and at zero the update is skipped
            values = values * (np.array(self.names) != "template_rate")
        return self.tracker.commit(state, look, values)["box"]

    def act(self, targets: Targets, frames: Sequence[Array], values: Array) -> Targets:
        memory = targets.memory | {"scale_step": self.scale_step(values)}
        look = targets.look if self.live else self.tracker.look(targets.state, frames, memory["scale_step"])
        state = self.tracker.commit(targets.state, look, values)
        if "motion" in targets.memory:
            moves = map(_move, targets.state["box"].tolist(), state["box"].tolist(), state["confidence"].tolist())
            latest = np.array([[move] for move in moves], np.float32)
            memory["motion"] = np.concatenate([latest, targets.memory["motion"][:, :-1]], 1)
        if self.live:
            return Targets(state, look, memory)
        return Targets(state, {"maps": look["maps"]}, _with_features(self.tracker, memory, look, state))

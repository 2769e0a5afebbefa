"""The protocol that every tracker follows, ours and users'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpenv.arrays import Array

MAP_SIDE = 33
SCALES = 3
FIVE = ("scale_step", "scale_penalty", "scale_rate", "window_weight", "template_rate")

Rows = Array | list[int] | slice

State = dict[str, Array]
"""Plain arrays with one row a target. Holds "box" (N, 4) and, after a commit, "confidence" (N,)."""

Look = dict[str, Array]
"""Holds "maps", (N, 3, 33, 33) float32 within -1 and 1, and whatever `commit` needs."""


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    low: float
    high: float
    default: float


def five(*ranges: tuple[float, float, float]) -> tuple[Hyperparameter, ...]:
    """The paper's five hyperparameters from a low, a high and a default each."""
    return tuple(Hyperparameter(name, *bounds) for name, bounds in zip(FIVE, ranges, strict=True))


class Tracker(Protocol):
    """One step in two halves, each on a batch. No method changes its arguments.

    docs/own-tracker.md describes its optional members.
    """

    hyperparameters: tuple[Hyperparameter, ...]

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        """Learn each target from its first frame, 8-bit BGR."""

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        """Search each frame. `scale_step` is the hyperparameter of that name, or 1 if there is none."""

    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        """Move each box and update each model. `hyperparameters` is (N, H), in the tracker's units."""


def take(state: State, rows: Rows) -> State:
    return {name: values[rows] for name, values in state.items()}


def joined(states: list[State]) -> State:
    return {name: np.concatenate([state[name] for state in states]) for name in states[0]}


def with_rows(state: State, rows: Rows, new: State) -> State:
    """Copies of the arrays that `new` names, with some rows replaced by its."""
    arrays = {name: state[name].copy() for name in new}
    for name, values in arrays.items():
        values[rows] = new[name]
    return arrays


def where(wanted: Array, arrays: State, compute: Callable[[Rows], State]) -> State:
    """`arrays`, with the wanted rows replaced by what `compute` makes for them alone."""
    rows = np.flatnonzero(wanted)
    if len(rows) == len(wanted):
        return arrays | compute(slice(None))
    return arrays | with_rows(arrays, rows, compute(rows)) if len(rows) else arrays

"""`roam++`: ROAM with a regressed box."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import Look, State, five, joined, take
from hpenv.trackers.common.confidence import Calibration
from hpenv.trackers.common.fit import corrected_fit
from hpenv.trackers.common.geometry import centres, to_boxes
from hpenv.trackers.common.refiner import Refiner
from hpenv.trackers.common.search import regressed_size
from hpenv.trackers.roam.model import Regression
from hpenv.trackers.roam.tracker import KEEP_EVERY, MAP_RANGE, UPDATE_EVERY, Roam, as_tensor

CLEAR_PEAK = 0.7  # under it, the regressed size counts for less
REFINER_RATE = 1.5  # times the scale rate
REGRESSION_EVERY = 4 * UPDATE_EVERY  # its update is the dearest step, and more of them track no better


class RoamPlusPlus(Roam):
    """One scale, and the regression branch's box at the peak. All three maps are the response.

    A branch that learned from its own boxes alone would learn to keep their shape. So the refiner corrects the box on
    each frame that is kept for learning.

    As in `dcf`, the scale step is the most that a side may change in a frame, and the scale penalty is the
    share of the box's departure from its first aspect ratio that survives a frame.
    """

    hyperparameters = five((1.01, 1.3, 1.25), (0.9, 1.0, 0.99), (0.1, 1.0, 0.6), (0.0, 0.5, 0.2), (0.0, 2.0, 1.0))
    branches: Mapping[str, int] = {"response": UPDATE_EVERY, "regression": REGRESSION_EVERY}
    calibration = Calibration(1.25, 0.98, -3.2)
    size_lasts = 5  # the refiner soon undoes an error

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        super().__init__(weights, threads)
        self.refiner = Refiner(None, threads)

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        return super().start(frames, boxes) | joined(list(map(self.refiner.memorise, frames, boxes)))

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        return super().look(state, frames, scale_step) | {"frames": np.fromiter(frames, object)}

    def zooms(self, scale_step: Array) -> Array:
        return np.ones((len(scale_step), 1))

    def fit(
        self, state: State, look: Look, peak: Array, scale: Array, found: Array, hyperparameters: Array
    ) -> tuple[Array, Array]:
        scale_step, scale_penalty, scale_rate, _, _ = hyperparameters.T
        regression, size, cell = self.learners["regression"].branch, state["box"][:, 2:], look["cell"]
        assert isinstance(regression, Regression)
        guesses = np.hstack([peak, self.filter_extent(size / cell)])
        rows = zip(look["regression.weights"], look["features"], guesses, strict=True)
        boxes = np.array([regression.refined(*map(as_tensor, row)).tolist() for row in rows])
        clarity = (look["maps"].max((1, 2, 3))[:, None] * MAP_RANGE / CLEAR_PEAK).clip(0, 1)
        offset, growth = boxes[:, :2], scale_rate[:, None] * clarity**2 * np.log(boxes[:, 2:] * cell / size)

        guesses = to_boxes(centres(state["search"]) + offset * cell, size * np.exp(growth))
        for row in np.flatnonzero(((state["age"] + 1) % KEEP_EVERY == 0) & found):
            guess, weight = guesses[row], min(REFINER_RATE * scale_rate[row], 1)
            refined = self.refiner.refine(take(state, slice(row, row + 1)), look["frames"][row], guess)
            shift, stretch = corrected_fit(guess, guess, refined, weight).reshape(2, 2)
            offset[row] += shift * guess[2:] / cell[row]
            growth[row] += stretch
        return offset, regressed_size(size, growth, np.log(size / state["first_size"]), scale_step, scale_penalty)

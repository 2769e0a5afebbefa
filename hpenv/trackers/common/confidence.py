"""What a user is told of a box: the chance that it is on the target, and whether the target is lost."""

from typing import NamedTuple

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import State, Tracker

DEFAULT_LOST_BELOW = 0.25


class Calibration(NamedTuple):
    """A logistic regression of IoU > 0.3 on the logit of a tracker's own score, and on its own lost flag."""

    bias: float
    score: float
    lost: float = 0.0


def logit(chance: Array) -> Array:
    chance = np.minimum(np.maximum(chance, 1e-4), 1 - 1e-4)
    return np.log(chance / (1 - chance))


def reported(tracker: Tracker, state: State) -> tuple[Array, Array]:
    """Each target's confidence and lost flag. The state's own confidence is left as it is, since policies see it."""
    score, calibration = state["confidence"], getattr(tracker, "calibration", None)
    given_up = np.logical_or(state.get("lost", False), state.get("doubted", False))
    if calibration is None or hasattr(tracker, "lost_below"):  # a subclass of ours may set its own threshold
        lost = given_up if "lost" in state else score < getattr(tracker, "lost_below", DEFAULT_LOST_BELOW)
        return score, lost
    odds = np.exp(calibration.bias + calibration.score * logit(score.astype(float)) + calibration.lost * given_up)
    chance = odds / (1 + odds)
    return chance, given_up | (chance < 0.5)

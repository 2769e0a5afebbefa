"""A *fit* is the shift and the log stretch, in box sizes, that turn a tracker's own box into the one it reports."""

import math

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.common.geometry import centres
from hpenv.trackers.common.refiner import Refined

USUAL_ERROR = 0.1  # of a side, in box sizes; a less certain correction counts for less
LARGEST_FIT = np.array([0.6, 0.6, 1.0, 1.0])


def fitted(core: Array, fit: Array) -> Array:
    (x, y, width, height), (right, down, wider, taller) = core.tolist(), fit.tolist()
    wider, taller = math.exp(wider), math.exp(taller)
    left, top = x + width * (right + (1 - wider) / 2), y + height * (down + (1 - taller) / 2)
    return np.array([left, top, width * wider, height * taller])


def corrected_fit(core: Array, guess: Array, refined: Refined, weight: float) -> Array:
    """Each side of `guess` moves toward the refiner's, as far as the refiner is sure of that side and of the target."""
    gain = weight * refined.presence * np.minimum(2 / (1 + np.square(refined.errors / USUAL_ERROR)), 1)
    low, high = (gain * refined.moves).reshape(2, 2)
    centre, size = centres(guess) + (low + high) / 2 * guess[2:], np.maximum(1 + high - low, 0.3) * guess[2:]
    fit = np.concatenate([(centre - centres(core)) / core[2:], np.log(size / core[2:])])
    return np.minimum(np.maximum(fit, -LARGEST_FIT), LARGEST_FIT)

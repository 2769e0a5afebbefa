"""Following a target between searches, by matching its grey pixels: a fifth of a search's cost."""

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import MAP_SIDE
from hpenv.trackers.common.geometry import crop

PATCH = 24  # pixels a side, which span the box
REGION = PATCH + MAP_SIDE - 1
# Of two equal matches the nearer wins, as along an edge.
DISTANCE_PENALTY = np.square(np.indices((MAP_SIDE, MAP_SIDE), np.float32) - MAP_SIDE // 2).sum(0) * np.float32(3e-4)


def _grey(frame: Array, box: Array, pixels: int) -> Array:
    x, y, width, height = box.tolist()
    # Twice the pixels and their mean, since a large target would alias.
    fine = crop(frame, np.array([x + width / 2, y + height / 2]), width * pixels / PATCH, 2 * pixels, height / width)
    return cv2.resize(cv2.cvtColor(fine, cv2.COLOR_BGR2GRAY), (pixels, pixels), interpolation=cv2.INTER_AREA)


def patch_at(frame: Array, box: Array) -> Array:
    return _grey(frame, box, PATCH)


def matches(frame: Array, box: Array, patch: Array) -> Array:
    """A heat-map of normalised cross-correlations around `box`, whose cells are 1 / PATCH of it."""
    if patch.min() == patch.max():  # OpenCV would match it everywhere
        return np.zeros((MAP_SIDE, MAP_SIDE), np.float32)
    return cv2.matchTemplate(_grey(frame, box, REGION), patch, cv2.TM_CCOEFF_NORMED)

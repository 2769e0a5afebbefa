"""How much each place has the target's colours. The network is trained to overlook changes of colour."""

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.cells import CROP_PIXELS, STRIDE

BINS = 16**3
INNER, OUTER = 0.75, 1.1  # shares of the box: within the first is target, beyond the second background

_EVERY = 3  # pixels
_PLACES = ((np.arange(0, CROP_PIXELS, _EVERY) - CROP_PIXELS // 2) / STRIDE).astype(np.float32)
_PLACE_VALUE = np.array([[256, 16, 1, 0]], np.float32)


def colour_bins(crops: Array) -> Array:
    """(N, side, side) histogram bins of a sample of the pixels."""
    side = len(_PLACES)
    levels = (crops[:, ::_EVERY, ::_EVERY] >> 4).astype(np.uint16).reshape(-1, side, 4)
    return cv2.transform(levels, _PLACE_VALUE).reshape(-1, side, side).astype(np.intp)


def _coverage(centre: Array, length: Array) -> Array:
    """(..., side) share of each sample that lies within an interval."""
    margin = (length[..., None] / 2).astype(np.float32) - np.abs(_PLACES - centre[..., None].astype(np.float32))
    return np.minimum(np.maximum(margin * (STRIDE / _EVERY) + 0.5, 1e-6), 1)


def histograms(bins: Array, offset: Array, extent: Array) -> Array:
    """(N, 2, BINS): the colours of a box `offset` cells from the centre, and of its surroundings."""
    axes = _coverage(offset[:, None], extent[:, None] * np.array([[INNER], [OUTER]]))
    weights = (axes[:, :, 1, :, None] * axes[:, :, 0, None, :]).reshape(len(bins), 2, -1)
    weights[:, 1] = 1.001 - weights[:, 1]
    weights /= weights.sum(2, keepdims=True)
    return np.array([[np.bincount(row.ravel(), part, BINS) for part in parts] for row, parts in zip(bins, weights, strict=True)], np.float32)


def colour_maps(model: Array, bins: Array, positions: Array, extent: Array) -> Array:
    """For a box at each of `positions`, its mean probability of being target, less the map's mean."""
    probability = model[:, 0] / (model[:, 0] + model[:, 1] + 1e-4)
    axes = _coverage(positions, INNER * extent[..., None])
    axes /= axes.sum(-1, keepdims=True)
    maps = axes[:, 1] @ np.array([table[row] for table, row in zip(probability, bins, strict=True)]) @ axes[:, 0].swapaxes(1, 2)
    return maps - maps.mean((1, 2), keepdims=True)

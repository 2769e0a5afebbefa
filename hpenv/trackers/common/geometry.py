"""Boxes and crops. A box is x, y, width, height; pixel k covers the interval from k to k + 1."""

import cv2
import numpy as np

from hpenv.arrays import Array

LINE_PIXELS = 21  # in a 64-byte line of the processor's cache
PREFETCH_BELOW = 3  # frame pixels to one of a crop; a coarser crop skips rows


def centres(boxes: Array) -> Array:
    return boxes[..., :2] + boxes[..., 2:] / 2


def to_boxes(centre: Array, size: Array) -> Array:
    return np.concatenate([centre - size / 2, size], axis=-1)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of boxes, with broadcasting. NaN where either box is NaN."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    sides = np.maximum(high - low, 0)
    shared = sides[..., 0] * sides[..., 1]
    union = first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3] - shared
    # The epsilon is the OTB toolkit's: it keeps two empty boxes at 0.
    return np.minimum(shared / (union + 2.220446049250313e-16), 1)


def template_side(size: Array) -> Array:
    """The side of the square that holds a target and its context: sqrt((w + p)(h + p))."""
    width, height = size[..., 0], size[..., 1]
    context = (width + height) / 2
    return np.sqrt((width + context) * (height + context))


def mean_colour(frame: Array) -> tuple[float, ...]:
    """The mean of a 16 x 16 grid of pixels, so that the cost is the same at any resolution."""
    return tuple(cv2.mean(cv2.resize(frame, (16, 16), interpolation=cv2.INTER_NEAREST)))


def crop(frame: Array, centre: Array, side: float, pixels: int, aspect: float = 1.0) -> Array:
    """Resample a region, `aspect` times as high as wide, to a square. Outside the frame is its mean colour."""
    step = side / pixels
    x, y = centre.tolist()
    left, top = x - side / 2 + (step - 1) / 2, y - side * aspect / 2 + (step * aspect - 1) / 2
    height, width = frame.shape[:2]
    inside = left >= 0 and top >= 0 and left + side < width - 1 and top + side * aspect < height - 1
    if step < PREFETCH_BELOW:
        # The warp would wait for a cached frame's memory a line at a time. Plain reads fetch many lines at once.
        rows = slice(max(int(top), 0), max(int(top + side * aspect), 0))
        frame[rows, max(int(left), 0) : max(int(left + side), 0) : LINE_PIXELS, 0].copy()
    return cv2.warpAffine(
        frame,
        np.array([[step, 0, left], [0, step * aspect, top]]),
        (pixels, pixels),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(0, 0, 0) if inside else mean_colour(frame),
    )

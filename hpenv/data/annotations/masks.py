"""Segmentation masks as PNG files, read as the smallest box around each object."""

from pathlib import Path

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError

VOID = 255  # among numbered objects, the pixels that DAVIS leaves out
MOST_OBJECTS = 255
_GREYS_FROM = 64  # objects with such values are told apart by shade, and white is one of them


def boxes_by_object(paths: list[Path]) -> dict[str, list[list[int]]]:
    """For each object, a row of (index in `paths`, x, y, w, h) for each mask that shows it."""
    found: dict[int, list[list[int]]] = {}
    for index, path in enumerate(paths):
        labels = read_labels(path)
        rows, columns = np.flatnonzero(labels.any(1)), np.flatnonzero(labels.any(0))
        if not len(rows):
            continue
        labels = labels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        objects = np.flatnonzero(np.bincount(labels.ravel())) if labels.dtype == np.uint8 else np.unique(labels)
        if len(objects) > MOST_OBJECTS + 1:
            raise InputError(f"{path}: has more than {MOST_OBJECTS} colours; a mask has one for each object")
        for label in objects[objects > 0].tolist():
            x, y, w, h = cv2.boundingRect((labels == label).view(np.uint8))
            found.setdefault(label, []).append([index, x + int(columns[0]), y + int(rows[0]), w, h])
    if len(found) > 1 and max(found.keys() - {VOID}) < _GREYS_FROM:
        found.pop(VOID, None)
    return {str(label) if label < 2**24 else f"{label - 2**24:06x}": found[label] for label in sorted(found)}


def read_labels(path: Path) -> Array:
    """An object's number at each pixel. Colours are numbered from 2**24."""
    from PIL import Image  # OpenCV gives a palette's colours, not its indices

    try:
        with Image.open(path) as image:
            numbered = image.mode == "P"
            pixels = np.asarray(image if image.mode in ("P", "L", "I", "I;16") else image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path}: not a readable image; it is damaged, cut off or too large") from None
    if pixels.ndim == 3:
        if (pixels != pixels[..., :1]).any():
            colours = pixels.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)
            return np.where(colours > 0, colours + 2**24, 0)
        pixels = pixels[..., 0]
    if not numbered and pixels.dtype == np.uint8 and _has_soft_edges(pixels):
        return np.where(pixels > 127, 255, 0).astype(np.uint8)
    return pixels


def _has_soft_edges(pixels: Array) -> bool:
    """A black and white mask that was resized or smoothed has greys, none of which fills an area."""
    grey = cv2.inRange(pixels, np.array(1), np.array(254))
    if pixels.max() < 255 or not grey.any():
        return False
    square = np.ones((3, 3), np.uint8)
    return not (grey.astype(bool) & (cv2.erode(pixels, square) == cv2.dilate(pixels, square))).any()

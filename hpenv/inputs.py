"""Users' frames and boxes, as trackers need them."""

from typing import Any

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError

LONGEST_SIDE = 32_000  # OpenCV's warps hold coordinates in 16 bits
SMALLEST_BOX, LARGEST_BOX = 1e-3, 1e6


class FrameConverter:
    """Turns one video's frames into 8-bit BGR arrays. A frame that already is one is not copied."""

    def __init__(self) -> None:
        self._white = 0

    def __call__(self, frame: Any) -> Array:
        if hasattr(frame, "getbands"):  # a PIL image
            if frame.mode.startswith(("I", "F")):
                return self(np.asarray(frame))
            return cv2.cvtColor(np.asarray(frame if frame.mode == "RGB" else frame.convert("RGB")), cv2.COLOR_RGB2BGR)
        if not isinstance(frame, np.ndarray):
            raise InputError(f"a frame must be an array or a PIL image, not {type(frame).__name__}")
        channels = frame.shape[2] if frame.ndim == 3 else 1
        if frame.ndim not in (2, 3) or channels not in (1, 3, 4) or frame.size == 0:
            raise InputError(f"a frame must be height x width, with 1, 3 or 4 channels last, not {frame.shape}")
        if max(frame.shape) > LONGEST_SIDE:
            raise InputError(f"a frame's sides must be at most {LONGEST_SIDE} pixels, not {frame.shape[:2]}")
        if frame.dtype != np.uint8:
            frame = self._eight_bits(frame[..., :3] if channels == 4 else frame)
        if frame.shape[2:] != (3,):
            frame = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)
        return np.ascontiguousarray(frame)

    def _eight_bits(self, frame: Array) -> Array:
        """Sensors put 10, 12 or 14 bits in 16, and floats run to 1 or to 255.

        The brightest value so far tells which, so a dark frame later on is not brightened.
        """
        if frame.dtype.kind not in "buif":
            raise InputError(f"a frame must hold real numbers, not {frame.dtype}")
        values = frame if frame.dtype == np.uint16 else np.nan_to_num(frame.astype(np.float32), posinf=0).clip(0)
        brightest = float(values.max())
        if frame.dtype.kind in "bf" and brightest <= 2:
            white = 1
        else:
            white = next((2**bits - 1 for bits in (8, 10, 12, 14) if brightest < 2**bits), 65535)
        self._white = max(self._white, white)
        return cv2.convertScaleAbs(values, alpha=255 / self._white)


def as_boxes(boxes: Any, frame: Array) -> Array:
    """One box or several, as (N, 4)."""
    try:
        array = np.array(boxes, float, ndmin=2)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 4 or not len(array):
        raise InputError("a box must be four numbers: x, y, width, height")
    height, width = frame.shape[:2]
    for x, y, w, h in array.tolist():
        shown = f"the box {x:g},{y:g},{w:g},{h:g}"
        if not np.isfinite([x, y, w, h]).all():
            raise InputError(f"{shown} is not finite")
        if min(w, h) < SMALLEST_BOX:
            raise InputError(f"{shown} is empty: its width and height must be positive")
        if max(w, h) > LARGEST_BOX:
            raise InputError(f"{shown} is too large: the limit is {LARGEST_BOX:,.0f} pixels a side")
        if x >= width or y >= height or x + w <= 0 or y + h <= 0:
            raise InputError(f"{shown} is wholly outside the {width}x{height} frame")
    return array

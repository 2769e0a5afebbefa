"""Boxes on frames."""

import cv2
import numpy as np

from hpenv.arrays import Array

TRACKED, TRUE, LOST = (0, 190, 255), (255, 190, 60), (60, 60, 255)  # BGR: amber, blue, red


def draw_box(frame: Array, box: Array, colour: tuple[int, int, int]) -> None:
    """In place. A NaN box draws nothing."""
    if np.isfinite(box).all():
        cv2.rectangle(frame, np.rint(box).astype(int).tolist(), colour, max(2, frame.shape[0] // 300))

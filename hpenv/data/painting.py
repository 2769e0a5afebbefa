"""Pasting one object into a frame."""

import math

import cv2
import numpy as np

from hpenv.arrays import Array


def silhouette(rng: np.random.Generator, pixels: int) -> Array:
    """The opacity of a random blob that fills most of a square."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    points = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.85, 1.35, (12, 1))
    mask = np.zeros((pixels, pixels), np.uint8)
    cv2.fillPoly(mask, [((np.clip(points, -1, 1) + 1) * (pixels - 1) / 2).astype(np.int32)], (255,))
    return mask.astype(np.float32) / 255


def paste(frame: Array, sprite: Array, opacity: Array, box: Array, angle: float = 0.0) -> None:
    """Draw `sprite` into `frame` in place, stretched to `box` and turned about its centre."""
    x, y, width, height = box.tolist()
    margin = abs(math.sin(angle)) * max(width, height) / 2 + 1
    left, top = max(int(x - margin), 0), max(int(y - margin), 0)
    right, bottom = min(int(x + width + margin), frame.shape[1]), min(int(y + height + margin), frame.shape[0])
    if right <= left or bottom <= top:
        return
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [width / sprite.shape[1], height / sprite.shape[0]]
    middle = [(sprite.shape[1] - 1) / 2, (sprite.shape[0] - 1) / 2]
    matrix = np.empty((2, 3))
    matrix[:, :2], matrix[:, 2] = linear, [x + (width - 1) / 2 - left, y + (height - 1) / 2 - top] - linear @ middle
    size = (right - left, bottom - top)
    alpha = cv2.warpAffine(opacity, matrix, size)
    drawn = cv2.warpAffine(sprite, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    frame[top:bottom, left:right] = cv2.blendLinear(drawn, frame[top:bottom, left:right], alpha, 1 - alpha)

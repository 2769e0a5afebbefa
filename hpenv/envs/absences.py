"""Clips in which the target leaves, and later returns anywhere in the frame."""

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.envs.clips import Clip
from hpenv.trackers.common.geometry import centres

KINDS = ("cut", "pan", "black")
PAN_FRAMES = 10


class InterruptedClip:
    """`clip` with `gap` frames put in before frame `start`, which cut to `other`, pan away or are black.

    Where a pan or the return moves the picture aside, `other` shows behind it.
    """

    def __init__(self, clip: Clip, other: Clip, kind: str, start: int, gap: int, rng: np.random.Generator) -> None:
        self._clip, self._other, self._kind, self._gap = clip, other, kind, range(start, start + gap)
        self.sequence, self.shrink, self.first_box = clip.sequence, clip.shrink, clip.first_box
        self._sources = np.concatenate([np.arange(start), np.full(gap, start - 1), np.arange(start, len(clip.rows))])
        self._extent = extent = np.array(clip.frame(0).shape[1::-1])
        self.rows, self.boxes = clip.rows[self._sources], clip.boxes[self._sources]

        seen = clip.boxes[:start][~np.isnan(clip.boxes[:start, 0])][-1]
        ways_out = np.vstack([np.diag(-seen[:2] - 1.3 * seen[2:]), np.diag(extent - seen[:2] + 0.3 * seen[2:])])
        pan = np.minimum(np.arange(1, gap + 1) / min(PAN_FRAMES, gap), 1)[:, None] * ways_out[rng.integers(4)]
        self._shifts = np.zeros((len(self.rows), 2))
        self._shifts[self._gap] = pan if kind == "pan" else 2 * extent
        self._shifts[self._gap.stop :] = rng.random(2) * np.maximum(extent - seen[2:], 0) - seen[:2]
        self._shifts = np.rint(self._shifts)
        self.boxes[:, :2] += self._shifts
        outside = ((centres(self.boxes) < 0) | (centres(self.boxes) > extent)).any(1)
        self.boxes[outside & self._shifts.any(1)] = np.nan

    def frame(self, index: int) -> Array:
        if self._kind == "black" and index in self._gap:
            return np.zeros((*self._extent[::-1], 3), np.uint8)
        source, shift = self._clip.frame(self._sources[index]), self._shifts[index]
        if not shift.any():
            return source
        last = max(len(self._other.rows) - 1, 1)
        behind = cv2.resize(self._other.frame(abs((index + last) % (2 * last) - last)), self._extent.tolist())
        move = np.column_stack([np.eye(2), shift])
        return cv2.warpAffine(source, move, self._extent.tolist(), behind, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)

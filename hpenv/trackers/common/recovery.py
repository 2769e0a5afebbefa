"""Noticing that a target is hidden, holding still, and searching for it at no extra cost a frame.

The rules run on plain numbers, a target at a time: on so few values that is several times faster than NumPy.
"""

import math

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import State

# Shares of the peak's usual height:
LOST_BELOW = 0.4
FOUND_ABOVE = 0.65
FOUND_ELSEWHERE_ABOVE = 0.75
LEARN_FROM, LEARN_FULLY_FROM = 0.5, 0.8

FIRST_USUAL = 0.85  # of the second frame's peak, which is higher than later ones
USUAL_RATE = 0.03
FADING = 0.995  # of the usual height on each lost frame, so that a changed target is taken back in the end
LOWEST_USUAL = 0.1
LOST_WINDOW_SHARE = 0.3  # a lost target's last position says little
MOMENTUM = 0.5
WAIT = 4  # lost frames before every other frame looks elsewhere

# Where to look, as x + iy in target sizes: a near ring twice as often as a far one, each sideways first.
_NEAR_RING = 2.3 * np.exp(1j * np.pi / 4 * np.array([0, 4, 2, 6, 1, 5, 3, 7]))
_FAR_RING = 4.6 * np.exp(1j * np.pi / 6 * np.array([0, 6, 1, 7, 11, 5, 3, 9, 2, 8, 4, 10]))
_AROUND = np.concatenate([_NEAR_RING, _FAR_RING[:6], _NEAR_RING, _FAR_RING[6:]]).tolist()


def start(boxes: Array) -> State:
    """The next frame is searched around "search". A "course" is lost frames, usual height, and x and y velocity."""
    return {"search": boxes, "course": np.zeros((len(boxes), 4)), "lost": np.zeros(len(boxes), bool)}


def window_share(state: State) -> Array:
    return 1 - (1 - LOST_WINDOW_SHARE) * state["lost"]


def looks_elsewhere(lost_frames: float) -> bool:
    return lost_frames >= WAIT and lost_frames % 2 == 0


def usual_height(known: float, height: float) -> float:
    return max(known or FIRST_USUAL * height, LOWEST_USUAL)


def trust(share: float) -> float:
    """From 0 to 1, how much to learn from a peak that has this share of the usual height."""
    return min(max((share - LEARN_FROM) / (LEARN_FULLY_FROM - LEARN_FROM), 0.0), 1.0)


def ensemble(state: State, heights: Array) -> tuple[Array, Array]:
    """Whether each peak is the target, and from 0 to 1 how much to learn from it."""
    found, trusts = [], []
    for (lost_frames, usual, _, _), height in zip(state["course"].tolist(), heights.tolist(), strict=True):
        share = height / usual_height(usual, height)
        needed = FOUND_ELSEWHERE_ABOVE if looks_elsewhere(lost_frames) else FOUND_ABOVE if lost_frames else LOST_BELOW
        found.append(share >= needed)
        trusts.append(found[-1] * trust(share))
    return np.array(found), np.array(trusts)


def update(state: State, boxes: Array, heights: Array, found: Array, extents: Array) -> State:
    courses, searches = [], []
    rows = zip(
        *(part.tolist() for part in (state["course"], state["box"], boxes, heights, found, extents)), strict=True
    )
    for (lost_frames, usual, dx, dy), before, (x, y, w, h), height, is_found, (frame_w, frame_h) in rows:
        usual, moving = usual_height(usual, height), is_found and not lost_frames
        dx = (dx + x + w / 2 - before[0] - before[2] / 2) / 2 * moving
        dy = (dy + y + h / 2 - before[1] - before[3] / 2) / 2 * moving
        lost_frames, usual = (
            (0, usual + USUAL_RATE * (height - usual)) if is_found else (lost_frames + 1, usual * FADING)
        )
        if looks_elsewhere(lost_frames):
            jump = _AROUND[int(lost_frames - WAIT) // 2 % len(_AROUND)] * math.sqrt(w * h)
            x, y = min(max(x + jump.real, -w / 2), frame_w - w / 2), min(max(y + jump.imag, -h / 2), frame_h - h / 2)
        courses.append([lost_frames, usual, dx, dy])
        searches.append([x + MOMENTUM * dx, y + MOMENTUM * dy, w, h])
    return {"search": np.array(searches), "course": np.array(courses), "lost": ~found}

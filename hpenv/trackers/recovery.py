"""Noticing that a target is hidden, holding still, and searching for it at no extra cost a frame."""

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import State
from hpenv.trackers.geometry import centres, template_side, to_boxes

# Shares of the peak's usual height:
LOST_BELOW = 0.4
FOUND_ABOVE = 0.65
FOUND_ELSEWHERE_ABOVE = 0.75
LEARN_FROM, LEARN_FULLY_FROM = 0.5, 0.8

USUAL_RATE = 0.03
FADING = 0.995  # of the usual height on each lost frame, so that a changed target is taken back in the end
LOWEST_USUAL = 0.1
MOMENTUM = 0.5
WAIT = 4  # lost frames before every other frame looks elsewhere

# Where to look, in template sides: a near ring twice as often as a far one, each with sideways first.
_NEAR_RING = 1.1 * np.exp(1j * np.pi / 4 * np.array([0, 4, 2, 6, 1, 5, 3, 7]))
_FAR_RING = 2.2 * np.exp(1j * np.pi / 6 * np.array([0, 6, 1, 7, 11, 5, 3, 9, 2, 8, 4, 10]))
_AROUND = np.concatenate([_NEAR_RING, _FAR_RING[:6], _NEAR_RING, _FAR_RING[6:]]).view(float).reshape(-1, 2)


def start(boxes: Array) -> State:
    count = len(boxes)
    return {
        "search": boxes,
        "velocity": np.zeros((count, 2)),
        "usual_height": np.zeros(count, np.float32),
        "lost_frames": np.zeros(count, int),
        "lost": np.zeros(count, bool),
    }


def window_share(state: State) -> Array:
    """A lost target's last position says little."""
    return np.where(state["lost"], 0.3, 1)


def _elsewhere(lost_frames: Array) -> Array:
    return (lost_frames >= WAIT) & (lost_frames % 2 == 0)


def _usual(state: State, height: Array) -> Array:
    return np.maximum(np.where(state["usual_height"] > 0, state["usual_height"], 0.85 * height), LOWEST_USUAL)


def judge(state: State, height: Array) -> tuple[Array, Array]:
    """Whether each peak is the target, and from 0 to 1 how much to learn from it."""
    share = height / _usual(state, height)
    needed = np.where(_elsewhere(state["lost_frames"]), FOUND_ELSEWHERE_ABOVE, np.where(state["lost"], FOUND_ABOVE, LOST_BELOW))
    found = share >= needed
    return found, found * np.minimum(np.maximum((share - LEARN_FROM) / (LEARN_FULLY_FROM - LEARN_FROM), 0), 1)


def update(state: State, boxes: Array, height: Array, found: Array, extent: Array) -> State:
    """Among the rest, "search": the box that the next frame is searched around."""
    usual, lost_frames = _usual(state, height), (state["lost_frames"] + 1) * ~found
    centre, size = centres(boxes), boxes[:, 2:]
    velocity = (state["velocity"] + centre - centres(state["box"])) * (0.5 * (found & ~state["lost"]))[:, None]
    centre = centre + MOMENTUM * velocity
    if (elsewhere := _elsewhere(lost_frames)).any():
        jump = _AROUND[(lost_frames - WAIT) // 2 % len(_AROUND)] * template_side(size)[:, None]
        centre = np.where(elsewhere[:, None], np.clip(centre + jump, 0, extent), centre)
    return {
        "search": to_boxes(centre, size),
        "velocity": velocity,
        "usual_height": np.where(found, usual + USUAL_RATE * (height - usual), usual * FADING),
        "lost_frames": lost_frames,
        "lost": ~found,
    }

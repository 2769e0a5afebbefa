"""Pictures of an episode: the frame with its boxes, beside the heat-map."""

from typing import Any

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.drawing import TRACKED, TRUE, draw_box
from hpenv.envs.episodes import Episodes
from hpenv.errors import InputError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
HEIGHT, FRAME_WIDTH = 288, 512


def checked_mode(mode: str | None) -> str | None:
    if mode is not None and mode not in METADATA["render_modes"]:
        raise InputError(f"render_mode must be 'rgb_array' or None, not {mode!r}")
    return mode


def render(episodes: Episodes) -> list[Array]:
    """RGB, and one size whatever the video's, so that recorders can join episodes."""
    targets = episodes.targets
    parts = zip(episodes.frames(), targets.state["box"], episodes.truth(), targets.look["maps"][:, 1], strict=True)
    return [_picture(*part) for part in parts]


def _picture(frame: Array, box: Array, truth: Array, heat: Array) -> Array:
    zoom = min(FRAME_WIDTH / frame.shape[1], HEIGHT / frame.shape[0])
    corner = (np.array([FRAME_WIDTH, HEIGHT]) - np.array(frame.shape[1::-1]) * zoom) / 2
    scene = cv2.warpAffine(frame, np.column_stack([np.eye(2) * zoom, corner]), (FRAME_WIDTH, HEIGHT))
    for drawn, colour in ((truth, TRUE), (box, TRACKED)):
        draw_box(scene, drawn * zoom + [*corner, 0, 0], colour)
    levels = cv2.resize(heat.astype(np.float32), (HEIGHT, HEIGHT), interpolation=cv2.INTER_CUBIC).clip(0, 1) * 255
    coloured = cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.cvtColor(np.hstack([scene, coloured]), cv2.COLOR_BGR2RGB)

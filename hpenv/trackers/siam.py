"""`siam`: the paper's algorithm on the embedded network."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import MAP_SIDE, Look, State
from hpenv.trackers.cells import CELL_OFFSETS, TAP_OFFSETS, target_mask
from hpenv.trackers.embedded import TEMPLATE_PIXELS, Embedded, cut
from hpenv.trackers.fourier import Grid, correlate
from hpenv.trackers.geometry import centres
from hpenv.trackers.search import EXPONENTS, MIDDLE, frame_extents
from hpenv.trackers.siamese import Siamese

MAP_PITCH = 0.5  # cells: the map spans the template's side, as in the paper
_SEARCH = Grid(CELL_OFFSETS, CELL_OFFSETS)
_MAP = Grid(*[(np.arange(MAP_SIDE) - MIDDLE) * MAP_PITCH] * 2)


def template_weights(extent: Array) -> Array:
    """(N, TAPS, TAPS, 1) weights that sum to 1, so that a correlation is a mean cosine."""
    axes = target_mask(extent)
    axes /= axes.sum(-1, keepdims=True)
    return (axes[:, 1, :, None] * axes[:, 0, None, :])[..., None]


class Siam(Siamese):
    template_pixels = TEMPLATE_PIXELS
    lost_below = 0.3

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        self.network = Embedded(weights, threads)
        self.weights_hash = self.network.weights_hash

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        features, cell = self.network(frames, boxes)
        size = boxes[:, 2:]
        mask = template_weights(size / cell[:, None])
        template = mask * cut(features, np.zeros_like(size), np.ones_like(size))
        return {"box": boxes, "first_size": size, "mask": mask, "template": template}

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        features, cell = self.network(frames, state["box"])
        zoom = scale_step[:, None] ** EXPONENTS
        taps = zoom[..., None] * TAP_OFFSETS
        kernels = Grid(taps, taps).spectrum(state["template"][:, None])
        maps = _MAP.maps(correlate(kernels, _SEARCH.spectrum(features)[:, None]))
        pitch = np.repeat(cell[:, None] * MAP_PITCH, len(EXPONENTS), axis=1)
        return {"maps": maps, "zoom": zoom, "pitch": pitch, "extent": frame_extents(frames), "features": features}

    def template_at(self, state: State, look: Look, boxes: Array) -> Array:
        offset = (centres(boxes) - centres(state["box"])) * MAP_PITCH / look["pitch"][:, :1]
        return state["mask"] * cut(look["features"], offset, boxes[:, 2:] / state["box"][:, 2:])

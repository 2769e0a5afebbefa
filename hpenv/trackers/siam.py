"""`siam`: the paper's algorithm on the embedded network."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import MAP_SIDE, Look, State
from hpenv.trackers.common.cells import TAP_OFFSETS
from hpenv.trackers.common.confidence import Calibration
from hpenv.trackers.common.embedded import SEARCH_GRID, TEMPLATE_PIXELS, Embedded, cut, template_weights
from hpenv.trackers.common.fourier import Grid, from_part_products, part_products
from hpenv.trackers.common.geometry import centres
from hpenv.trackers.common.search import EXPONENTS, MIDDLE, frame_extents
from hpenv.trackers.common.siamese import Siamese

MAP_PITCH = 0.5  # cells: the map spans the template's side, as in the paper
MARGIN = (2, 2)  # cells of the search region that the masked template barely reaches
_MAP = Grid(*[(np.arange(MAP_SIDE) - MIDDLE) * MAP_PITCH] * 2)


@lru_cache(maxsize=128)
def _scaled_taps(thousandths: int) -> Grid:
    """The transforms for one scale step. A finer step would move no tap by a hundredth of a cell."""
    taps = (thousandths / 1000) ** EXPONENTS[:, None] * TAP_OFFSETS
    return Grid(taps, taps)


class Siam(Siamese):
    template_pixels = TEMPLATE_PIXELS
    calibration = Calibration(4.99, 2.55)

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        self.network = Embedded(weights, threads)
        self.weights_hash = self.network.weights_hash

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        features, cell, _ = self.network(frames, boxes, [MARGIN] * len(frames))
        size = boxes[:, 2:]
        mask = template_weights(size / cell[:, None])
        template = mask * cut(features, np.zeros_like(size), np.ones_like(size))
        return {"box": boxes, "first_size": size, "mask": mask, "template": template}

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        features, cell, _ = self.network(frames, state["box"], [MARGIN] * len(frames))
        zoom = scale_step[:, None] ** EXPONENTS
        # A target at a time, so that its templates' spectra are still in the processor's cache when they are used.
        rows = zip(scale_step.tolist(), state["template"], SEARCH_GRID.spectrum(features), strict=True)
        products = [
            part_products(_scaled_taps(round(1000 * step)).spectrum(template), search)
            for step, template, search in rows
        ]
        cosines = _MAP.maps(from_part_products(np.array(products).transpose(1, 2, 0, 3, 4, 5)))
        maps = np.square(np.maximum(cosines, 0))  # the contrast that the paper's window and penalty expect
        pitch = np.repeat(cell[:, None] * MAP_PITCH, len(EXPONENTS), axis=1)
        return {"maps": maps, "zoom": zoom, "pitch": pitch, "extent": frame_extents(frames), "features": features}

    def template_at(self, state: State, look: Look, boxes: Array) -> Array:
        offset = (centres(boxes) - centres(state["box"])) * MAP_PITCH / look["pitch"][:, :1]
        return state["mask"] * cut(look["features"], offset, boxes[:, 2:] / state["box"][:, 2:])

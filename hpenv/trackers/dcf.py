"""`dcf`: a discriminative correlation filter on the embedded network, with a head that fits the box."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers import colour, recovery
from hpenv.trackers.base import MAP_SIDE, Look, State, five
from hpenv.trackers.cells import BOX_TAPS, TAP_OFFSETS
from hpenv.trackers.embedded import FILES, SEARCH_GRID, TEMPLATE_PIXELS, Embedded, cut, open_part, template_weights
from hpenv.trackers.fourier import Grid, correlate
from hpenv.trackers.geometry import centres
from hpenv.trackers.search import EXPONENTS, MIDDLE, bounded_boxes, choose_scale, frame_extents, locate, windowed

MAP_PITCH = 0.75  # cells
COLOUR_SHARE = 0.35  # of the heat-map
FIRST_SHARE = 0.3  # of the target's part of the filter that is never forgotten
HARDNESS = np.array([4, 20], np.float32)[:, None, None]  # softmaxes that pick the background broadly, and its best rival
RIVAL_SHARE = 0.5  # of the background, when the rival is as strong as the target
USUAL_SIZE_ERROR = 0.05  # in log size; a less certain correction counts for less

_POSITIONS = ((np.arange(MAP_SIDE) - MIDDLE) * MAP_PITCH).astype(np.float32)
_NEAR = 20  # squared cells: nearer than this is no background
_MAP = Grid(_POSITIONS, _POSITIONS)


def _taps(zoom: Array) -> Grid:
    return Grid(zoom[..., :1] * TAP_OFFSETS, zoom[..., 1:] * TAP_OFFSETS)


def _lesson(spectra: Array, maps: Array, offset: Array, zoom: Array) -> Array:
    """The filter that one frame asks for: the target's patch, less the background's weighted by their responses.

    It is a gradient step on a softmax over positions, taken for all patches at once by one correlation.
    """
    axes = np.square(_POSITIONS - offset[..., None].astype(np.float32))
    distance = np.minimum(axes[:, 1, :, None] + axes[:, 0, None, :], _NEAR)
    logits = np.empty((len(maps), 3, MAP_SIDE, MAP_SIDE), np.float32)
    logits[:, 0] = -2 * distance
    logits[:, 1:] = HARDNESS * maps[:, None] - 2 * (_NEAR - distance[:, None])
    patches = np.exp(logits).reshape(len(maps), 3, -1)
    patches /= patches.sum(2, keepdims=True)
    target, _, rival = np.vecdot(patches, maps.reshape(len(maps), 1, -1)).T
    share = RIVAL_SHARE * np.minimum(np.maximum(rival, 0) / np.maximum(target, 0.1), 1)[:, None]
    weights = ((1 - FIRST_SHARE) * patches[:, 0] - (1 - share) * patches[:, 1] - share * patches[:, 2]).reshape(maps.shape)
    return _taps(zoom).samples(spectra * _MAP.map_spectra(weights).conj()[..., None])


class Dcf:
    hyperparameters = five((1.02, 1.08, 1.04), (0.90, 1.00, 0.97), (0.2, 1.0, 0.8), (0.0, 0.5, 0.18), (0.0, 0.1, 0.03))
    template_pixels = TEMPLATE_PIXELS

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        self.network = Embedded(weights, threads)
        self.head, self.weights_hash = open_part(self.network.path.with_name(FILES["head"]), "reference", threads)

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        features, cell, crops = self.network(frames, boxes)
        extent, origin = boxes[:, 2:] / cell[:, None], np.zeros((len(boxes), 2))
        mask, template = template_weights(extent), cut(features, origin, origin + 1)
        spectra = SEARCH_GRID.spectrum(features)
        maps = _MAP.maps(correlate(_taps(origin + 1).spectrum(mask * template), spectra))
        colours = colour.histograms(colour.colour_bins(crops), origin, extent)
        return recovery.start(boxes) | {
            "box": boxes,
            "first_size": boxes[:, 2:],
            "first_extent": extent,
            "mask": mask,
            "anchor": FIRST_SHARE * template,
            "filter": _lesson(spectra, maps, origin, origin + 1),
            "first_colours": FIRST_SHARE * colours,
            "colours": (1 - FIRST_SHARE) * colours,
            "reference": cut(features, origin, extent / BOX_TAPS),
        }

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        features, cell, crops = self.network(frames, state["search"])
        spectra, zoom = SEARCH_GRID.spectrum(features), scale_step[:, None] ** EXPONENTS
        extent, bins = state["box"][:, 2:] / cell[:, None], colour.colour_bins(crops)
        stretch = extent / state["first_extent"]
        kernels = _taps(zoom[..., None] * stretch[:, None]).spectrum((state["mask"] * (state["anchor"] + state["filter"]))[:, None])
        responses = _MAP.maps(correlate(kernels, spectra[:, None]))
        tint = colour.colour_maps(state["first_colours"] + state["colours"], bins, _POSITIONS, extent)
        return {
            "maps": np.minimum(np.maximum((1 - COLOUR_SHARE) * responses + COLOUR_SHARE * tint[:, None], -1), 1),
            "responses": responses,
            "zoom": zoom,
            "cell": cell[:, None],
            "extent": frame_extents(frames),
            "features": features,
            "spectra": spectra,
            "bins": bins,
        }

    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        _, scale_penalty, scale_rate, window_weight, template_rate = hyperparameters.T
        rows, cell = np.arange(len(hyperparameters)), look["cell"]
        scale = choose_scale(look["maps"].max((2, 3)), scale_penalty)
        maps = look["maps"][rows, scale]
        offset, peak = locate(windowed(maps, window_weight * recovery.window_share(state)))
        offset, height = offset * MAP_PITCH, maps.reshape(len(rows), -1)[rows, peak]
        found, trust = recovery.judge(state, height)

        extent, zoom = state["box"][:, 2:] / cell, look["zoom"][rows, scale, None]
        guess = cut(look["features"], offset, extent * zoom / BOX_TAPS)
        errors, log_scales = self.head.run(None, {"reference": np.ascontiguousarray(state["reference"]), "guess": guess})
        errors = np.minimum(np.maximum(errors, -0.5), 0.5)
        certainty = 1 - np.tanh(log_scales[:, 2:] - np.log(USUAL_SIZE_ERROR))  # 2 / (1 + (scale / usual)^2)
        offset = offset + errors[:, :2] * extent * zoom
        extent = extent * np.exp(scale_rate[:, None] * certainty * (np.log(zoom) + errors[:, 2:]))
        moved = bounded_boxes(centres(state["search"]) + offset * cell, extent * cell, state["first_size"], look["extent"])
        boxes = np.where(found[:, None], moved, state["box"])

        new = recovery.update(state, boxes, height, found, look["extent"]) | {"box": boxes, "confidence": np.maximum(height, 0)}
        if (rate := (template_rate * trust).astype(np.float32)[:, None, None]).any():
            offset, extent = np.minimum(np.maximum(offset, -12), 12), boxes[:, 2:] / cell
            lesson = _lesson(look["spectra"], look["responses"][rows, scale], offset, extent / state["first_extent"])
            new["filter"] = state["filter"] + rate[..., None] * (lesson - state["filter"])
            new["colours"] = (1 - rate) * state["colours"] + rate * (1 - FIRST_SHARE) * colour.histograms(look["bins"], offset, extent)
        return state | new

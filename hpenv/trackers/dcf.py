"""`dcf`: a discriminative correlation filter on the embedded network, with a head that fits the box."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import MAP_SIDE, Look, State, five, take, where
from hpenv.trackers.common import colour, recovery
from hpenv.trackers.common.cells import BOX_TAPS, CELLS, TAP_OFFSETS, TAPS, TEMPLATE_CELLS
from hpenv.trackers.common.confidence import Calibration
from hpenv.trackers.common.embedded import (
    FILES,
    SEARCH_GRID,
    TEMPLATE_PIXELS,
    Embedded,
    cut,
    open_part,
    template_weights,
)
from hpenv.trackers.common.fourier import Grid, correlate, weighted_patches
from hpenv.trackers.common.geometry import centres, template_side
from hpenv.trackers.common.search import MIDDLE, bounded_boxes, frame_extents, locate, regressed_size, windowed

MAP_PITCH = 0.75  # cells
COLOUR_SHARE = 0.35  # of the heat-map
FIRST_SHARE = 0.3  # of the target's part of the filter that is never forgotten
HARDNESS = np.array([[[4]], [[20]]], np.float32)  # softmaxes that pick the background broadly, and its best rival
RIVAL_SHARE = 0.5  # of the background, when the rival is as strong as the target
LEARN_EVERY = 4  # frames
CALM_REACH = 4.5  # cells beyond the head's view that the network sees while the target is clear and where expected
CALM_WITHIN = 1.5  # cells
SETTLED_WITHIN = 0.04  # in log size: after so small a correction, a calm target skips the head until the next update
USUAL_SIZE_ERROR = 0.05  # in log size; a less certain correction counts for less

_POSITIONS = ((np.arange(MAP_SIDE) - MIDDLE) * MAP_PITCH).astype(np.float32)
_NEAR = 20  # squared cells: nearer than this is no background
_MAP = Grid(_POSITIONS, _POSITIONS)


def _taps(zoom: Array) -> Grid:
    return Grid(zoom[..., :1] * TAP_OFFSETS, zoom[..., 1:] * TAP_OFFSETS)


def _filter_update(spectra: Array, maps: Array, offset: Array, zoom: Array) -> Array:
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
    weights = ((1 - FIRST_SHARE) * patches[:, 0] - (1 - share) * patches[:, 1] - share * patches[:, 2]).reshape(
        maps.shape
    )
    return _taps(zoom).samples(weighted_patches(spectra, _MAP.map_spectra(weights)))


class Dcf:
    """The head gives the size, so there are no scales to search, and two of the five change their meaning.

    The scale step is the most that a side may change in a frame. The scale penalty is the share of
    the box's departure from its first aspect ratio that survives a frame. The three maps are the
    filter's response, its blend with the colour map, and the colour map. The filter is updated on every
    fourth frame, at the mean of the template rates of those four.
    """

    hyperparameters = five((1.01, 1.3, 1.15), (0.9, 1.0, 0.99), (0.2, 1.0, 0.8), (0.0, 0.5, 0.18), (0.0, 0.1, 0.03))
    template_pixels = TEMPLATE_PIXELS
    calibration = Calibration(2.08, 1.64, -0.75)

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        self.network = Embedded(weights, threads)
        self.head, self.weights_hash = open_part(self.network.path.with_name(FILES["head"]), "reference", threads)

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        features, cell, crops = self.network(frames, boxes, [(0, 0)] * len(frames))
        extent, origin = boxes[:, 2:] / cell[:, None], np.zeros((len(boxes), 2))
        mask, template = template_weights(extent), cut(features, origin, origin + 1)
        spectra = SEARCH_GRID.spectrum(features)
        maps = _MAP.maps(correlate(_taps(origin + 1).spectrum(mask * template), spectra))
        colours = colour.histograms(colour.colour_bins(crops), origin, extent)
        state = recovery.start(boxes) | {
            "box": boxes,
            "shift": origin,
            "settled": np.zeros(len(boxes), bool),
            "age": np.zeros(len(boxes), int),
            "template_rate": np.zeros(len(boxes)),
            "margin": np.zeros((len(boxes), 2), int),
            "first_size": boxes[:, 2:],
            "first_extent": extent,
            "mask": mask,
            "anchor": FIRST_SHARE * template,
            "filter": _filter_update(spectra, maps, origin, origin + 1),
            "first_colours": FIRST_SHARE * colours,
            "colours": (1 - FIRST_SHARE) * colours,
            "reference": cut(features, origin, extent / BOX_TAPS),
        }
        return state | _prepared(state, extent)

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        features, cell, crops = self.network(frames, state["search"], state["margin"].tolist())
        spectra, bins, cell = SEARCH_GRID.spectrum(features), colour.colour_bins(crops), cell[:, None]
        maps = np.empty((len(frames), 3, MAP_SIDE, MAP_SIDE), np.float32)
        maps[:, 0] = _MAP.maps(correlate(state["kernel"], spectra))
        maps[:, 2] = colour.colour_maps(state, bins)
        maps[:, 1] = (1 - COLOUR_SHARE) * maps[:, 0] + COLOUR_SHARE * maps[:, 2]
        np.minimum(np.maximum(maps, -1, out=maps), 1, out=maps)
        return {
            "maps": maps,
            "cell": cell,
            "extent": frame_extents(frames),
            "features": features,
            "spectra": spectra,
            "bins": bins,
        }

    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        state, offset, trust = self.moved(state, look, hyperparameters)
        return self.learn(state, look, offset, trust, hyperparameters[:, -1])

    def learn(self, state: State, look: Look, offset: Array, trust: Array, template_rate: Array) -> State:
        """The second half of `commit`, after `moved`."""
        # A running mean, unlike a sum divided by four, leaves a fixed rate exactly as it is.
        earlier_frames = (state["age"] - 1) % LEARN_EVERY
        rate = state["template_rate"] * (earlier_frames > 0)
        state["template_rate"] = rate = rate + (template_rate - rate) / (earlier_frames + 1)
        return where(
            earlier_frames == LEARN_EVERY - 1,
            state,
            lambda rows: _learned(take(state, rows), take(look, rows), offset[rows], (rate * trust)[rows]),
        )

    def candidate_boxes(self, state: State, look: Look, hyperparameters: Array) -> Array:
        """The boxes that `commit` would give, without the cost of the filter's update."""
        return self.moved(state, look, hyperparameters)[0]["box"]

    def moved(self, state: State, look: Look, hyperparameters: Array) -> tuple[State, Array, Array]:
        """The state with the new boxes, their offsets in cells, and from 0 to 1 how much to learn from each."""
        scale_step, scale_penalty, scale_rate, window_weight, _ = hyperparameters.T
        cell, maps = look["cell"], look["maps"][:, 1]
        peak, index = locate(windowed(maps, window_weight * recovery.window_share(state)))
        peak, height = peak * MAP_PITCH, maps.reshape(len(maps), -1)[np.arange(len(maps)), index]
        found, trust = recovery.ensemble(state, height)
        calm, age = (trust == 1) & (np.abs(peak).max(1) < CALM_WITHIN), state["age"] + 1
        due = age % LEARN_EVERY == 0

        extent = state["box"][:, 2:] / cell
        fit = {"shift": state["shift"], "growth": np.zeros_like(extent), "settled": state["settled"]}
        asked = found & (due | ~(calm & state["settled"]))
        fit = where(
            asked,
            fit,
            lambda rows: self._fit(state["reference"][rows], look["features"][rows], peak[rows], extent[rows]),
        )
        offset, growth = peak + fit["shift"] * extent, scale_rate[:, None] * fit.pop("growth")
        size = regressed_size(
            state["box"][:, 2:], growth, np.log(extent / state["first_extent"]), scale_step, scale_penalty
        )
        moved = bounded_boxes(centres(state["search"]) + offset * cell, size, state["first_size"], look["extent"])
        boxes = np.where(found[:, None], moved, state["box"])

        spare = CELLS / 2 - CALM_REACH - extent * (TAPS // 2 / BOX_TAPS)
        may_skip = calm & ((age + 1) % LEARN_EVERY > 0)  # a filter update needs the whole region
        margin = 2 * np.maximum(spare // 2, 0).astype(int) * may_skip[:, None]
        state = state | fit | recovery.update(state, boxes, height, found, look["extent"])
        state |= {"box": boxes, "confidence": np.maximum(height, 0), "age": age, "margin": margin}
        return state, offset, trust

    def _fit(self, reference: Array, features: Array, peak: Array, extent: Array) -> State:
        """The head's corrections to a box at the peak: to its centre in box sizes, and to its log size."""
        errors, log_scales = self.head.run(
            None, {"reference": np.ascontiguousarray(reference), "guess": cut(features, peak, extent / BOX_TAPS)}
        )
        certainty = 1 - np.tanh(log_scales[:, 2:] - np.log(USUAL_SIZE_ERROR))  # 2 / (1 + (scale / usual)^2)
        growth = errors[:, 2:] * certainty
        return {
            "shift": np.minimum(np.maximum(errors[:, :2], -0.5), 0.5),
            "growth": growth,
            "settled": np.abs(growth).max(1) < SETTLED_WITHIN,
        }


def _learned(state: State, look: Look, offset: Array, rate: Array) -> State:
    """The filter and the colour model, moved toward this frame's by `rate` for each frame since the last time."""
    model = {name: state[name] for name in ("filter", "colours")}
    offset, extent = np.minimum(np.maximum(offset, -12), 12), state["box"][:, 2:] / look["cell"]
    if rate.any():
        share = (1 - (1 - rate) ** LEARN_EVERY).astype(np.float32)[:, None, None]
        update = _filter_update(look["spectra"], look["maps"][:, 0], offset, extent / state["first_extent"])
        colours = (1 - FIRST_SHARE) * colour.histograms(look["bins"], offset, extent)
        model = {
            "filter": state["filter"] + share[..., None] * (update - state["filter"]),
            "colours": state["colours"] + share * (colours - state["colours"]),
        }
    return model | _prepared(state | model, extent / template_side(extent)[:, None] * TEMPLATE_CELLS)


def _prepared(state: State, extent: Array) -> State:
    """The model in the form that a search uses, for a target of `extent` cells."""
    kernel = _taps(extent / state["first_extent"]).spectrum(state["mask"] * (state["anchor"] + state["filter"]))
    return {"kernel": kernel} | colour.scorer(state["first_colours"] + state["colours"], _POSITIONS, extent)

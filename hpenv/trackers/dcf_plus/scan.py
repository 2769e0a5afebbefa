"""Searching the whole frame for a lost target, a few tiles on each frame."""

import math

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import State, take
from hpenv.trackers.common.geometry import centres, template_side, to_boxes
from hpenv.trackers.common.search import locate
from hpenv.trackers.dcf import MAP_PITCH, Dcf

SPACING = 1.25  # template sides between tiles; a heat-map spans 1.5
FRAMES_A_SCAN = 10
MOST_TILES = 8  # on one frame, so a scan for a tiny target takes longer


def tiles(extent: Array, size: Array, number: int) -> Array:
    """The centres to search on frame `number` of a scan."""
    columns, rows = np.ceil(extent / (SPACING * template_side(size))).astype(int).tolist()
    count = min(math.ceil(columns * rows / FRAMES_A_SCAN), MOST_TILES)
    row, column = np.divmod((number * count + np.arange(count)) % (columns * rows), columns)
    return (np.column_stack([column, row]) + 0.5) * extent / (columns, rows)


def best_candidate(dcf: Dcf, state: State, frame: Array, places: Array) -> tuple[Array, float]:
    """The box that one target's filter likes best around `places`, and its peak."""
    count, size = len(places), state["box"][0, 2:]
    model = take({name: state[name] for name in ("kernel", "colour_table", "colour_boxes")}, [0] * count)
    regions = {"search": to_boxes(places, np.tile(size, (count, 1))), "margin": np.zeros((count, 2), int)}
    look = dcf.look(model | regions, [frame] * count, np.ones(count))
    maps = look["maps"][:, 1]
    best = int(maps.max((1, 2)).argmax())
    offset = locate(maps[best, None])[0][0] * MAP_PITCH * look["cell"][best]
    return to_boxes(centres(regions["search"][best]) + offset, size), float(maps[best].max())

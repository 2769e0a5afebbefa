"""VOT's supervised protocol: polygon overlap, accuracy, robustness and expected average overlap."""

from dataclasses import dataclass

import numpy as np

from hpenv.arrays import Array
from hpenv.data.annotations import Annotation

RESTART_AFTER = 5
BURN_IN = 10  # frames left out of accuracy, counted from the restart
EAO_LENGTHS = {2015: (108, 371), 2016: (108, 371), 2017: (100, 356), 2018: (100, 356), 2019: (46, 291)}


@dataclass(frozen=True)
class Segment:
    overlaps: Array  # from the frame of the start; NaN where there is no target
    failed: bool  # then its last overlap is the zero


def overlaps(boxes: Array, truth: Annotation, extent: Array) -> Array:
    """IoU with the true polygons, both cut to the frame."""
    import shapely

    def rectangles(rows: Array) -> Array:
        return shapely.box(*rows[:, :2].T, *(rows[:, :2] + rows[:, 2:]).T)

    result = np.where(np.isnan(truth.boxes[:, 0]), np.nan, 0.0)
    rows = np.flatnonzero(np.isfinite(boxes).all(1) & ~np.isnan(result))
    true = (
        rectangles(truth.boxes[rows])
        if truth.polygons is None
        else shapely.make_valid(shapely.polygons(truth.polygons[rows]))
    )
    true, found = (
        shapely.intersection(shapes, shapely.box(0, 0, *extent)) for shapes in (true, rectangles(boxes[rows]))
    )
    shared, true_area = shapely.area(shapely.intersection(true, found)), shapely.area(true)
    union = true_area + shapely.area(found) - shared
    result[rows] = np.where(true_area > 0, shared / np.maximum(union, 1e-12), np.nan)
    return result


def accuracy(segments: list[Segment]) -> float | None:
    counted = np.concatenate([part.overlaps[BURN_IN : len(part.overlaps) - part.failed] for part in segments])
    counted = counted[~np.isnan(counted)]
    return float(counted.mean()) if len(counted) else None


def expected_overlaps(segments: list[Segment], longest: int) -> Array:
    """Element n is the mean overlap of a run n frames long, its first frame aside; NaN where no run tells.

    A failed run goes on with zeros. One that ended with its video counts only up to its own length.
    """
    total, count = np.zeros(longest + 1), np.zeros(longest + 1)
    for segment in segments:
        tracked = segment.overlaps[1:longest]
        if segment.failed:
            tracked = np.pad(tracked, (0, longest - 1 - len(tracked)))
        seen = np.cumsum(~np.isnan(tracked))
        total[2 : 2 + len(tracked)] += np.nancumsum(tracked) / np.maximum(seen, 1)
        count[2 : 2 + len(tracked)] += seen > 0
    return np.divide(total, count, out=np.full(longest + 1, np.nan), where=count > 0)


def eao(segments: list[Segment], lengths: tuple[int, int]) -> float | None:
    curve = expected_overlaps(segments, lengths[1])[lengths[0] :]
    return None if np.isnan(curve).all() else float(np.nanmean(curve))

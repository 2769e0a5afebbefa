"""From boxes that carry their frame's number, and from key frames, to one row a frame."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpenv.arrays import Array
from hpenv.data.annotations.base import AnnotationFile, Targets, bounds, from_boxes

MOST_ROWS = 10_000_000  # in one file, once every target has a row for each frame of its life


class Track(NamedTuple):
    id: str
    frames: Array  # from 0
    boxes: Array
    polygons: Array | None = None
    confidence: Array | None = None


def by_id(
    ids: Array, frames: Array, boxes: Array, polygons: Array | None = None, confidence: Array | None = None
) -> list[Track]:
    """Ids that are numbers sort as numbers."""
    names, numbers = np.unique(ids, return_inverse=True)
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    tracks = [
        Track(
            f"{name:.0f}" if isinstance(name, float) else name,
            frames[rows],
            boxes[rows],
            None if polygons is None else polygons[rows],
            None if confidence is None else confidence[rows],
        )
        for name, rows in zip(names.tolist(), groups, strict=True)
    ]
    return sorted(tracks, key=lambda track: (len(track.id), track.id))


def check_frames(file: AnnotationFile, frames: Array) -> Array:
    if not np.isfinite(frames).all() or (frames % 1).any() or (frames < 0).any():
        raise file.error("a frame's number is missing, not whole, or before the first frame")
    if frames.max(initial=0) > MOST_ROWS:
        raise file.error(f"frame {frames.max():.0f} is past the limit of {MOST_ROWS:,}")
    return frames.astype(int)


def to_targets(file: AnnotationFile, tracks: Iterable[Track], span: range | None = None) -> Targets:
    """Each target runs over `span`, or else from its first box to its last. A frame with no box has no target."""
    targets: Targets = {}
    total = 0
    for track in tracks:
        frames = check_frames(file, track.frames)
        _refuse_repeats(file, track.id, frames)
        known = np.isfinite(track.boxes)
        if (partial := known.any(1) & ~known.all(1)).any():
            raise file.error(f"{frames[partial][0]} frames in, it has only part of a box; for no target, give none")
        shown = known.all(1) & (track.boxes[:, 2:] > 0).all(1)
        if not shown.any():
            continue
        frames = frames[shown]
        # A lone box stays a lone row, which marks a sequence that cannot be scored.
        rows = span if span and len(frames) > 1 else range(frames.min(), frames.max() + 1)
        start, length = rows.start, len(rows)
        if (total := total + length) > MOST_ROWS:
            raise file.error(f"its targets last more than {MOST_ROWS:,} frames in all, the limit for one file")
        name = re.sub(r"[^\w+-]", "_", track.id)[:60]  # it becomes a part of file names
        name = f"{name}~{len(targets)}" if name in targets else name
        polygons, confidence = (
            None if values is None else _spread(values[shown], frames - start, length)
            for values in (track.polygons, track.confidence)
        )
        boxes = _spread(track.boxes[shown], frames - start, length)
        targets[name] = replace(from_boxes(boxes, polygons, start), confidence=confidence)
    if not targets:
        raise file.error("holds no boxes")
    return targets


def _refuse_repeats(file: AnnotationFile, target: str, frames: Array) -> None:
    if (np.diff(np.sort(frames)) == 0).any():
        owner = f"target {target[:30]} has" if target else "there are"
        raise file.error(f"{owner} two boxes on one frame; give each target an id of its own, in a column named id")


def _spread(values: Array, rows: Array, length: int) -> Array:
    spread = np.full((length, *values.shape[1:]), np.nan)
    spread[rows] = values
    return spread


def interpolate(file: AnnotationFile, keys: Array, values: Array, goes_on: Array, last: int) -> tuple[Array, Array]:
    """Every frame of a track, and its values there, as labelling tools show them.

    After a key frame that `goes_on`, the values move linearly to the next key frame's, or stay until frame `last`.
    The final column of `values` is an angle in degrees, which turns the shorter way.
    """
    keys, order = np.unique(check_frames(file, keys), return_index=True)
    values, goes_on = values[order], goes_on[order]
    values[:, -1] = np.unwrap(values[:, -1], period=360)
    end = check_frames(file, np.array([max(last, keys[-1]) if goes_on[-1] else keys[-1]]))[0]
    frames = np.arange(keys[0], end + 1)
    latest = np.searchsorted(keys, frames, side="right") - 1
    frames = frames[goes_on[latest] | (keys[latest] == frames)]
    return frames, np.stack([np.interp(frames, keys, column) for column in values.T], axis=1)


def turned(boxes: Array, degrees: Array, pivot: float) -> Array:
    """The upright box around each box once it has turned clockwise about its top left (pivot 0) or centre (0.5)."""
    if not degrees.any():
        return boxes
    corner, size = boxes[:, None, :2], boxes[:, None, 2:]
    across, down = np.moveaxis((np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) - pivot) * size, 2, 0)
    cos, sin = np.cos(np.radians(degrees))[:, None], np.sin(np.radians(degrees))[:, None]
    return bounds(corner + pivot * size + np.stack([across * cos - down * sin, across * sin + down * cos], axis=2))

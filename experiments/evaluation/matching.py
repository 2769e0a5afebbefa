"""Matching a file of saved boxes to a sequence's truth: which target it follows, its columns, and its frames."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.data.annotations import Annotation, doubts, read_targets
from hpenv.errors import InputError
from hpenv.experiments.evaluation.protocols.base import first_frame
from hpenv.trackers.common.geometry import centres, iou

_SAME_TARGET = 0.5  # IoU
_ROUNDING = 1.5  # pixels: trackers round, and count from 0 or 1


def read_boxes(
    path: Path, sequence: Sequence, confidence_beside: Callable[[int], Array | None]
) -> tuple[Array, Array | None]:
    """From a file in any form that an annotation may have, with their confidence if there is any.

    That is a column of the file, or else what `confidence_beside` gives for the file's number of rows.
    """
    target = _target(path, sequence)
    confidence = confidence_beside(len(target.boxes)) if target.confidence is None else target.confidence
    if confidence is None:
        return _beside_the_truth(path, target.boxes, target.start, sequence), None
    table = _beside_the_truth(path, np.column_stack([target.boxes, confidence]), target.start, sequence)
    return table[:, :4], table[:, 4]


def _first_overlap(boxes: Array, sequence: Sequence) -> float:
    """The IoU of a run's first box with the one that it should have been given."""
    return float(np.nan_to_num(iou(_given(boxes, sequence), _first_box(boxes))).max())


def require_target(path: Path, boxes: Array, sequence: Sequence) -> None:
    """Where a video has several targets, a name or an id may be another one's. The first box tells."""
    if _first_overlap(boxes, sequence) < _SAME_TARGET:
        raise InputError(f"{path}: has no run that begins with the first box of {sequence.name}")


def _first_box(boxes: Array) -> Array:
    return boxes[np.isnan(boxes[:, 0]).argmin()]


def _given(boxes: Array, sequence: Sequence) -> Array:
    """The true boxes that a run may have begun with: the first, or a later one if it is shorter, as TRE's are."""
    return sequence.boxes[[first_frame(sequence), max(len(sequence.boxes) - len(boxes), 0)]]


def _near(boxes: Array, others: Array) -> bool:
    return bool((np.abs(boxes - others).max(-1) <= _ROUNDING).any())


def _target(path: Path, sequence: Sequence) -> Annotation:
    """A run begins with the true box, which shows which of a file's targets it is, and what the columns are."""
    with suppress(InputError):
        target = _closest(path, sequence, trusted=True)
        if _near(_first_box(target.boxes), _given(target.boxes, sequence)):
            return target
    target = _closest(path, sequence, trusted=False)
    first, given = _first_box(target.boxes), _given(target.boxes, sequence)
    if not _near(first, given):
        for owner, suspect, other in ((path, first, given), (sequence.annotation_path, given, first)):
            if _near(suspect[..., 2:] - suspect[..., :2], other[..., 2:]) and _near(suspect[..., :2], other[..., :2]):
                raise InputError(f"{owner}: {doubts.CORNERS}")
            if _near(suspect, np.concatenate([centres(other), other[..., 2:]], -1)):
                raise InputError(f"{owner}: {doubts.CENTRES}")
    return target


def _closest(path: Path, sequence: Sequence, trusted: bool) -> Annotation:
    targets = read_targets(path, lambda: sequence.source, trusted).values()
    start = (sequence.offset or 0) + first_frame(sequence)  # targets may enter at the same place at different times
    target = max(targets, key=lambda one: _first_overlap(one.boxes, sequence) + (one.start == start) * _SAME_TARGET)
    if len(targets) > 1:
        require_target(path, target.boxes, sequence)
    return target


def _beside_the_truth(path: Path, table: Array, start: int | None, sequence: Sequence) -> Array:
    """A row for each of the truth's. That may cover only a part of the video, while `track` goes on to its end."""
    offset, rows = sequence.offset or 0, len(sequence.boxes)
    if start is not None:
        if start > (first := offset + first_frame(sequence)) + 1:  # some trackers leave out the given box
            raise InputError(f"{path}: begins {start - first} frames after the first box of {sequence.name}")
        table = np.vstack([np.full((start, table.shape[1]), np.nan), table])[offset:]
        return table if sequence.offset is None else table[:rows]
    if sequence.offset is None or len(table) <= rows:
        return table
    if np.isnan(table[:offset, :4]).all():
        table = table[offset:]
    return table[:rows] if offset + len(table) == len(sequence.source) else table

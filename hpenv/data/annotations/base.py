"""What every reader of annotations is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.data.frames import Frames
from hpenv.errors import InputError
from hpenv.files import read_text

MOST_BYTES = 200_000_000  # about five million rows
_BY_FRAME = ("boxes", "polygons", "written", "hidden", "anchors", "confidence")


@dataclass(frozen=True)
class Annotation:
    """One target. Each array has one row a frame."""

    boxes: Array  # x, y, w, h; NaN where there is no target
    polygons: Array | None = None
    written: Array | None = None  # the file's own boxes, also where they have no area or are marked hidden
    hidden: Array | None = None  # True where a file of flags says that the target is not visible
    anchors: Array | None = None  # VOT's starts: 1 to run forward from this frame, -1 backward, else 0
    start: int | None = None  # the frame of the first row, where the rows need not cover the video
    from_masks: bool = False  # the rows were VOT's masks, which it has had since 2020
    maybe_corners: bool = False  # the file alone cannot show that its last two columns are sizes
    confidence: Array | None = None  # where the file is a tracker's, and has such a column

    def __getitem__(self, rows: slice) -> "Annotation":
        cut = {name: array[rows] for name in _BY_FRAME if (array := getattr(self, name)) is not None}
        return replace(self, **cut)


Targets = dict[str, Annotation]  # by their ids in the file; "" where it has no ids


def from_boxes(written: Array, polygons: Array | None = None, start: int | None = None) -> Annotation:
    """Rows with no area become rows with no target."""
    boxes = written.copy()
    if not (written[:, 2:].min() > 0 and np.isfinite(written.sum())):
        boxes[~(np.isfinite(written).all(1) & (written[:, 2:] > 0).all(1))] = np.nan
    return Annotation(boxes, polygons, written, start=start)


def bounds(polygons: Array) -> Array:
    """The upright box around each row of (x, y) points."""
    return np.concatenate([polygons.min(1), np.ptp(polygons, axis=1)], axis=1)


@dataclass
class AnnotationFile:
    """A file, and the footage that it describes if that is at hand. The footage is opened only if need be."""

    path: Path
    open_footage: Callable[[], Frames] | None = None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def text(self) -> str:
        if self.path.stat().st_size > MOST_BYTES:
            raise self.error(f"larger than {MOST_BYTES // 10**6} MB, the limit for an annotation file")
        return read_text(self.path)

    @cached_property
    def footage(self) -> Frames | None:
        return self.open_footage() if self.open_footage else None

    @cached_property
    def frame_size(self) -> Array:
        """Width and height."""
        if self.footage is None or (frame := next(self.footage.read(), None)) is None:
            raise self.error("its boxes are shares of the frame, and there is no video to size them by; give pixels")
        return np.array(frame.shape[1::-1], float)

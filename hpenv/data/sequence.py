"""One target in one video."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.data import otb
from hpenv.data.annotations import Annotation
from hpenv.data.frames import Frames, ImageFolder
from hpenv.errors import InputError
from hpenv.files import digest


@dataclass(eq=False)
class Sequence:
    """Nothing is read until it is needed, so a dataset of any size opens at once."""

    name: str
    annotation_path: Path
    read_annotation: Callable[[], Annotation]
    open_source: Callable[[], Frames]
    starts_at: int | None = None  # set when the target covers only a part of its video

    @cached_property
    def source(self) -> Frames:
        return self.open_source()

    @cached_property
    def _aligned(self) -> tuple[Annotation, int | None]:
        annotation = self.read_annotation()
        rows = len(annotation.boxes)
        if self.starts_at is None and (special := otb.special_case(self.name, rows)):
            dropped_rows, first_frame = special
            annotation = annotation[dropped_rows:]
            with suppress(InputError):  # saved boxes can be scored without the frames
                if len(self.source) >= first_frame + len(annotation.boxes):
                    return annotation, first_frame
        return annotation, self.starts_at

    @property
    def annotation(self) -> Annotation:
        return self._aligned[0]

    @property
    def boxes(self) -> Array:
        return self.annotation.boxes

    @property
    def video(self) -> str:
        """Shared by the targets of one video, which are named NAME.1, NAME.2 and so on."""
        return re.sub(r"\.\d+$", "", self.name)

    @property
    def has_truth(self) -> bool:
        """False for a test sequence, which gives its first box alone."""
        return len(self.boxes) > 1

    @cached_property
    def present(self) -> Array:
        return ~np.isnan(self.boxes[:, 0])

    def __len__(self) -> int:
        return len(self.boxes) if self.has_truth else len(self.source)

    def frames(self, start: int = 0) -> Iterator[Array]:
        """The frames from row `start` on. Raises InputError if they do not match the rows."""
        offset, rows = self._aligned[1], len(self.boxes)
        stream = self.source.read((offset or 0) + start)
        if not self.has_truth:
            yield from stream
            return
        if offset is None and len(self.source) != rows:  # only a video's header can be wrong about that
            exact = isinstance(self.source, ImageFolder)
            if (count := len(self.source) if exact else sum(1 for _ in self.source.read())) != rows:
                raise self._mismatch(count)
        count = start
        for frame in islice(stream, rows - start):
            if count == start:
                self._refuse_corners(frame)
            count += 1
            yield frame
        if offset is None:
            count += sum(1 for _ in stream)
        if count != rows:
            raise self._mismatch(count)

    def fingerprint(self, start: int = 0, stop: int | None = None) -> str:
        """Changes when the frames of these rows do, or their alignment."""
        offset = self._aligned[1] or 0
        span = offset + start, offset + (len(self) if stop is None else stop)
        return digest(self.source.fingerprint(*span), span, len(self), len(self.source))

    def _mismatch(self, frames: int) -> InputError:
        return InputError(
            f"{self.annotation_path}: has {len(self.boxes)} rows, but {self.source.path} has {frames} frames"
        )

    def _refuse_corners(self, frame: Array) -> None:
        boxes, extent = self.boxes[self.present], np.array(frame.shape[1::-1])
        fit_as_corners = ((boxes[:, 2:] > boxes[:, :2]) & (boxes[:, 2:] <= extent + 1)).all()
        spill = (boxes[:, :2] + 0.75 * boxes[:, 2:] > extent).any(1)
        if fit_as_corners and spill.sum() > len(boxes) / 2:
            raise InputError(
                f"{self.annotation_path}: the rows look like corners, not x,y,w,h; "
                "if they are, add the header xmin,ymin,xmax,ymax"
            )

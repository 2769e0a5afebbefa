"""Other people's trackers: anything with `init(frame, box)` and `update(frame)`."""

import inspect
import numbers
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.plugins import load_class

NO_SCORE = -1  # what OpenCV 5 answers for a tracker that has none


def is_external(tracker: Any) -> bool:
    """Whether a class, an instance or a `module:Class` reference is an init/update tracker, not a look/commit one."""
    if isinstance(tracker, str):
        return ":" in tracker and is_external(load_class(tracker))
    return hasattr(tracker, "init") and hasattr(tracker, "update") and not hasattr(tracker, "look")


class ExternalTracker:
    """Gives one target's tracker the frames and boxes that it expects, and reads its answers.

    A got10k tracker gets PIL images in RGB and an array; OpenCV's get whole pixels; any other gets BGR
    arrays and a tuple. It may answer with a box, with `(found, box)`, or with None. While it reports
    a loss, `lost` is true and its last box stands. See `confidence_of` for its `confidence`.
    """

    def __init__(self, tracker: Any, weights: str | Path | None = None) -> None:
        """`tracker` is an instance, or a class or a `module:Class` reference to make one from."""
        kind = load_class(tracker) if isinstance(tracker, str) else tracker
        self.name = kind.__name__ if inspect.isclass(kind) else type(kind).__name__
        self.tracker = self._make(kind, weights)
        packages = {base.__module__.partition(".")[0] for base in type(self.tracker).__mro__}
        self._takes_images, self._takes_integers = "got10k" in packages, "cv2" in packages

    def _make(self, kind: Any, weights: str | Path | None) -> Any:
        is_class = bool(inspect.isclass(kind))
        has_constructor = is_class and not kind.__module__.startswith("cv2")  # OpenCV's are made by `create`
        if weights is not None and not (has_constructor and "weights" in inspect.signature(kind).parameters):
            raise InputError(f"{self.name}: takes no weights")
        if not has_constructor:
            return kind.create() if is_class else kind
        arguments = {} if weights is None else {"weights": weights}
        try:
            inspect.signature(kind).bind(**arguments)
        except TypeError as error:
            raise InputError(f"{self.name}: cannot be made ({error}); give its arguments defaults") from None
        return kind(**arguments)

    def init(self, frame: Array, box: Array) -> None:
        """`frame` is 8-bit BGR."""
        self.box, self.lost, self.confidence = tuple(map(float, box)), False, 1.0
        given: Any = np.array(self.box) if self._takes_images else self.box
        self.tracker.init(self._converted(frame), whole_pixels(box, frame) if self._takes_integers else given)

    def update(self, frame: Array) -> tuple[float, ...]:
        answer = self.tracker.update(self._converted(frame))
        if isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[0], numbers.Integral | np.bool_):
            answer = answer[1] if answer[0] else None
        box = None if answer is None else self._as_box(answer)
        self.lost = box is None
        self.box, self.confidence = box or self.box, confidence_of(self.tracker, self.lost)
        return self.box

    def _as_box(self, answer: Any) -> tuple[float, ...] | None:
        try:
            values = np.array(answer.tolist() if hasattr(answer, "tolist") else answer, float).ravel()
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) != 4:
            raise InputError(f"{self.name}: update must give x, y, width, height, but gave {answer!r}")
        return tuple(values.tolist()) if np.isfinite(values).all() and (values[2:] > 0).all() else None

    def _converted(self, frame: Array) -> Any:
        if not self._takes_images:
            return frame.copy()  # it may draw on it, and other targets and runs are given the same frame
        from PIL import Image

        return Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))


def confidence_of(tracker: Any, lost: bool) -> float:
    """The tracker's `getTrackingScore()`, as OpenCV names it. With no score, 0 while it reports a loss and else 1."""
    score = float(tracker.getTrackingScore()) if hasattr(tracker, "getTrackingScore") else NO_SCORE
    return float(not lost) if score == NO_SCORE else score


def whole_pixels(box: Array, frame: Array) -> tuple[int, ...]:
    """The box as OpenCV's trackers take it: integers, inside the frame."""
    box, extent = np.asarray(box), np.array(frame.shape[1::-1])
    low = np.clip(np.rint(box[:2]), 0, extent - 1)
    high = np.clip(np.rint(box[:2] + box[2:]), low + 1, extent)
    return tuple(int(value) for value in (*low, *(high - low)))

"""OpenCV's trackers, as `opencv-<name>`."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.external import confidence_of, whole_pixels
from hpenv.files import stamp
from hpenv.runtime import open_session, read_model

PREFIX = "opencv-"
CLASSES = {"nano": "TrackerNano", "vit": "TrackerVit", "mil": "TrackerMIL", "kcf": "TrackerKCF", "csrt": "TrackerCSRT"}
# OpenCV asks for each of these by its name.
VIT_TENSORS = {
    "template": [3, 128, 128],
    "search": [3, 256, 256],
    "output1": [1, 16, 16],
    "output2": [2, 16, 16],
    "output3": [2, 16, 16],
}


class OpenCVTracker:
    def __init__(self, name: str, weights: str | Path | None = None) -> None:
        kind = name.removeprefix(PREFIX).lower()
        if kind not in CLASSES:
            raise InputError(f"no tracker {name!r}; OpenCV's are {', '.join(PREFIX + known for known in CLASSES)}")
        if not hasattr(cv2, CLASSES[kind]):
            raise InputError(f"{name}: not in this build of OpenCV; replace opencv-python with opencv-contrib-python")
        self.name, self._kind = name, getattr(cv2, CLASSES[kind])
        self._parameters: list[Any] = []
        self.files: tuple[Path, ...] = ()
        if kind == "nano":
            from hpenv.trackers.nano import find_models

            self.files = find_models(weights)
            _check_nano(*self.files, stamps=tuple(map(stamp, self.files)))
            self._parameters = [cv2.TrackerNano.Params()]
            self._parameters[0].backbone, self._parameters[0].neckhead = map(str, self.files)
        elif kind == "vit":
            self.files = (_find_vit(weights),)
            _check_vit(*self.files, stamps=tuple(map(stamp, self.files)))
            self._parameters = [cv2.TrackerVit.Params()]
            self._parameters[0].net = str(self.files[0])

    def init(self, frame: Array, box: Array) -> None:
        self.box, self.lost, self.confidence = tuple(box), False, 1.0
        try:
            self._tracker = self._kind.create(*self._parameters)
            self._tracker.init(frame, whole_pixels(box, frame))
        except cv2.error as error:
            raise InputError(f"{self.name}: OpenCV refused the box or the weights ({error.err})") from None

    def update(self, frame: Array) -> Any:
        """A tracker that reports a loss keeps its last box."""
        try:
            found, box = self._tracker.update(frame)
            self.confidence = confidence_of(self._tracker, not found)
        except cv2.error:  # some assert when their box leaves the frame
            found, self.confidence = False, 0.0
        self.box, self.lost = box if found else self.box, not found
        return self.box


def _find_vit(weights: str | Path | None) -> Path:
    if weights is None:
        raise InputError("opencv-vit needs weights: object_tracking_vittrack_2023sep.onnx from OpenCV's model zoo")
    path = Path(weights)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file():
        if path.suffix != ".onnx":
            raise InputError(f"{path}: OpenCV takes only a model whose name ends in .onnx")
        return path
    models = [file for file in path.glob("*.onnx") if not file.name.startswith(".")]
    files = [file for file in models if "vit" in file.name.lower()] or models
    if len(files) != 1:
        raise InputError(f"{path}: has {len(files)} ONNX files that could be opencv-vit's; give the file itself")
    return files[0]


# OpenCV loads a wrong model without complaint. It then fails on each frame, which would pass for a lost target.
# Every run has a new tracker, so the files are checked again only when their `stamps` change.
@lru_cache(maxsize=4)
def _check_nano(backbone: Path, head: Path, stamps: object) -> None:
    from hpenv.trackers.nano import V2, version_of

    if (version := version_of(backbone, head)) != V2:
        raise InputError(
            f"{head.parent}: holds NanoTrack {version.name}, and cv2.TrackerNano runs only V2; use the tracker nano"
        )


@lru_cache(maxsize=4)
def _check_vit(path: Path, stamps: object) -> None:
    session = open_session(read_model(path), path)
    names = [tensor.name for tensor in (*session.get_inputs(), *session.get_outputs())]
    if dict(zip(names, session.shapes(), strict=True)) != VIT_TENSORS:
        raise InputError(f"{path}: not cv2.TrackerVit's model, which takes a 128x128 template and a 256x256 search")

"""Writing video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import replacing

CODECS = {".mp4": "mp4v", ".webm": "VP90", ".avi": "MJPG"}


@contextmanager
def video_writer(path: Path, extent: tuple[int, ...], rate: float) -> Iterator[Callable[[Array], None]]:
    """Yields a function that adds a frame. The file appears only when it is whole."""
    if path.suffix.lower() not in CODECS:
        raise InputError(f"{path}: --render takes a name that ends in {', '.join(CODECS)}")
    with replacing(path) as partial:
        name, written = str(partial.resolve()), 0
        writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()]), rate, extent)
        if not writer.isOpened():
            raise InputError(f"{path}: cannot be written")

        def write(frame: Array) -> None:
            nonlocal written
            writer.write(frame)
            written += 1

        try:
            yield write
        finally:
            writer.release()
        # OpenCV does not report a failed write.
        packets = cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
        if sum(iter(packets.grab, False)) != written:
            raise InputError(f"{path}: could not be written whole; the disk may be full")
        packets.release()

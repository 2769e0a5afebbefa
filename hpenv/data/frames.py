"""Where frames come from: a video file or a folder of images. Frames are 8-bit BGR."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import digest
from hpenv.inputs import FrameConverter

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ts")
FRAME_FOLDERS = ("img", "color", "imgs", "images", "frames")
USUAL_RATE = 30.0
SEEK_FROM = 300  # frames: nearer the start, decoding them is as quick
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION


class Frames(Protocol):
    @property
    def path(self) -> Path: ...

    def __len__(self) -> int:
        """The number of frames. For a video, it is what the header says."""

    def read(self, start: int = 0) -> Iterator[Array]: ...

    def fingerprint(self, start: int = 0, stop: int | None = None) -> str:
        """Changes when a file that holds these frames does."""


def natural_order(name: str) -> list[str | int]:
    """The key that sorts 2.jpg before 10.jpg."""
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"(\d+)", name))]


def named_like(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return sorted((n for n in names if n.lower().endswith(suffixes) and not n.startswith(".")), key=natural_order)


def holds_images(names: list[str]) -> bool:
    """Whether a folder with these entries has its frames as images. One alone is a cover picture."""
    return len(named_like(names, IMAGE_SUFFIXES)) > 1 or any(name.lower() in FRAME_FOLDERS for name in names)


def read_image(path: Path, convert: FrameConverter | None = None) -> Array:
    """The stored pixels. EXIF rotation is ignored, as it is by the benchmarks' own tools."""
    encoded = np.fromfile(path, np.uint8)
    image = cv2.imdecode(encoded, _AS_STORED) if encoded.size else None
    if image is None:
        raise InputError(f"{path}: not a readable image; it is damaged or cut off")
    return (convert or FrameConverter())(image)


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return os.path.abspath(path), status.st_size, status.st_mtime_ns


@dataclass
class ImageFolder:
    path: Path

    @cached_property
    def _listing(self) -> tuple[Path, list[str]]:
        names = os.listdir(self.path)
        folder = next((self.path / n for n in sorted(names) if n.lower() in FRAME_FOLDERS), self.path)
        images = named_like(names if folder == self.path else os.listdir(folder), IMAGE_SUFFIXES)
        # Folder.jpg, cover.png and their like are not frames.
        images = [name for name in images if re.search(r"\d", name)] or images
        if not images:
            raise InputError(f"{folder}: holds no frames")
        return folder, images

    def __len__(self) -> int:
        return len(self._listing[1])

    def read(self, start: int = 0) -> Iterator[Array]:
        folder, names = self._listing
        shape, convert = None, FrameConverter()
        for name in names[start:]:
            image = read_image(folder / name, convert)
            shape = shape or image.shape
            if image.shape != shape:
                raise InputError(f"{folder / name}: its size differs from the earlier frames' {shape[1]}x{shape[0]}")
            yield image

    def fingerprint(self, start: int = 0, stop: int | None = None) -> str:
        folder, names = self._listing
        return digest([_stamp(folder / name) for name in names[start:stop]])


@dataclass
class VideoFile:
    path: Path

    def _open(self) -> cv2.VideoCapture:
        # An absolute path cannot be taken for a URL. One thread: callers run in parallel themselves.
        capture = cv2.VideoCapture(os.path.abspath(self.path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        if not capture.isOpened():
            raise InputError(f"{self.path}: not a readable video; it is damaged, cut off or of an unknown kind")
        return capture

    @cached_property
    def _header(self) -> tuple[int, float]:
        capture = self._open()
        return max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0), capture.get(cv2.CAP_PROP_FPS)

    @property
    def rate(self) -> float:
        return self._header[1] if self._header[1] > 0 else USUAL_RATE

    def __len__(self) -> int:
        return self._header[0]

    @cached_property
    def _evenly_timed(self) -> bool:
        """Whether frame k is stamped k / rate. Only then does seeking land on the frame that was asked for."""
        capture, stamps = self._open(), []
        if not capture.set(cv2.CAP_PROP_FORMAT, -1):  # packets, undecoded
            return False
        while capture.grab():
            stamps.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.rate)
        return len(stamps) == len(self) and bool(np.abs(np.sort(stamps) - np.arange(len(stamps))).max() < 0.25)

    def _open_at(self, start: int) -> tuple[cv2.VideoCapture, int]:
        """A capture that is not past `start`, and the number of frames behind it."""
        if start >= SEEK_FROM and self._evenly_timed:
            capture = self._open()
            capture.set(cv2.CAP_PROP_POS_FRAMES, start - 1)
            if capture.grab() and round(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.rate) == start - 1:
                return capture, start
        return self._open(), 0

    def read(self, start: int = 0) -> Iterator[Array]:
        (capture, count), seconds = self._open_at(start), 0.0
        while capture.grab():
            count, seconds = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if count > start:
                yield capture.retrieve()[1]
        # At a variable frame rate the header's count is a guess, so the clock must fall short too.
        if count == 0 or (count < len(self) and seconds + 0.25 < (len(self) - 1) / self.rate):
            raise InputError(f"{self.path}: cut off after {count} of its {len(self)} frames")

    def fingerprint(self, start: int = 0, stop: int | None = None) -> str:
        return digest(_stamp(self.path))


def open_frames(path: Path) -> ImageFolder | VideoFile:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return VideoFile(path)
    names = os.listdir(path)
    videos = named_like(names, VIDEO_SUFFIXES)
    if holds_images(names) or not videos:
        return ImageFolder(path)
    if len(videos) > 1:
        raise InputError(f"{path}: holds {len(videos)} videos and it is unclear which one is meant")
    return VideoFile(path / videos[0])

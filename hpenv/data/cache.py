"""Decoded frames on disk: memory-mapped, bounded, and shared between processes."""

import os
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from hpenv.arrays import Array
from hpenv.data.frames import VideoFile
from hpenv.data.sequence import Sequence
from hpenv.errors import InputError
from hpenv.files import digest, replacing

DEFAULT_GIGABYTES = 20.0
IMAGE_BLOCK_FRAMES = 16
VIDEO_BLOCK_BYTES = 256_000_000  # a video decodes from a key frame or its start, so its blocks are long
_SHARES = 256  # the folder is counted again after one share of the bound has been written


def cache_folder() -> Path:
    return Path(os.environ.get("HPENV_CACHE") or user_cache_path("hpenv"))


class FrameCache:
    """Blocks of frames, named by the hash of their files' paths, sizes and times.

    A block appears by an atomic rename and is never changed, so readers need no lock.
    The blocks used longest ago are deleted to keep the folder under `HPENV_CACHE_GB`.
    """

    def __init__(self) -> None:
        self.folder = cache_folder() / "frames"
        setting = os.environ.get("HPENV_CACHE_GB") or DEFAULT_GIGABYTES
        try:
            self.limit = int(float(setting) * 1e9)
        except ValueError:
            raise InputError(f"HPENV_CACHE_GB is {setting!r}, not a number") from None
        self._room = 0
        self._frame_bytes: dict[Path, int] = {}

    def block(self, sequence: Sequence, row: int, shrink: int) -> tuple[int, Array]:
        """The block that holds `row`, with its sides divided by `shrink`, and its first row."""
        length = self._block_length(sequence, shrink)
        start = row - row % length
        stop = min(start + length, len(sequence))
        path = self.folder / f"{digest(sequence.fingerprint(start, stop), shrink)}.npy"
        with suppress(FileNotFoundError, ValueError, EOFError):  # missing, evicted or damaged: decode again
            os.utime(path)
            return start, np.asarray(np.load(path, mmap_mode="r"))
        frames = (_shrunk(frame, shrink) for frame in islice(sequence.frames(start), stop - start))
        first = next(frames)
        block = np.fromiter(chain([first], frames), np.dtype((np.uint8, first.shape)), stop - start)
        if self._make_room(block.nbytes):
            with replacing(path) as partial:
                np.save(partial, block)
            with suppress(FileNotFoundError):
                block = np.asarray(np.load(path, mmap_mode="r"))
        return start, block

    def _block_length(self, sequence: Sequence, shrink: int) -> int:
        source = sequence.source
        if not isinstance(source, VideoFile):
            return IMAGE_BLOCK_FRAMES
        if source.path not in self._frame_bytes:
            self._frame_bytes[source.path] = next(source.read()).nbytes
        budget = min(VIDEO_BLOCK_BYTES, self.limit // 16)
        return max(IMAGE_BLOCK_FRAMES, budget * shrink**2 // self._frame_bytes[source.path])

    def _make_room(self, size: int) -> bool:
        """Evict until `size` fits, with an eighth of the bound spare for other processes' blocks."""
        if size > self._room:
            allowance = max(size, self.limit // _SHARES)
            if (keep := self.limit * 7 // 8 - allowance) < 0:
                return False
            blocks = []
            for path in self.folder.glob("*.npy"):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    blocks.append((status.st_mtime_ns, status.st_size, path))
            for _, used, path in sorted(blocks, reverse=True):
                if (keep := keep - used) < 0:
                    with suppress(FileNotFoundError, PermissionError):  # Windows keeps a mapped file
                        path.unlink()
            self._room = allowance
        self._room -= size
        return True


def _shrunk(frame: Array, shrink: int) -> Array:
    if shrink == 1:
        return frame
    height, width = (max(side // shrink, 1) for side in frame.shape[:2])
    return cv2.resize(frame[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)

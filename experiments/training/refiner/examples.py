"""Examples: pictures of objects, reduced to what the refiner can see and packed into files.

A picture is a photograph, or a video's frame for one target. A view is one object in one picture.
"""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import check_format, replacing
from hpenv.trackers.common.geometry import centres

FORMAT = 1
SUFFIX = ".npz"
OBJECT_PIXELS = 84  # that a picture's smallest object is reduced to, as the root of its box's area
LONGEST_SIDE = 416
QUALITY = 62  # WebP's
REACH = 1.9  # box sizes from an object's centre that are kept
OUTLINE_POINTS = 48
FILE_BYTES = 30_000_000


class View(NamedTuple):
    box: Array
    label: int  # its value in the picture's mask, or 0 if only the box is known
    target: str = ""  # shared by the views of one object in a video
    category: str = ""


class Picture(NamedTuple):
    pixels: Array
    mask: Array | None
    views: list[View]


def rounded_outline() -> Array:
    """Between a box and its ellipse: what an object of unknown shape is taken for when it is turned or bent."""
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.sign(circle) * np.abs(circle) ** 0.7 / 2


def _outline(mask: Array | None, view: View) -> Array:
    """Points in units of the box, from its centre: the furthest in each of many directions, and others between."""
    if mask is None or not view.label:
        return rounded_outline()
    contours, _ = cv2.findContours((mask == view.label).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate(contours)[:, 0].astype(float)
    points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1) - 0.5
    furthest = (points @ rounded_outline()[::2].T).argmax(0)
    return points[[*furthest, *np.linspace(0, len(points) - 1, OUTLINE_POINTS // 2).astype(int)]]


def _trimmed(picture: Picture) -> Picture:
    boxes = np.array([view.box for view in picture.views])
    reach = REACH * np.maximum(boxes[:, 2:], 0.8 * np.sqrt(boxes[:, 2:].prod(1, keepdims=True)))
    left, top = np.maximum((centres(boxes) - reach).min(0), 0).astype(int)
    right, bottom = (centres(boxes) + reach + 1).max(0).astype(int)
    pixels, mask = (None if part is None else part[top:bottom, left:right] for part in picture[:2])
    assert pixels is not None
    return Picture(pixels, mask, [view._replace(box=view.box - (left, top, 0, 0)) for view in picture.views])


@dataclass
class _Packer:
    images: list[Array] = field(default_factory=list)
    masks: list[Array] = field(default_factory=list)
    views: list[tuple[int, Array, int, str, str, Array]] = field(default_factory=list)
    size: int = 0

    def add(self, picture: Picture) -> None:
        pixels, mask, views = _trimmed(picture)
        extent, smallest = np.array(pixels.shape[1::-1]), min(np.sqrt(view.box[2] * view.box[3]) for view in views)
        size = np.maximum(np.rint(extent * min(1, OBJECT_PIXELS / smallest, LONGEST_SIDE / extent.max())), 2).astype(
            int
        )
        for view in views:
            box, outline = view.box * np.tile(size / extent, 2), _outline(mask, view)
            self.views.append((len(self.images), box, view.label, view.target, view.category, outline))
        pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
        self.images.append(cv2.imencode(".webp", pixels, [cv2.IMWRITE_WEBP_QUALITY, QUALITY])[1])
        mask = np.zeros((1, 1), np.uint8) if mask is None else mask
        mask = cv2.resize(mask, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        self.masks.append(cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1])
        self.size += len(self.images[-1]) + len(self.masks[-1])

    def write(self, path: Path) -> None:
        names = ("picture", "box", "label", "target", "category", "outline")
        arrays = dict(zip(names, map(np.array, zip(*self.views, strict=True)), strict=True))
        arrays |= {"outline": arrays["outline"].astype(np.float16), "format": np.array(FORMAT)}
        for name, files in ("image", self.images), ("mask", self.masks):
            arrays |= {f"{name}_bytes": np.concatenate(files), f"{name}_ends": np.cumsum([len(one) for one in files])}
        with replacing(path) as partial:
            np.savez_compressed(partial, allow_pickle=False, **arrays)


def write_examples(pictures: Iterable[Picture], folder: Path, name: str) -> int:
    """Writes NAME-0.npz and so on, and returns the number of pictures. A target's views stay in one file."""
    if (first := folder / f"{name}-0{SUFFIX}").exists():
        raise InputError(f"{first}: is there already; delete {name}-*{SUFFIX}, or rename the folder that you pack")
    packer, files, count = _Packer(), 0, 0
    for count, picture in enumerate(pictures, 1):  # noqa: B007
        target = picture.views[0].target
        if packer.size > FILE_BYTES and not (target and target == packer.views[-1][3]):
            packer.write(folder / f"{name}-{files}{SUFFIX}")
            packer, files = _Packer(), files + 1
        packer.add(picture)
    if count:
        packer.write(folder / f"{name}-{files}{SUFFIX}")
    return count


def read_examples(path: Path) -> dict[str, Array]:
    try:
        with np.load(path) as file:
            check_format(path, file["format"], FORMAT)
            arrays = dict(file)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a file from `hpenv pack`, or a damaged one") from None
    return arrays

"""Reading annotated video and photographs as pictures for the refiner."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence, open_dataset
from hpenv.data.annotations.masks import MOST_OBJECTS, VOID, read_labels
from hpenv.data.frames import IMAGE_SUFFIXES, ImageFolder, named_like, read_image
from hpenv.errors import InputError
from hpenv.experiments.training.refiner.examples import Picture, View
from hpenv.files import read_text
from hpenv.trackers.common.geometry import centres, to_boxes

VIEWS_A_TARGET = 32
SMALLEST_TARGET, SMALLEST_OBJECT = 6, 20  # pixels of a box's shorter side, in video and in a photograph


def pictures_in(folder: Path) -> Iterator[Picture]:
    if (folder / "images").is_dir() and any((folder / name).is_dir() for name in ("masks", "labels")):
        for name in named_like(os.listdir(folder / "images"), IMAGE_SUFFIXES):
            if (picture := _photograph(folder, name)) is not None:
                yield picture
    else:
        for sequence in open_dataset(folder):
            yield from _frames(sequence) if sequence.has_truth else ()


def _usable(box: Array, pixels: Array, smallest: int) -> bool:
    return bool((box[2:] >= smallest).all() and (centres(box) > 0).all() and (centres(box) < pixels.shape[1::-1]).all())


def _frames(sequence: Sequence) -> Iterator[Picture]:
    rows = np.flatnonzero(sequence.present)
    wanted = set(rows[:: len(rows) // VIEWS_A_TARGET + 1].tolist())
    for row, frame in enumerate(sequence.frames()):
        if row in wanted and _usable(sequence.boxes[row], frame, SMALLEST_TARGET):
            mask = _mask(sequence, row)
            yield Picture(frame, mask, [View(sequence.boxes[row], int(mask is not None), sequence.name)])


def _mask(sequence: Sequence, row: int) -> Array | None:
    """The target's, where its boxes were read from masks."""
    if not (sequence.annotation_path.is_dir() and isinstance(sequence.source, ImageFolder)):
        return None
    labels = read_labels(sequence.annotation_path / f"{sequence.source.files[(sequence.offset or 0) + row].stem}.png")
    shapes = ((labels == value).view(np.uint8) for value in np.unique(labels) if value)
    return next((shape for shape in shapes if (cv2.boundingRect(shape) == sequence.boxes[row]).all()), None)


def _photograph(folder: Path, name: str) -> Picture | None:
    """With both files, the mask's value k is the object of row k."""
    mask_path, rows_path = folder / "masks" / f"{Path(name).stem}.png", folder / "labels" / f"{Path(name).stem}.txt"
    if not (mask_path.exists() or rows_path.exists()):
        return None
    pixels, mask = read_image(folder / "images" / name), None
    views = dict(enumerate(_yolo_boxes(rows_path, pixels), 1)) if rows_path.exists() else {}
    if mask_path.exists():
        labels = read_labels(mask_path)
        if labels.shape != pixels.shape[:2]:
            raise InputError(f"{mask_path}: is not the size of {name}")
        values = [value for value in np.unique(labels).tolist() if value]
        if len(values) > MOST_OBJECTS:
            raise InputError(f"{mask_path}: has more than {MOST_OBJECTS} colours; a mask has one for each object")
        mask = np.zeros(labels.shape, np.uint8)
        for label, value in enumerate([value for value in values if value != VOID] or values, 1):
            mask[shape := labels == value] = label
            category = views[value].category if value in views else ""
            views[value] = View(np.array(cv2.boundingRect(shape.view(np.uint8)), float), label, category=category)
    usable = [view for view in views.values() if _usable(view.box, pixels, SMALLEST_OBJECT)]
    return Picture(pixels, mask, usable) if usable else None


def _yolo_boxes(path: Path, pixels: Array) -> Iterator[View]:
    extent = np.array(pixels.shape[1::-1])
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        category, *words = line.split()
        try:
            shares = np.array(words, float).reshape(2, 2)
            if not (np.abs(shares - 0.5) < 0.51).all():
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}: line {number} is not a class, then the centre's x and y, width and height, from 0 to 1"
            ) from None
        yield View(to_boxes(*(shares * extent)), 0, category=category)

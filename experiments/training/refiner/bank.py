"""Every example in memory: the pixels on the training device, and tables of the views and objects in NumPy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from hpenv.arrays import Array
from hpenv.experiments.training.refiner.examples import read_examples
from hpenv.machine import usable_cores


@dataclass(frozen=True)
class Catalogue:
    """A row for each view. Those of one object are next to each other."""

    start: Array  # of its picture, among all pixels
    extent: Array  # its picture's width and height
    fill: Array  # its picture's mean colour
    box: Array
    label: Array
    outline: Array
    category: Array  # a number; objects of no known category share one in each file
    first: Array  # its object's first view
    count: Array  # its object's views


def _decoded(image: Array, mask: Array) -> tuple[Array, tuple[float, ...]]:
    """A pixel is four bytes: blue, green, red and the label."""
    colours, labels = cv2.imdecode(image, cv2.IMREAD_COLOR), cv2.imdecode(mask, cv2.IMREAD_GRAYSCALE)
    assert colours is not None and labels is not None
    return cv2.merge([colours, labels]), tuple(cv2.mean(colours)[:3])


def load_bank(paths: list[Path], device: str) -> tuple[Catalogue, Tensor]:
    tables, pixels, total = [], [], 0
    with ThreadPoolExecutor(usable_cores()) as threads:
        for path in paths:
            file = read_examples(path)
            encoded = (np.split(file[f"{part}_bytes"], file[f"{part}_ends"][:-1]) for part in ("image", "mask"))
            pictures, fills = zip(*threads.map(_decoded, *encoded), strict=True)
            extents = np.array([picture.shape[1::-1] for picture in pictures])
            areas, target = extents.prod(1), file["target"]
            by_picture = {"start": total + np.cumsum(areas) - areas, "extent": extents, "fill": np.array(fills)}
            tables.append(
                {name: column[file["picture"]] for name, column in by_picture.items()}
                | {name: file[name] for name in ("box", "label", "outline")}
                | {
                    "category": np.where(file["category"] == "", path.name, file["category"]),
                    "is_first": (target == "") | np.append(True, target[1:] != target[:-1]),
                }
            )
            pixels.append(torch.from_numpy(np.concatenate(pictures, None).view(np.int32)).to(device))
            total += areas.sum()
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    is_first = columns.pop("is_first")
    objects = np.cumsum(is_first) - 1
    columns["category"] = np.unique(columns["category"], return_inverse=True)[1]
    first, count = np.flatnonzero(is_first)[objects], np.bincount(objects)[objects]
    return Catalogue(**columns, first=first, count=count), torch.cat(pixels)

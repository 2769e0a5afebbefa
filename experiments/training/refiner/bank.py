"""Every example in memory, decoded."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hpenv.arrays import Array
from hpenv.experiments.training.refiner.examples import read_examples
from hpenv.machine import usable_cores


@dataclass(frozen=True)
class Catalogue:
    """A row for each view. Those of one object are next to each other."""

    picture: Array  # of pairs of arrays: the colours and the labels
    extent: Array  # its picture's width and height
    box: Array
    label: Array
    outline: Array
    category: Array  # a number; objects of no known category share one in each file
    first: Array  # its object's first view
    count: Array  # its object's views


def _decoded(image: Array, mask: Array) -> tuple[Array, Array]:
    colours, labels = cv2.imdecode(image, cv2.IMREAD_COLOR), cv2.imdecode(mask, cv2.IMREAD_GRAYSCALE)
    assert colours is not None and labels is not None
    return colours, labels if labels.any() else labels[:1, :1].copy()


def load_bank(paths: list[Path]) -> Catalogue:
    tables = []
    with ThreadPoolExecutor(usable_cores()) as threads:
        for path in paths:
            file = read_examples(path)
            encoded = (np.split(file[f"{part}_bytes"], file[f"{part}_ends"][:-1]) for part in ("image", "mask"))
            pictures, target = np.fromiter(threads.map(_decoded, *encoded), object)[file["picture"]], file["target"]
            tables.append(
                {name: file[name] for name in ("box", "label", "outline")}
                | {
                    "picture": pictures,
                    "extent": np.array([colours.shape[1::-1] for colours, _ in pictures]),
                    "category": np.where(file["category"] == "", path.name, file["category"]),
                    "is_first": (target == "") | np.append(True, target[1:] != target[:-1]),
                }
            )
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    is_first = columns.pop("is_first")
    objects = np.cumsum(is_first) - 1
    columns["category"] = np.unique(columns["category"], return_inverse=True)[1]
    first, count = np.flatnonzero(is_first)[objects], np.bincount(objects)[objects]
    return Catalogue(**columns, first=first, count=count)

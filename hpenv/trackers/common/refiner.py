"""The refiner at run time: given a target's template and a guess at its box, a better box and how sure that is."""

from pathlib import Path
from typing import NamedTuple

import cv2

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.runtime import ZOO
from hpenv.trackers.base import State
from hpenv.trackers.common.embedded import open_part
from hpenv.trackers.common.geometry import centres, crop

SIDE = 128  # of a crop, in pixels
CONTEXT = 2.0  # a crop's width and height, over its box's
FORMAT = 1
FILES = {"template": "refiner-template.onnx", "search": "refiner-search.onnx"}
MEMORY = ("kernels", "keys", "values")


class Refined(NamedTuple):
    sides: Array  # left, top, right and bottom, from the guess's centre, over its width or height
    errors: Array  # that are expected of them
    presence: float  # the chance that this is the template's target, among crops like those of training
    overlap: float  # the expected IoU of that box with that object

    @property
    def moves(self) -> Array:
        """From the guess's sides to `sides`."""
        return self.sides - (-0.5, -0.5, 0.5, 0.5)


def _crop(frame: Array, box: Array) -> Array:
    pixels = crop(frame, centres(box), CONTEXT * box[2], SIDE, box[3] / box[2])
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)[None]  # the fast int8 kernel needs 4 channels


class Refiner:
    def __init__(self, folder: str | Path | None, threads: int) -> None:
        """`folder` is from `hpenv pretrain --examples`. Without it, the shipped weights run."""
        folder = Path(folder or ZOO)
        self._template, self.weights_hash = open_part(folder / FILES["template"], "crops", threads)
        self._search, other_hash = open_part(folder / FILES["search"], "crops", threads)
        if other_hash != self.weights_hash:
            raise InputError(f"{folder}: its two refiner files are from different runs")

    def memorise(self, frame: Array, box: Array) -> State:
        """One row of what `refine` needs to know of a target."""
        return dict(zip(MEMORY, self._template.run(None, {"crops": _crop(frame, box)}), strict=True))

    def refine(self, memory: State, frame: Array, guess: Array) -> Refined:
        inputs = {name: memory[name] for name in MEMORY} | {"crops": _crop(frame, guess)}
        (sides,), (errors,), presence, overlap = self._search.run(None, inputs)
        return Refined(sides, errors, presence.item(), overlap.item())

"""Drawing scenes as the crops that the refiner trains on."""

import cv2
import numpy as np
from torch.utils.data import Dataset

from hpenv.arrays import Array
from hpenv.experiments.training.refiner.scenes import Scenes, Table
from hpenv.experiments.training.refiner.warps import unwarped
from hpenv.trackers.common.geometry import mean_colour
from hpenv.trackers.common.refiner import CONTEXT, SIDE

GRID = SIDE // 4  # points a side at which warps are computed, and masks are given
_AXIS = ((np.arange(GRID) + 0.5) / GRID - 0.5) * CONTEXT
_POINTS = np.stack(np.meshgrid(_AXIS, _AXIS), -1).reshape(-1, 2).astype(np.float32)


class _Layer:
    """One picture for each crop of a batch, seen through its warp."""

    def __init__(self, table: Table) -> None:
        self.pictures, self.labels = table["picture"], table["label"]
        numbers = {name: column.astype(np.float32) for name, column in table.items() if name != "picture"}
        centre, size, box = (numbers[name][:, None] for name in ("centre", "size", "box"))
        places = box[..., :2] + (unwarped(centre + size * _POINTS, numbers) + 0.5) * box[..., 2:] - 0.5
        self.places = places.reshape(-1, GRID, GRID, 2)

    def draw(self, row: int) -> tuple[Array, Array, Array]:
        """The colours, mirrored beyond the picture's edge; the object's opacity; and what is beyond that edge."""
        (colours, labels), label = self.pictures[row], self.labels[row]
        places = cv2.resize(self.places[row], (SIDE, SIDE))
        shape = (labels == label) & (label > 0)
        return (
            cv2.remap(colours, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101),
            cv2.remap(shape.astype(np.float32), places, None, cv2.INTER_LINEAR),
            cv2.inRange(places, (-1, -1), colours.shape[1::-1]) == 0,
        )


def _over(lower: Array, upper: Array, opacity: Array) -> Array:
    return cv2.blendLinear(lower, upper, 1 - opacity, opacity)


def render(scenes: dict[str, Table], rng: np.random.Generator) -> tuple[Array, Array]:
    """(N, SIDE, SIDE, 4) crops whose fourth channel is blank, and the targets' visible masks."""
    targets, backgrounds, extras = (_Layer(scenes[name]) for name in ("target", "background", "extra"))
    count = len(targets.labels)
    crops, masks = np.zeros((count, SIDE, SIDE, 4), np.uint8), np.empty((count, GRID, GRID), np.float32)
    grain = rng.standard_normal((2 * SIDE, SIDE), np.float32)
    for row in range(count):
        style = {name: column[row] for name, column in scenes["style"].items()}
        pixels, mask, outside = targets.draw(row)
        if style["pasted"] or (style["surrounded"] and outside.any()):
            pixels = _over(
                pixels, backgrounds.draw(row)[0], 1 - mask if style["pasted"] else outside.astype(np.float32)
            )
        if style["extra"]:
            other, cover, _ = extras.draw(row)
            pixels = _over(pixels, other, cover if style["in_front"] else cover * (1 - mask))
            mask = mask * (1 - cover) if style["in_front"] else mask
        if style["filled"]:
            pixels[outside] = mean_colour(targets.pictures[row][0])[:3]
        crops[row] = _photographed(pixels, style, grain[rng.integers(SIDE) :][:SIDE])
        masks[row] = cv2.resize(mask, (GRID, GRID), interpolation=cv2.INTER_AREA)
    return crops, masks


def _photographed(pixels: Array, style: Table, grain: Array) -> Array:
    pixels = cv2.transform(pixels.astype(np.float32), style["mixture"])
    pixels = cv2.GaussianBlur(pixels, (0, 0), style["blur"][0], sigmaY=style["blur"][1])
    light = cv2.resize((1 + _POINTS @ style["shading"].astype(np.float32)).reshape(GRID, GRID), (SIDE, SIDE))
    added = grain * float(style["noise"][0]) + float(style["offset"][0])
    planes = [np.maximum(plane * light + added, 0) for plane in cv2.split(pixels)]
    return cv2.convertScaleAbs(cv2.merge([*planes, np.zeros_like(added)]))


class Batches(Dataset[tuple[Array, Table]]):
    """The crops of each step, and the truth of those that are searched."""

    def __init__(self, scenes: Scenes) -> None:
        self.scenes = scenes

    def __getitem__(self, step: int) -> tuple[Array, Table]:
        cv2.setNumThreads(1)
        tables = self.scenes[step]
        crops, masks = render(tables, self.scenes.rng)
        return crops, tables["truth"] | {"mask": masks[self.scenes.objects :]}

"""`nano`: NanoTrack V2 or V3, from the ONNX files of its backbone and its head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnx

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import digest
from hpenv.graphs import with_free_sides, with_grid
from hpenv.runtime import open_session, read_model
from hpenv.trackers.base import MAP_SIDE, Hyperparameter, Look, State, five
from hpenv.trackers.common.confidence import Calibration
from hpenv.trackers.common.geometry import centres, crop, template_side, to_boxes
from hpenv.trackers.common.search import EXPONENTS, frame_extents

GRID = 16
NEAR_GRID = 12  # searched in place of the whole while the target is clear and slow
CALM_SCORE, CALM_WITHIN = 0.9, 16  # crop pixels
STRIDE = 16
SMALLEST_SIDE = 10

_STEPS = (np.arange(GRID, dtype=np.float32) - GRID // 2) * STRIDE
_POINTS = np.stack(np.meshgrid(_STEPS, _STEPS)).reshape(2, -1).T
# Linear interpolation from the grid to the map, whose middle is the last position.
_TO_MAP = np.maximum(1 - np.abs(np.arange(MAP_SIDE)[:, None] / 2 - np.arange(GRID)), 0).astype(np.float32)


@dataclass(frozen=True)
class Version:
    """What differs between NanoTrack's releases."""

    name: str
    channels: int
    # V3's head scores 15 x 15 cells around the last position, which are the grid without its first row and column.
    unscored: int
    takes_rgb: bool  # V2 is fed as `cv2.TrackerNano` feeds it, and V3 as its authors' code does
    penalty_k: float
    size_rate: float
    calibration: Calibration

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        penalty = float(np.exp(-self.penalty_k))
        return five(
            (1.0, 1.2, 1.0), (0.6, 1.0, penalty), (0.1, 1.0, self.size_rate), (0.1, 0.7, 0.455), (0.0, 0.05, 0.0)
        )

    @property
    def head_shapes(self) -> list[list[int]]:
        """Of its two inputs and its two outputs, without the batch."""
        side = GRID - self.unscored
        return [[self.channels, 8, 8], [self.channels, GRID, GRID], [2, side, side], [4, side, side]]


V2 = Version(
    "V2", channels=48, unscored=0, takes_rgb=True, penalty_k=0.15, size_rate=0.385, calibration=Calibration(-3.07, 0.72)
)
V3 = Version(
    "V3",
    channels=96,
    unscored=1,
    takes_rgb=False,
    penalty_k=0.138,
    size_rate=0.348,
    calibration=Calibration(-3.44, 0.66),
)


def find_models(folder: str | Path | None) -> tuple[Path, Path]:
    """The backbone's file and the head's."""
    if folder is None:
        raise InputError("nano needs weights: the folder with NanoTrack's *backbone*.onnx and *head*.onnx")
    found = []
    for part in ("backbone", "head"):
        files = [path for path in Path(folder).glob(f"*{part}*.onnx") if not path.name.startswith(".")]
        if len(files) != 1:
            raise InputError(f"{folder}: must be a folder with one *{part}*.onnx, and has {len(files)}")
        found += files
    return found[0], found[1]


def version_of(backbone: Path, head: Path) -> Version:
    """From the shapes in the files, whatever their names."""
    shapes = open_session(read_model(head), head).shapes()
    version = next((known for known in (V2, V3) if shapes == known.head_shapes), None)
    if version is None:
        raise InputError(f"{head}: not the head of NanoTrack V2 or V3, which takes 48 or 96 channels of 8x8 and 16x16")
    if [shape[:1] for shape in open_session(read_model(backbone), backbone).shapes()] != [[3], [version.channels]]:
        raise InputError(
            f"{backbone}: not the backbone for NanoTrack {version.name}'s head, which takes {version.channels} channels"
        )
    return version


class Nano:
    """NanoTrack regresses the box, so it has no scales to search. Two of the five change their meaning.

    The scale step is the change of size that is free of penalty, and the scale penalty is the
    share of its score that a box keeps when it doubles.
    """

    hyperparameters = V2.hyperparameters  # an instance has those of its weights
    template_pixels = 127

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        backbone, head = find_models(weights)
        self.version = version_of(backbone, head)
        self.hyperparameters, self.calibration = self.version.hyperparameters, self.version.calibration
        window = np.pad(np.hanning(GRID - self.version.unscored), (self.version.unscored, 0))
        self._window = np.outer(window, window).ravel()
        models = read_model(backbone), read_model(head)
        self.weights_hash = digest(*models)
        self.heads = {GRID: open_session(models[1], head, threads)}
        self._head_inputs = [given.name for given in self.heads[GRID].get_inputs()]
        self.heads[NEAR_GRID] = open_session(
            with_grid(onnx.load_from_string(models[1]), GRID, NEAR_GRID).SerializeToString(), head, threads
        )
        self.backbone = open_session(
            with_free_sides(onnx.load_from_string(models[0])).SerializeToString(), backbone, threads
        )
        self._input = self.backbone.get_inputs()[0].name

    def _embed(self, frame: Array, centre: Array, pixel: float, grid: int) -> Array:
        """(1, channels, grid, grid) features of a crop whose pixels are `pixel` of the frame's."""
        pixels = grid * STRIDE - 1
        blue, green, red = cv2.split(crop(frame, centre, pixel * pixels, pixels))
        planes = [red, green, blue] if self.version.takes_rgb else [blue, green, red]
        return self.backbone.run(None, {self._input: np.array([planes], np.float32)})[0]

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        regions = zip(frames, centres(boxes), template_side(boxes[:, 2:]) / self.template_pixels, strict=True)
        template = np.concatenate([self._embed(*region, GRID // 2) for region in regions])
        return {"box": boxes, "template": template, "grid": np.full(len(boxes), GRID)}

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        pixel = template_side(state["box"][:, 2:]) / self.template_pixels
        features, outputs = (
            np.zeros((len(frames), self.version.channels, GRID, GRID), np.float32),
            np.zeros((len(frames), 6, GRID, GRID), np.float32),
        )
        outputs[:, 0] = 30  # cells that are not searched are background
        for row, (centre, grid) in enumerate(zip(centres(state["box"]), state["grid"].tolist(), strict=True)):
            cells = slice((GRID - grid) // 2, (GRID + grid) // 2)
            features[row, :, cells, cells] = seen = self._embed(frames[row], centre, pixel[row], grid)
            given = dict(zip(self._head_inputs, (state["template"][row, None], seen), strict=True))
            scored = slice(cells.start + self.version.unscored, cells.stop)
            outputs[row, :2, scored, scored], outputs[row, 2:, scored, scored] = self.heads[grid].run(None, given)
        logits, edges = outputs[:, :2].reshape(-1, 2, GRID**2), outputs[:, 2:].reshape(-1, 4, GRID**2)
        score = 0.5 + 0.5 * np.tanh((logits[:, 1] - logits[:, 0]) / 2)
        edges = np.fmin(np.fmax(edges, 0.5), 1000).swapaxes(1, 2)
        size = edges[..., :2] + edges[..., 2:]
        growth = template_side(size) / self.template_pixels
        # The outer maps show the cells that propose a smaller and a larger box.
        tilt = np.minimum(growth[:, None] ** EXPONENTS[:, None].astype(np.float32), 1)
        return {
            "maps": _TO_MAP @ (score[:, None] * tilt).reshape(len(frames), -1, GRID, GRID) @ _TO_MAP.T,
            "score": score,
            "offset": _POINTS + (edges[..., 2:] - edges[..., :2]) / 2,
            "size": size,
            "growth": growth,
            "pixel": pixel,
            "free_change": scale_step,
            "extent": frame_extents(frames),
            "features": features,
        }

    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        _, scale_penalty, scale_rate, window_weight, template_rate = hyperparameters.T[..., None]
        rows, size, pixel = np.arange(len(hyperparameters)), state["box"][:, 2:], look["pixel"][:, None]
        stretch = look["size"][..., 0] / look["size"][..., 1] * (size[:, 1:] / size[:, :1])
        change = np.maximum(look["growth"], 1 / look["growth"]) * np.maximum(stretch, 1 / stretch)
        score = look["score"] * scale_penalty ** np.maximum(change - look["free_change"][:, None], 0)
        best = (score * (1 - window_weight) + self._window * window_weight).argmax(1)

        offset = look["offset"][rows, best]
        size = size + score[rows, best, None] * scale_rate * (look["size"][rows, best] * pixel - size)
        centre = np.clip(centres(state["box"]) + offset * pixel, 0, look["extent"])
        boxes = to_boxes(centre, np.maximum(np.minimum(size, look["extent"]), SMALLEST_SIDE))

        template = state["template"]
        if template_rate.any():
            # Whole cells, with the template's 8 x 8 where the search's 16 x 16 has the target.
            corners = np.clip(np.rint(offset / STRIDE).astype(int) + GRID // 4, 0, GRID // 2)
            seen = np.array([look["features"][row, :, y : y + 8, x : x + 8] for row, (x, y) in enumerate(corners)])
            template = template + template_rate.astype(np.float32)[..., None, None] * (seen - template)
        confidence = look["score"][rows, best]
        calm = (confidence > CALM_SCORE) & (np.abs(offset).max(1) < CALM_WITHIN)
        return state | {
            "box": boxes,
            "template": template,
            "confidence": confidence,
            "grid": np.where(calm, NEAR_GRID, GRID),
        }

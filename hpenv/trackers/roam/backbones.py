"""The frozen networks under ROAM's tracking model, each with the sizes that suit it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from hpenv.arrays import Array
from hpenv.trackers.common import cells
from hpenv.trackers.common.embedded import FILES, Embedded
from hpenv.trackers.common.geometry import crop, template_side


@dataclass(frozen=True)
class Sizes:
    pixels: int  # a crop's side
    stride: int
    cells: int  # the feature map's side
    features: int
    channels: int  # after the 1x1 convolution
    taps: int  # the filter's side before it is resized
    anchors: int
    positions: int  # the response's side; it spans three quarters of the feature map
    target_cells: float  # a square target's side
    label_sharpness: float  # the label is exp(-this * d^2), for a distance d in target sides

    @property
    def reach(self) -> float:
        """From the response's middle to its edge, in cells."""
        return 3 / 8 * self.cells

    @property
    def template_pixels(self) -> float:
        return 2 * self.target_cells * self.stride


class Backbone(ABC):
    file_name: str
    path: Path  # what it was read from
    sizes: Sizes
    weights_hash: str
    device = "cpu"

    @abstractmethod
    def file_content(self) -> bytes:
        """Its weights, to be stored as `file_name`."""

    @abstractmethod
    def cell(self, size: Array) -> Array:
        """A feature cell's side in the frame's pixels, for targets of `size`."""

    @abstractmethod
    def _network(self, crops: Array) -> Tensor:
        """(N, features, cells, cells) of about unit length, from BGR crops."""

    def __call__(self, frames: Sequence[Array], centres: Array, cell: Array) -> Tensor:
        """Features around each centre. `cell` is (N, 2): unequal sides stretch a crop."""
        sizes = self.sizes
        crops = [
            crop(frame, centre, width * sizes.pixels / sizes.stride, sizes.pixels, height / width)
            for frame, centre, (width, height) in zip(frames, centres, cell.tolist(), strict=True)
        ]
        features = self._network(np.stack(crops))
        # What all of a crop's cells share is the loss's steepest direction, and would cap every learning rate.
        return features - features.mean((2, 3), keepdim=True)


class EmbeddedBackbone(Backbone):
    file_name = FILES["int8"]
    sizes = Sizes(
        pixels=cells.CROP_PIXELS,
        stride=cells.STRIDE,
        cells=cells.CELLS,
        features=cells.CHANNELS,
        channels=16,
        taps=11,
        anchors=9,
        positions=33,
        target_cells=cells.TEMPLATE_CELLS / 2,
        label_sharpness=45,
    )

    def __init__(self, weights: str | Path | None, threads: int, device: str) -> None:
        self.network, self.device = Embedded(weights, threads), device
        self.path, self.weights_hash = self.network.path, self.network.weights_hash

    def file_content(self) -> bytes:
        return self.path.read_bytes()

    def cell(self, size: Array) -> Array:
        return template_side(size) / cells.TEMPLATE_CELLS

    def _network(self, crops: Array) -> Tensor:
        pixels = cv2.cvtColor(np.concatenate(crops), cv2.COLOR_BGR2BGRA).reshape(*crops.shape[:3], 4)
        return torch.from_numpy(self.network.features(pixels)).to(self.device).permute(0, 3, 1, 2).contiguous()

"""The paper's backbone and sizes: VGG-16 up to relu4_3, without its third pool."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import digest
from hpenv.hub import downloaded
from hpenv.trackers.roam.backbones import Backbone, Sizes
from hpenv.trackers.roam.tensors import read_tensors

HUB_MODEL = "timm/vgg16.tv_in1k"
CROP_SPAN = 5  # target sides
_STAGES = (64, 64), (128, 128), (256, 256, 256), (512, 512, 512)
_RGB_MEAN, _RGB_DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def vgg_layers() -> nn.Sequential:
    """Numbered as in torchvision's `features`."""
    layers, inputs = nn.Sequential(), 3
    for stage, widths in enumerate(_STAGES):
        for width in widths:
            layers.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
            inputs = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True) if stage < 2 else nn.Identity())
    return layers


class Vgg(Backbone):
    file_name = "vgg16.safetensors"
    sizes = Sizes(
        pixels=281,
        stride=4,
        cells=71,
        features=512,
        channels=64,
        taps=21,
        anchors=32,
        positions=53,
        target_cells=281 / 4 / CROP_SPAN,
        label_sharpness=0.2 / 0.1**2,
    )

    def __init__(self, weights: str | Path | None, threads: int, device: str) -> None:
        """`weights` is a safetensors file or the folder of a `model.safetensors`; without it, the model hub's."""
        path = Path(weights or downloaded(HUB_MODEL, "give its folder as --weights"))
        self.path = path = path / "model.safetensors" if path.is_dir() else path
        self.layers, self.device = vgg_layers(), device
        stored = read_tensors(path)[0]
        try:
            self.layers.load_state_dict({name: stored[f"features.{name}"] for name in self.layers.state_dict()})
        except (KeyError, RuntimeError):
            raise InputError(f"{path}: not VGG-16 with torchvision's layer names") from None
        self.weights_hash = digest(self.file_content())
        self.layers.requires_grad_(False).to(device)

    def file_content(self) -> bytes:
        return save(self.layers.state_dict(prefix="features."))

    def cell(self, size: Array) -> Array:
        return np.sqrt(size.prod(-1)) / self.sizes.target_cells

    def _network(self, crops: Array) -> Tensor:
        pixels = torch.from_numpy((crops[..., ::-1] - _RGB_MEAN) / _RGB_DEVIATION).to(self.device)
        features = self.layers(pixels.permute(0, 3, 1, 2)).contiguous()
        return features * torch.rsqrt(features.square().sum(1, keepdim=True).mean((2, 3), keepdim=True) + 1e-6)

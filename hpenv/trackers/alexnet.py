"""SiamFC's network, and the conversion of its checkpoints to ONNX."""

import io
from collections import OrderedDict
from pathlib import Path

import torch
from torch import nn

from hpenv.errors import InputError
from hpenv.exporting import to_onnx
from hpenv.graphs import with_free_sides

# Inputs, outputs, kernel, stride, groups.
_LAYERS = [(3, 96, 11, 2, 1), (96, 256, 5, 1, 2), (256, 384, 3, 1, 1), (384, 384, 3, 1, 2), (384, 256, 3, 1, 2)]


def alexnet() -> nn.Sequential:
    """With siamfc-pytorch's names for the weights."""
    blocks: OrderedDict[str, nn.Module] = OrderedDict()
    for number, (inputs, outputs, kernel, stride, groups) in enumerate(_LAYERS, 1):
        block = nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, groups=groups))
        if number <= 4:
            block.extend([nn.BatchNorm2d(outputs, eps=1e-6), nn.ReLU()])
        if number <= 2:
            block.append(nn.MaxPool2d(3, 2))
        blocks[f"conv{number}"] = block
    return nn.Sequential(OrderedDict(backbone=nn.Sequential(blocks)))


def convert(checkpoint: bytes, source: Path) -> bytes:
    network = alexnet()
    try:
        weights = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
        network.load_state_dict({name.removeprefix("module."): value for name, value in weights.items()})
    except Exception as error:  # a bad file can fail anywhere in the unpickler
        raise InputError(f"{source}: not a siamfc-pytorch checkpoint of plain tensors") from error
    return bytes(
        with_free_sides(to_onnx(network, {"crops": torch.zeros(1, 3, 127, 127)}, ["features"])).SerializeToString()
    )

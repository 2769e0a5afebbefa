"""Drawing a batch of scenes, on the training device: a GPU learns faster than any number of cores can draw."""

import torch
from torch import Tensor

from hpenv.experiments.training.refiner.warps import unwarped
from hpenv.trackers.common.refiner import CONTEXT, SIDE

Table = dict[str, Tensor]


def _spread(columns: Tensor) -> Tensor:
    """(N, k) as k values for each pixel of (N, rows, columns)."""
    return columns.reshape(len(columns), -1).T[..., None, None]


def _layer(pixels: Tensor, layer: Table, axis: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
    """The three colours, the object's opacity, and whether a pixel is within the picture, which is mirrored beyond."""
    centre, size, box, (label,) = (_spread(layer[name]) for name in ("centre", "size", "box", "label"))
    (width, height), start = _spread(layer["extent"]).long(), _spread(layer["start"])[0]
    x, y = unwarped(centre[0] + size[0] * axis, centre[1] + size[1] * axis[:, None], layer)
    x, y = box[0] + (x + 0.5) * box[2] - 0.5, box[1] + (y + 0.5) * box[3] - 0.5
    inside = (x > -1) & (x < width) & (y > -1) & (y < height)
    x, y = (((place + last) % (2 * last) - last).abs() for place, last in ((x, width - 1), (y, height - 1)))
    left, top = x.floor().minimum(width - 2), y.floor().minimum(height - 2)
    colours, opacity = [torch.zeros_like(x)] * 3, torch.zeros_like(x)
    for row in top, top + 1:
        for column in left, left + 1:
            weight = (1 - (x - column).abs()) * (1 - (y - row).abs())
            pixel = pixels[start + row.long() * width + column.long()]
            colours = [part + weight * (pixel >> 8 * k & 255) for k, part in enumerate(colours)]
            opacity = opacity + weight * ((pixel >> 24 & 255) == label)
    return colours, opacity * (inside & (label > 0)), inside


def _blurring(deviation: Tensor) -> Tensor:
    """(N, 1, SIDE, SIDE) matrices of a Gaussian blur along one axis."""
    places = torch.arange(SIDE, device=deviation.device)
    return (-0.5 * ((places - places[:, None]) / deviation[:, None, None, None]).square()).softmax(3)


def render(pixels: Tensor, scenes: dict[str, Table]) -> tuple[Tensor, Tensor]:
    """(N, 4, SIDE, SIDE) crops from 0 to 255 whose fourth channel is blank, and the targets' visible masks."""
    style, axis = scenes["style"], ((torch.arange(SIDE, device=pixels.device) + 0.5) / SIDE - 0.5) * CONTEXT
    (target, mask, inside), (background, _, _), (extra, cover, _) = (
        _layer(pixels, scenes[name], axis) for name in ("target", "background", "extra")
    )
    pasted, filled, surrounded, has_extra, in_front, offset = (
        _spread(style[name])[0] for name in ("pasted", "filled", "surrounded", "extra", "in_front", "offset")
    )
    elsewhere, cover = (
        (pasted * (1 - mask)).maximum(surrounded * ~inside),
        cover * has_extra * (1 - mask * (1 - in_front)),
    )
    colours = [
        own.lerp(behind, elsewhere).lerp(other, cover).lerp(fill, filled * ~inside)
        for own, behind, other, fill in zip(target, background, extra, _spread(style["fill"]), strict=True)
    ]

    mixture, shading = _spread(style["mixture"]), _spread(style["shading"])
    light = 1 + shading[0] * axis + shading[1] * axis[:, None]
    mixed = [light * sum(mixture[3 * row + k] * colours[k] for k in range(3)) + offset for row in range(3)]
    crops = _blurring(style["blur"][:, 1]) @ torch.stack(mixed, 1) @ _blurring(style["blur"][:, 0]).transpose(2, 3)
    crops = (crops + style["noise"][..., None, None] * torch.randn_like(crops[:, :1])).clamp(0, 255)
    return torch.cat([crops, torch.zeros_like(crops[:, :1])], 1), mask * (1 - cover * in_front)

"""The refiner, as it is trained.

Both of its crops are stretched so that a box fills the same central square: the target's own box in the template, and a
guess in the search crop. Positions are in units of that box, from its centre, so its sides lie at -0.5 and 0.5.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpenv.experiments.training.refiner.mobilenet import Bottleneck, ConvNorm, MobileNet, RoundedConv
from hpenv.trackers.common.refiner import CONTEXT, SIDE

PIXEL_MEAN, PIXEL_SCALE = 114, 1 / 58  # ImageNet's
FINE, COARSE = SIDE // 8, SIDE // 16  # cells along a side
BOX_CELLS = round(FINE / CONTEXT)
WIDTH = 128
KEYS = 32  # channels that fine cells are matched by
PROTOTYPES = 32  # learned averages over the template, which match wherever a part has moved to
HEADS, HEAD_WIDTH, ROUNDS = 2, 32, 2  # of attention


class Memory(NamedTuple):
    """All that a search needs of the template."""

    kernels: Tensor  # (N, cells of the box + PROTOTYPES, KEYS)
    keys: Tensor  # (N, ROUNDS, HEADS, cells, HEAD_WIDTH)
    values: Tensor


class Estimate(NamedTuple):
    sides: Tensor  # left, top, right and bottom
    log_errors: Tensor  # the logarithm of each side's expected error
    presence: Tensor  # the logit of the crop showing the template's target
    overlap: Tensor  # the logit of the expected IoU of `sides`


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


def _unit(features: Tensor) -> Tensor:
    return features * torch.rsqrt(features.float().square().sum(-1, keepdim=True) + 1e-4)


def _cells(features: Tensor) -> Tensor:
    """(N, cells, channels) from (N, channels, rows, columns)."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def _planes(cells: Tensor, side: int) -> Tensor:
    return cells.reshape(-1, side, side, cells.shape[-1]).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """What the template and the search crop share: fine features, their keys, and coarse features."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet()
        self.coarse = ConvNorm(96 + 128, WIDTH, rectify=False)
        self.fine_keys, self.coarse_keys = ConvNorm(64, KEYS, rectify=False), ConvNorm(WIDTH, KEYS, rectify=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine, middle, deep = self.backbone(pixels)
        coarse = self.coarse(torch.cat([middle, _doubled(deep)], 1))
        return fine, _unit(_cells(self.fine_keys(fine) + _doubled(self.coarse_keys(coarse)))), coarse


class Memoriser(nn.Module):
    """Runs once for a target. Its layers know where the box is, and can work out which cells are the target."""

    def __init__(self) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.3 * torch.randn(1, WIDTH, COARSE, COARSE))
        self.layers = nn.Sequential(*(Bottleneck(WIDTH, WIDTH, 0, 5, 2) for _ in range(2)))
        self.attended = RoundedConv(WIDTH, 2 * ROUNDS * HEADS * HEAD_WIDTH, 1)
        self.narrow = ConvNorm(WIDTH, 32)
        self.regions = nn.Sequential(ConvNorm(64 + 32, 64), RoundedConv(64, PROTOTYPES, 1))

    def forward(self, fine: Tensor, keys: Tensor, coarse: Tensor) -> Memory:
        coarse = self.layers(coarse + self.positions)
        regions = self.regions(torch.cat([fine, _doubled(self.narrow(coarse))], 1)).flatten(2).softmax(2)
        box = slice((FINE - BOX_CELLS) // 2, (FINE + BOX_CELLS) // 2)
        parts = keys.reshape(-1, FINE, FINE, KEYS)[:, box, box].flatten(1, 2)
        attended = self.attended(coarse).reshape(-1, 2 * ROUNDS, HEADS, HEAD_WIDTH, COARSE**2).transpose(3, 4)
        return Memory(torch.cat([parts, regions @ keys], 1), attended[:, :ROUNDS], attended[:, ROUNDS:])


class Round(nn.Module):
    """Each coarse cell reads the template by attention, and then compares notes with its neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.query = RoundedConv(WIDTH, HEADS * HEAD_WIDTH, 1)
        self.answer = ConvNorm(HEADS * HEAD_WIDTH, WIDTH, rectify=False)
        self.layers = nn.Sequential(*(Bottleneck(WIDTH, WIDTH, 0, 5, 2) for _ in range(2)))

    def forward(self, coarse: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        queries = _cells(self.query(coarse)).reshape(-1, COARSE**2, HEADS, HEAD_WIDTH).transpose(1, 2)
        read = (queries * HEAD_WIDTH**-0.5 @ keys.transpose(2, 3)).softmax(3) @ values
        return self.layers(coarse + self.answer(_planes(read.transpose(1, 2).flatten(2), COARSE)))


class Head(nn.Module):
    """Each side of the box is a softmax over the fine cells, of where each cell would put it."""

    places: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.3 * torch.randn(1, WIDTH, COARSE, COARSE))
        self.matches = ConvNorm(BOX_CELLS**2 + PROTOTYPES, 32)
        self.coarse_matches = ConvNorm(32, WIDTH, 3, 2, rectify=False)
        self.rounds = nn.ModuleList(Round() for _ in range(ROUNDS))
        self.narrow = ConvNorm(WIDTH, 64)
        self.fine = nn.Sequential(ConvNorm(64 + 32 + 64, 64), ConvNorm(64, 48, 3), ConvNorm(48, 32, 3))
        self.votes, self.mask = RoundedConv(32, 8, 1), RoundedConv(32, 4, 1)
        self.summary = ConvNorm(WIDTH, 64)
        self.judge = nn.Sequential(nn.Linear(64 + 8, 96), nn.ReLU(), nn.Linear(96, 6))
        axis = (torch.arange(FINE) + 0.5 - FINE / 2) / BOX_CELLS
        self.register_buffer("places", torch.cartesian_prod(axis, axis).T[[1, 0, 1, 0]], persistent=False)

    def forward(self, fine: Tensor, keys: Tensor, coarse: Tensor, memory: Memory) -> tuple[Estimate, Tensor]:
        """The estimate, and the logits of the target's mask at stride 4, which only training uses."""
        matches = self.matches(_planes(keys @ memory.kernels.transpose(1, 2), FINE))
        coarse = coarse + self.coarse_matches(matches) + self.positions
        for number, layer in enumerate(self.rounds):
            coarse = layer(coarse, memory.keys[:, number], memory.values[:, number])
        fine = self.fine(torch.cat([fine, matches, _doubled(self.narrow(coarse))], 1))
        votes, summary = self.votes(fine).float().flatten(2), self.summary(coarse).float().mean((2, 3))
        weights, places = votes[:, :4].softmax(2), self.places + votes[:, 4:] / BOX_CELLS / 2
        sides = (weights * places).sum(2)
        spreads = (weights * (places - sides[..., None]).abs()).sum(2)
        judged = self.judge(torch.cat([summary, sides.detach(), 4 * spreads.detach()], 1)).float()
        estimate = Estimate(sides, judged[:, :4] - 3, judged[:, 4], judged[:, 5])
        return estimate, functional.pixel_shuffle(self.mask(fine), 2)[:, 0]


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.memoriser, self.head = Encoder(), Memoriser(), Head()

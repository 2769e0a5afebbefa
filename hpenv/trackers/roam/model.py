"""The resizable tracking model: two linear branches, each a 1x1 convolution and then a filter.

A branch's weights are one flat vector, as the optimizer sees them. Lengths are in feature cells, and
a box is its centre's x and y from the crop's middle, then its width and height.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpenv.trackers.roam.backbones import Sizes

FILTER_SPAN = 1.5  # target sizes
IGNORED_ERROR = 0.1
ANCHOR_SIZE_STEP = 0.15  # in log size
SMOOTH_BELOW = 0.1
SIZE_SHARPNESS = 8  # a label is lower where the target has the wrong size, so that scales can be compared
REGRESSION_WEIGHT = 40  # brings its loss and gradient near the response's

Loss = Callable[[Tensor], Tensor]
"""From a branch's weights to its loss on some samples."""


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    shift = (boxes[..., :2] - anchors[..., :2]) / anchors[..., 2:]
    return torch.cat([shift, torch.log(boxes[..., 2:] / anchors[..., 2:])], -1)


def decode(codes: Tensor, anchors: Tensor) -> Tensor:
    centre = anchors[..., :2] + codes[..., :2] * anchors[..., 2:]
    return torch.cat([centre, anchors[..., 2:] * codes[..., 2:].exp()], -1)


def _centred(count: int) -> Tensor:
    return torch.arange(count) - (count - 1) / 2


class Branch(nn.Module, ABC):
    outputs: int
    taps: Tensor  # where the filter's taps lie, in target sizes

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.shapes = (sizes.channels, sizes.features), (self.outputs, sizes.channels, sizes.taps, sizes.taps)
        self.counts = [math.prod(shape) for shape in self.shapes]
        self.register_buffer("taps", _centred(sizes.taps) * FILTER_SPAN / sizes.taps, False)

    def folded(self, weights: Tensor) -> Tensor:
        """(outputs, features, taps, taps). With no nonlinearity between them, the two layers are one filter."""
        reduction, taps = weights.split(self.counts)
        folded = reduction.view(self.shapes[0]).T @ taps.view(*self.shapes[1][:2], -1)
        return folded.unflatten(-1, self.shapes[1][2:])

    @abstractmethod
    def loss(self, features: Tensor, boxes: Tensor, extent: Tensor) -> Loss:
        """On samples whose targets are at `boxes`, and were expected to have the size `extent`."""


class Response(Branch):
    """Where the target is.

    It correlates by Fourier transform. There, bilinear resizing spreads the taps and multiplies by a
    triangle's spectrum, so the filter takes any size and not just whole numbers of cells.
    """

    outputs = 1
    positions: Tensor
    down: Tensor  # angular frequencies
    across: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.register_buffer("positions", torch.linspace(-sizes.reach, sizes.reach, sizes.positions), False)
        self.register_buffer("down", 2 * math.pi * torch.fft.fftfreq(sizes.cells), False)
        self.register_buffer("across", 2 * math.pi * torch.fft.rfftfreq(sizes.cells), False)
        self._inverse: tuple[Tensor, Tensor] | None = None

    def correlator(self, features: Tensor, extent: Tensor, zooms: Tensor) -> Callable[[Tensor], Tensor]:
        """From weights to (samples, zooms, positions, positions) maps."""
        spectra = torch.fft.rfft2(features)[:, None]
        resize = []
        for frequencies, length in zip((self.across, self.down), extent, strict=True):
            # Every zoom gets the same blur, or the smallest would always have the highest peak.
            blur = torch.sinc(frequencies * (length * FILTER_SPAN / self.sizes.taps / 2 / math.pi)).square()
            angles = (zooms * length)[:, None, None, None] * self.taps[:, None] * frequencies
            resize.append(torch.polar(blur, angles))
        down, across = self._inverse_transform()

        def maps(weights: Tensor) -> Tensor:
            kernel = resize[1].mT @ (self.folded(weights).to(spectra.dtype) @ resize[0])
            return (down @ (spectra * kernel).sum(2) @ across).real

        return maps

    def _inverse_transform(self) -> tuple[Tensor, Tensor]:
        if self._inverse is None:
            cells = self.sizes.cells
            places = self.positions + (cells - 1) / 2
            # Each frequency across stands for its mirror image too. The highest has no phase, and is left out.
            counted = [(axis.abs() < 3.14).to(places.dtype) / cells for axis in (self.down, self.across)]
            self._inverse = (
                torch.polar(counted[0], places[:, None] * self.down),
                torch.polar(counted[1] * (1 + (self.across > 0)), places[:, None] * self.across).T,
            )
        return self._inverse

    def labels(self, boxes: Tensor) -> Tensor:
        distances = (self.positions - boxes[:, :2, None]).square() / boxes[:, 2:].prod(1)[:, None, None]
        squared = (distances[:, 1, :, None] + distances[:, 0, None, :]).clamp(max=1)  # subnormal numbers are slow
        return torch.exp(-self.sizes.label_sharpness * squared)

    def loss(self, features: Tensor, boxes: Tensor, extent: Tensor) -> Loss:
        maps, labels = self.correlator(features, extent, extent.new_ones(1)), self.labels(boxes)
        importance = labels.exp() / len(labels)
        labels = labels * torch.exp(-SIZE_SHARPNESS * (boxes[:, 2:] / extent).log().square().mean(1))[:, None, None]

        def squared_error(weights: Tensor) -> Tensor:
            errors = maps(weights)[:, 0] - labels
            return (errors.square() * (importance * (errors.detach().abs() >= IGNORED_ERROR))).sum()

        return squared_error


class Regression(Branch):
    """The target's box, coded against an anchor near it."""

    outputs = 4
    cells: Tensor
    pattern: Tensor  # each anchor's shift in cells, and its size over the target's

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.register_buffer("cells", _centred(sizes.cells), False)
        side = math.isqrt(sizes.anchors - 1) + 1
        grid = torch.cartesian_prod(torch.arange(side), torch.arange(side))
        grid = grid[(grid - (side - 1) / 2).square().sum(1).argsort(stable=True)[: sizes.anchors]]
        # Anchors differ in size too, independently of their place: a tracker's own boxes alone would
        # teach it only to keep the size that it has.
        zoom, stretch = (torch.stack([grid.sum(1), grid[:, 0] + 2 * grid[:, 1]]) % 3 - 1) * ANCHOR_SIZE_STEP
        growth = torch.stack([zoom + stretch / 2, zoom - stretch / 2], 1)
        self.register_buffer("pattern", torch.cat([grid - (side - 1) / 2, (growth - growth.mean(0)).exp()], 1), False)

    def patches(self, features: Tensor, anchors: Tensor) -> Tensor:
        """What each tap of the bilinearly resized filter covers, at (samples, anchors, 4) anchors."""
        places = anchors[..., :2, None] + anchors[..., 2:, None] * self.taps
        width = (anchors[..., 2:, None, None] * (FILTER_SPAN / self.sizes.taps)).clamp(min=1)
        triangles = (1 - (places[..., None] - self.cells).abs() / width).clamp(min=0)
        across, down = (triangles / triangles.sum(-1, keepdim=True).clamp(min=1)).unbind(2)
        columns = across.flatten(1, 2) @ features.flatten(1, 2).mT  # (samples, anchor and tap, feature and row)
        patches = down @ columns.view(*anchors.shape[:2], -1, len(self.cells)).mT
        return patches.flatten(0, 1).flatten(1)

    def codes(self, weights: Tensor, patches: Tensor) -> Tensor:
        return patches @ self.folded(weights).permute(0, 2, 3, 1).flatten(1).T

    def anchors(self, boxes: Tensor) -> Tensor:
        return torch.cat([boxes[:, None, :2] + self.pattern[:, :2], boxes[:, None, 2:] * self.pattern[:, 2:]], -1)

    def refined(self, weights: Tensor, features: Tensor, guess: Tensor) -> Tensor:
        """The mean of the boxes that the anchors around a guess give.

        An update makes that mean agree with the tracker's own box. With one anchor alone, the two would
        differ a little, the same way each time, and the size would creep.
        """
        anchors = self.anchors(guess[None])
        boxes = decode(self.codes(weights, self.patches(features[None], anchors)), anchors[0])
        return decode(encode(boxes, guess).mean(0).clamp(-0.5, 0.5), guess)

    def loss(self, features: Tensor, boxes: Tensor, extent: Tensor) -> Loss:
        anchors = self.anchors(boxes)
        patches, truth = self.patches(features, anchors), encode(boxes[:, None], anchors).flatten(0, 1)
        return lambda weights: (
            REGRESSION_WEIGHT * functional.smooth_l1_loss(self.codes(weights, patches), truth, beta=SMOOTH_BELOW)
        )

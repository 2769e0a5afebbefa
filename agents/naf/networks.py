"""NAF's networks for mu, V and L. Those of mu share no weights with the others, so freezing mu freezes its output."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hpenv.agents.extractors import feature_shape
from hpenv.agents.networks import perceptron

_FLAT_START = 1.5  # lowers a diagonal L at first, so that an action which does not matter adds little noise to Q


class _ChannelsLast(nn.Sequential):
    """In this layout, a CPU trains convolutions and pooling about twice as fast."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.to(memory_format=torch.channels_last))


def _paper_convolutions(planes: int, channels: int) -> nn.Sequential:
    """They give `channels` maps of 4 x 4."""
    return _ChannelsLast(
        *(nn.Conv2d(planes, 2 * channels, 5), nn.BatchNorm2d(2 * channels), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(2 * channels, channels, 3), nn.BatchNorm2d(channels), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(channels, channels, 3), nn.BatchNorm2d(channels), nn.ReLU(), nn.Flatten()),
    )


class _PaperFactor(nn.Module):
    """The paper's L reads the action too."""

    def __init__(self, planes: int, channels: int, actions: int, entries: int) -> None:
        super().__init__()
        self.state = _paper_convolutions(planes, channels)
        self.action = nn.Sequential(perceptron(actions, 64, 16 * channels), nn.ReLU())
        self.joint = perceptron(32 * channels, 256, 256, entries)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        return self.joint(torch.cat([self.state(features), self.action(actions)], 1))


class _Factor(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        return self.layers(features)


class Networks(nn.Module):
    """`mu` reads observations. `value` and `factor` read what `encoder` makes of them."""

    # Where each of L's entries lies, as zeros and ones.
    in_row: Tensor
    in_column: Tensor
    diagonal: Tensor

    def __init__(
        self, mu: nn.Sequential, encoder: nn.Sequential, value: nn.Sequential, factor: nn.Module, actions: int
    ) -> None:
        super().__init__()
        self.mu, self.encoder, self.value, self.factor = mu, encoder, value, factor
        rows, columns = torch.tril_indices(actions, actions)
        self.register_buffer("in_row", torch.eye(actions)[:, rows], persistent=False)
        self.register_buffer("in_column", torch.eye(actions)[columns], persistent=False)
        self.register_buffer("diagonal", (rows == columns).float(), persistent=False)

    def raw_mu(self, observations: Tensor) -> Tensor:
        """mu before its last layer, which brings it within the bounds."""
        for layer in list(self.mu)[:-1]:
            observations = layer(observations)
        return observations

    def diagonal_lower(self, features: Tensor, actions: Tensor) -> Tensor:
        """The entries of a diagonal L."""
        return nn.functional.softplus(self.factor(features, actions) - _FLAT_START)

    def times_lower(self, vectors: Tensor, features: Tensor, actions: Tensor) -> Tensor:
        """Each row vector times its lower-triangular matrix L. Only the entries that are not zero are formed."""
        entries = self.factor(features, actions)
        # Softplus keeps the diagonal positive where the usual exp overflows.
        entries = entries.lerp(nn.functional.softplus(entries), self.diagonal)
        return (vectors @ self.in_row * entries) @ self.in_column


def small_networks(
    new_encoder: Callable[[], nn.Module] | None,
    shape: tuple[int, ...],
    layers: tuple[int, ...],
    actions: int,
    clip: bool,
) -> Networks:
    for_mu, shared = (nn.Sequential(new_encoder()) if new_encoder else nn.Sequential() for _ in range(2))
    (width,) = feature_shape(shared, shape)
    mu = nn.Sequential(*for_mu, perceptron(width, *layers, actions), _bounding(clip))
    value = perceptron(width, *layers, 1)
    return Networks(mu, shared, value, _Factor(perceptron(width, *layers, _entries(actions, clip))), actions)


def paper_networks(planes: int, channels: int, actions: int, clip: bool) -> Networks:
    width = 16 * channels
    mu = nn.Sequential(_paper_convolutions(planes, channels), perceptron(width, 128, 128, actions), _bounding(clip))
    value = nn.Sequential(_paper_convolutions(planes, channels), perceptron(width, 64, 64, 1))
    factor = _PaperFactor(planes, channels, actions, _entries(actions, clip))
    return Networks(mu, nn.Sequential(), value, factor, actions)


def _bounding(clip: bool) -> nn.Module:
    return nn.Hardtanh() if clip else nn.Tanh()


def _entries(actions: int, diagonal: bool) -> int:
    return actions if diagonal else actions * (actions + 1) // 2

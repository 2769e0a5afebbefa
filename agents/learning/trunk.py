"""The trunk that every fast agent shares: a few measurements of the heat-map.

It has no weights. Its output is therefore computed once a step, replay holds a hundredth of the
data, and a small dataset has little to overfit.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn

from agents.learning.common import REWARD_SCALE
from agents.learning.protocol import Envs
from hpenv.arrays import Array
from hpenv.steering import MOTION
from hpenv.trackers.base import MAP_SIDE, SCALES

_RING_EDGES = torch.tensor([0, 2.5, 5.5, 10.5, 99])
_SPANS = torch.tensor([1.0, 4.0, 16.0])  # frames that the motion is averaged over
_PEAK_RADIUS = 6


class HeatMapShape(nn.Module):
    """How high the peak is, how far from the middle and how broad, and how strong its best rival."""

    points: Tensor
    rings: Tensor
    recency: Tensor

    def __init__(self, live: bool) -> None:
        super().__init__()
        self.live = live
        steps = torch.arange(MAP_SIDE) - MAP_SIDE // 2.0
        points = torch.cartesian_prod(steps, steps).flip(1)
        radius = points.norm(dim=1)
        inside = (radius >= _RING_EDGES[:-1, None]) & (radius < _RING_EDGES[1:, None])
        recency = (1 - 1 / _SPANS[:, None]) ** torch.arange(MAP_SIDE) / _SPANS[:, None]
        for name, constant in {"points": points, "rings": 4.0 * (inside.float() - 1), "recency": recency}.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        heat = observations[:, 1 if self.live else 0].reshape(-1, MAP_SIDE**2)
        peak, floor = heat.amax(1, keepdim=True), heat.mean(1, keepdim=True)
        place = self.points[heat.argmax(1)]
        height = peak - floor + 0.05
        drop = (heat - peak) / height
        squared_distance = (place * place).sum(1, keepdim=True)
        # Positive within the peak's radius, by expanding |point - place|^2.
        near = place @ (2 * self.points.T) - (self.points.square().sum(1) - _PEAK_RADIUS**2) - squared_distance
        parts = [
            4 * torch.cat([peak, floor], 1) - torch.tensor([2.0, 0.5]),
            3 * (drop.unsqueeze(1) + self.rings).amax(2) + torch.tensor([0.0, 0.5, 1.5, 2.0]),
            3 * (drop - near.relu()).amax(1, keepdim=True) + 1.5,
            squared_distance.sqrt() / 3 - 0.7,
            8 * (drop + 0.5).relu().mean(1, keepdim=True).sqrt() - 1.2,
        ]
        return torch.cat(parts + self._live_parts(observations, peak) if self.live else parts, 1).clamp(-4, 4)

    def _live_parts(self, observations: Tensor, peak: Tensor) -> list[Tensor]:
        lead = (observations[:, 0:SCALES:2].amax((2, 3)) - peak) / (peak.abs() + 0.05)
        motion = observations[:, SCALES, :, : len(MOTION)]
        confidence = motion[..., 4]
        usual = (confidence @ self.recency.T + 0.01 * peak) / (confidence.sign() @ self.recency.T + 0.01)
        return [
            6 * lead / (lead.abs() + 0.02).sqrt(),
            6 * (peak - usual) / (usual.abs() + 0.1),
            8 * motion[..., :2].abs().sum(2) @ self.recency.T - 1,
            50 * motion[..., 2:4].sum(2) @ self.recency.T,
        ]


def make_trunk(space: Any) -> nn.Module:
    """Any other observation than a heat-map is only flattened."""
    return HeatMapShape(live=space.shape[0] > 1) if space.shape[1:] == (MAP_SIDE, MAP_SIDE) else nn.Flatten()


def trunk_shape(trunk: nn.Module, space: Any) -> tuple[int, ...]:
    return tuple(trunk(torch.zeros(1, *space.shape)).shape[1:])


class ThroughTrunk(VectorWrapper):
    """The environments as a learner sees them: the trunk's features, and scaled rewards."""

    def __init__(self, envs: Envs, trunk: nn.Module) -> None:
        super().__init__(envs)
        self.trunk = trunk
        self.single_observation_space = Box(-np.inf, np.inf, trunk_shape(trunk, envs.single_observation_space))
        self.observation_space = batch_space(self.single_observation_space, envs.num_envs)

    def reset(self, **arguments: Any) -> tuple[Array, dict[str, Any]]:
        observations, info = self.env.reset(**arguments)
        return self._features(observations), info

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """`info["final_obs"]` holds, for every row, what followed the action."""
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended = np.flatnonzero(terminated | truncated)
        features = self._features(np.array([*observations, *(info["final_obs"][row] for row in ended)]))
        following = features[: self.num_envs].copy()
        following[ended] = features[self.num_envs :]
        return features[: self.num_envs], rewards * REWARD_SCALE, terminated, truncated, {"final_obs": following}

    @torch.no_grad()
    def _features(self, observations: Array) -> Array:
        return self.trunk(torch.as_tensor(observations)).numpy()

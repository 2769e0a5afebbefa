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
from hpenv.trackers.base import MAP_SIDE

_RING_EDGES = torch.tensor([0, 2.5, 5.5, 10.5, 99])
_SPANS = torch.tensor([1.0, 4.0, 16.0])  # frames that the motion is averaged over
_PEAK_RADIUS = 6
# From the motion's five columns, their sizes and their signs: confidence, frames seen, speed, growth.
_MOTION_SUMS = torch.zeros(3 * len(MOTION), 4)
_MOTION_SUMS[[4, 14, 5, 6, 2, 3], [0, 1, 2, 2, 3, 3]] = 1
# Each measurement's gain and offset, which bring it to about -1 to 1. Some come several in a row.
_SHAPE_SCALES = [(4, -2), (4, -0.5), (3, 0), (3, 0.5), (3, 1.5), (3, 2), (3, 1.5), (1 / 3, -0.7), (8, -1.2)]
_LIVE_SCALES = [(6, 0)] * 5 + [(8, -1)] * 3 + [(50, 0)] * 3


class HeatMapShape(nn.Module):
    """How high the peak is, how far from the middle and how broad, and how strong its best rival.

    Exported, each operation costs the same few microseconds whatever its size, so they are few and wide.
    """

    def __init__(self, live: bool) -> None:
        super().__init__()
        self.live = live
        steps = torch.arange(MAP_SIDE) - MAP_SIDE // 2.0
        points = torch.cartesian_prod(steps, steps)
        squares, ones = points.square().sum(1), torch.ones(len(points))
        inside = (squares >= _RING_EDGES[:-1, None] ** 2) & (squares < _RING_EDGES[1:, None] ** 2)
        self.rings = 4.0 * (inside.float() - 1)
        # places[a] @ nearness[:, b] is radius^2 - |a - b|^2.
        self.places = torch.column_stack([points, squares, ones])
        self.nearness = torch.stack([*(2 * points.T), -ones, _PEAK_RADIUS**2 - squares])
        self.recency = (1 - 1 / _SPANS[:, None]) ** torch.arange(MAP_SIDE) / _SPANS[:, None]
        self.gains, self.offsets = torch.tensor(_SHAPE_SCALES + _LIVE_SCALES * live).T

    def forward(self, observations: Tensor) -> Tensor:
        *outer, heat, motion = self._planes(observations.flatten(1))
        peak, floor, place = heat.amax(1, keepdim=True), heat.mean(1, keepdim=True), self.places[heat.argmax(1)]
        height = peak - floor + 0.05
        rival = (heat - (place @ self.nearness).relu()).amax(1, keepdim=True)
        drops = (torch.cat([(heat.unsqueeze(1) + self.rings).amax(2), rival], 1) - peak) / height
        breadth = (heat - (peak - 0.5 * height)).relu().mean(1, keepdim=True) / height
        parts = [peak, floor, drops, torch.cat([place[:, 2:3], breadth], 1).sqrt()]
        if self.live:
            parts += self._live_parts(torch.cat([plane.amax(1, keepdim=True) for plane in outer], 1), motion, peak)
        return (torch.cat(parts, 1) * self.gains + self.offsets).clamp(-4, 4)

    def _planes(self, flat: Tensor) -> tuple[Tensor, ...]:
        if not self.live:
            return flat, flat
        smaller, middle, larger, motion = flat.split(MAP_SIDE**2, 1)
        return smaller, larger, middle, motion

    def _live_parts(self, outer: Tensor, motion: Tensor, peak: Tensor) -> list[Tensor]:
        """The outer maps' lead, the peak against its usual height, and the recent speed and growth."""
        lead = (outer - peak) / (peak.abs() + 0.05)
        motion = motion.reshape(-1, MAP_SIDE, MAP_SIDE)[:, :, : len(MOTION)]
        recent = self.recency @ torch.cat([motion, motion.abs(), motion.sign()], 2) @ _MOTION_SUMS
        confidence, frames, moves = recent.transpose(1, 2).flatten(1).split([3, 3, 6], 1)
        usual = (confidence + 0.01 * peak) / (frames + 0.01)
        return [lead / (lead.abs() + 0.02).sqrt(), (peak - usual) / (usual.abs() + 0.1), moves]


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

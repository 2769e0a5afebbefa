"""Direct search: evolution strategies on a linear policy, scored on whole clips."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.learning import common
from agents.learning.protocol import Envs
from agents.learning.trunk import make_trunk, trunk_shape
from hpenv.envs.episodes import begin
from hpenv.envs.replaying import total_overlap


@dataclass(frozen=True)
class Settings:
    spread: float = 0.12  # of each weight's perturbation
    rate: float = 0.15
    decay: float = 0.001  # toward the tuned setting
    pairs: int = 1  # of opposite perturbations a clip


class _Linear(nn.Module):
    anchor: Tensor
    weights: Tensor

    def __init__(self, trunk: nn.Module, features: int, anchor: Tensor) -> None:
        super().__init__()
        self.trunk = trunk
        self.register_buffer("anchor", anchor)
        self.register_buffer("weights", torch.zeros(features + 1, len(anchor)))

    def forward(self, observations: Tensor, change: Tensor | None = None) -> Tensor:
        weights = self.weights if change is None else self.weights + change
        features = torch.tanh(self.trunk(observations) / 2).unsqueeze(1) * 2
        return (self.anchor + 3 * weights[..., 0, :] + (features @ weights[..., 1:, :]).squeeze(1)).clamp(-1, 1)


class DirectSearch(common.TorchAgent):
    """Opposite perturbations play the same clip, so the clip's own difficulty cancels."""

    def __init__(self, envs: Envs, steps: int, seed: int, **settings: Any) -> None:
        self.envs, self.settings, self.rng = envs, common.configured(Settings, settings), np.random.default_rng(seed)
        trunk = make_trunk(envs.single_observation_space)
        features = trunk_shape(trunk, envs.single_observation_space)[0]
        self.linear = _Linear(trunk, features, torch.as_tensor(self.envs.unwrapped.tuned_action))
        self.budget, self.spent, self._asked = steps, 0, 0

    def learn(self, steps: int) -> dict[str, float]:
        self._asked += steps
        scores = []
        while self.spent < self._asked:
            scores.append(self._try_one_clip())
        return {"iou": float(np.mean(scores))} if scores else {}

    def _try_one_clip(self) -> float:
        problem, settings, weights = self.envs.unwrapped.problem, self.settings, self.linear.weights
        directions = torch.from_numpy(self.rng.normal(size=(settings.pairs, *weights.shape))).float()
        changes = settings.spread * torch.cat([directions, -directions])
        episodes = begin(problem, self.rng, None, None)[[0] * len(changes)]
        total, frames = total_overlap(
            problem, episodes, lambda seen: self.linear(torch.from_numpy(seen), changes).numpy()
        )
        self.spent += frames * len(changes)
        # One clip that is lost on one side only would otherwise outweigh a hundred others.
        gain = torch.from_numpy(np.subtract(*np.split(total / frames, 2))).float().clamp(-0.25, 0.25)
        fading = max(1 - self.spent / self.budget, 0)
        weights += fading * (settings.rate * torch.einsum("p,pfa->fa", gain, directions) / 4 - settings.decay * weights)
        return float(total.mean() / frames)

    def policy(self) -> nn.Module:
        return self.linear

    def state(self) -> dict[str, Any]:
        return {
            "linear": self.linear.state_dict(),
            "steps": (self.spent, self._asked),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.linear.load_state_dict(state["linear"])
        (self.spent, self._asked), self.rng.bit_generator.state = state["steps"], state["rng"]

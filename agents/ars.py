"""`ars`: augmented random search (Mania and others, 2018) for a linear policy, on pairs of copies of one state.

It needs no value function, so it suits actions that pay off only over many frames, such as when to run a network.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpenv.agents.replaying import ReplayingAgent
from hpenv.agents.settings import FOLDER, Settings, number
from hpenv.envs.episodes import Episodes, play

CONSTANT = 2.5  # the input that gives the bias, which is therefore explored more widely than a feature's weight
LEAST_VARIANCE = 0.02  # of a feature, so that a rare event is not magnified
LARGEST_LEAD = 4.0  # times the usual one: a lost target would otherwise decide a step alone


@dataclass(frozen=True)
class ArsSettings(Settings):
    """
    Args:
        horizon: Frames for which a pair of policies is compared.
        noise: The standard deviation of the change to each weight.
        learning_rate: A step's size for a lead of the usual size. It falls linearly to zero over the budget.
    """

    horizon: int = number(16, least=1)
    noise: float = number(0.1)
    learning_rate: float = number(6e-4)


class LinearPolicy(nn.Module):
    weights: Tensor  # (actions, features + 1)
    mean: Tensor  # of the features so far
    variance: Tensor

    def __init__(self, extractor: nn.Module, features: int, start: Tensor) -> None:
        super().__init__()
        self.extractor = extractor
        self.register_buffer("weights", torch.column_stack([torch.zeros(len(start), features), start / CONSTANT]))
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("variance", torch.ones(features))

    def forward(self, observations: Tensor) -> Tensor:
        return self.actions(self.extractor(observations), self.weights)

    def actions(self, features: Tensor, weights: Tensor) -> Tensor:
        """With one set of weights, or with a set for each row."""
        standard = ((features - self.mean) * (self.variance + LEAST_VARIANCE).rsqrt()).clamp(-3, 3)
        return ((weights[..., :-1] @ standard[..., None])[..., 0] + CONSTANT * weights[..., -1]).clamp(-1, 1)

    def observe(self, features: Tensor, share: float) -> None:
        self.mean.lerp_(features.mean(0), share)
        self.variance.lerp_((features - self.mean).square().mean(0), share)


class ARS(ReplayingAgent):
    """`BaseAgent` documents the arguments, and `ArsSettings` the settings."""

    Settings = ArsSettings
    settings_file = FOLDER / "ars.toml"

    def setup(self) -> None:
        self.linear = LinearPolicy(*self.starting_point())
        self.pairs, self.lead_square = 0, 0.0

    def take_steps(self, until: int) -> dict[str, float]:
        overlaps: list[float] = []
        self.linear.to(self.device)
        while self.steps_taken < until:
            episode: Episodes | None = self.new_episode()
            while episode is not None:
                episode = self._compare_a_pair(episode, overlaps)
        self.linear.cpu()
        return {"iou": float(np.mean(overlaps))} if overlaps else {}

    def _compare_a_pair(self, episode: Episodes, overlaps: list[float]) -> Episodes | None:
        """Play the weights plus and minus a random change. Returns the first copy, unless its episode is over."""
        linear, copies = self.linear, episode[[0, 0]]
        direction = torch.from_numpy(self.rng.standard_normal(linear.weights.shape, np.float32)).to(self.device)
        pair = linear.weights + self.settings.noise * torch.stack([direction, -direction])
        returns, running = np.zeros(2), np.ones(2, bool)
        seen: list[Tensor] = []
        while running.any() and len(seen) < self.settings.horizon:
            seen.append(linear.extractor(torch.from_numpy(self.config.observe(copies.targets))).to(self.device))
            actions = linear.actions(seen[-1], pair).cpu().numpy()
            copies, rewards, terminated, truncated, info = play(self.config, copies, actions)
            returns += rewards * running
            running &= ~(terminated | truncated)
            overlaps.append(info["iou"][0])
        self.steps_taken += 2 * len(seen)
        self._step(direction, float(returns[0] - returns[1]), torch.cat(seen))
        return copies[[0]] if running[0] else None

    def _step(self, direction: Tensor, lead: float, features: Tensor) -> None:
        self.pairs += 1
        self.linear.observe(features, 1 / self.pairs)
        self.lead_square += (lead**2 - self.lead_square) / self.pairs
        relative_lead = np.clip(lead / (self.lead_square**0.5 + 1e-9), -LARGEST_LEAD, LARGEST_LEAD)
        self.linear.weights += self.settings.learning_rate * self.share_left() * float(relative_lead) * direction

    def policy(self) -> nn.Module:
        return self.linear

    def state(self) -> dict[str, Any]:
        return {"linear": self.linear.state_dict(), "pairs": self.pairs, "lead_square": self.lead_square}

    def restore(self, state: dict[str, Any]) -> None:
        self.linear.load_state_dict(state["linear"])
        self.pairs, self.lead_square = state["pairs"], state["lead_square"]

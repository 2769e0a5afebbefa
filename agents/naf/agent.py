"""NAF in the paper's three phases: warm start, action freezing, full learning."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpenv.agents.experience import env_attribute
from hpenv.agents.extractors import is_heat_map
from hpenv.agents.naf.networks import paper_networks, small_networks
from hpenv.agents.networks import clip_gradients
from hpenv.agents.off_policy import NoiseSettings, OffPolicyAgent
from hpenv.agents.replay import Batch
from hpenv.agents.settings import FOLDER, choice, number
from hpenv.arrays import Array
from hpenv.errors import InputError

WARM_START_RATE = 1e-3
SATURATED = 2.0  # tanh gives 0.96 here


@dataclass(frozen=True)
class NAFSettings(NoiseSettings):
    """
    Args:
        preset: "fast" builds the networks from `feature_extractor` and `layers`. "paper" takes the paper's
            three convolutional networks in place of both.
        paper_channels: The channels of those networks' later convolutions. The first has twice as many.
        action_bounds: "tanh" squashes mu, as the paper does. "clip" lets the quadratic peak beyond a bound, so that
            Q can rise all the way to it, which suits actions that work as switches. L is then diagonal.
        warm_start: Phase 1: regress mu on the environment's `default_action`.
        warm_start_batches: Gradient steps of that regression.
        warm_start_weight: The weight with which that regression goes on in phase 3, which is not in the paper.
            It keeps an action that does not matter near its default.
        freezing: Phase 2: hold mu while V and L learn.
        frozen_share: The share of the budget that phase 2 takes.
        full_learning: Phase 3: all three learn. Without it, mu stays frozen.
        bounded: Cap the next state's value at the best reward seen over 1 - discount. The paper does not.
        max_gradient_norm: Longer gradients are scaled down to this length.
        saturation_penalty: The weight of a loss, not in the paper, that keeps mu out of tanh's flat ends.
    """

    preset: str = choice("fast", "paper")
    paper_channels: int = number(64, least=1)
    action_bounds: str = choice("tanh", "clip")
    warm_start: bool = True
    warm_start_batches: int = number(5000)
    warm_start_weight: float = number(0.0)
    freezing: bool = True
    frozen_share: float = number(200_000 / 224_000, most=1)
    full_learning: bool = True
    bounded: bool = True
    max_gradient_norm: float = number(1.0)
    saturation_penalty: float = number(0.0)


class NAF(OffPolicyAgent):
    """Q-learning with a normalized advantage function, as Dong and others (CVPR 2018) train it.

    The first two phases need an environment with a `default_action`. On any other, everything learns from the start.
    `BaseAgent` documents the arguments, and `NAFSettings` with its parents the settings.
    """

    Settings = NAFSettings
    settings_file = FOLDER / "naf.toml"

    def setup(self) -> None:
        super().setup()
        settings, shape, actions = self.settings, self.feature_shape, self.units.size
        if not (settings.freezing or settings.full_learning):
            raise InputError("NAF needs freezing or full_learning")
        self.clips = settings.action_bounds == "clip"
        if settings.preset == "fast":
            self.networks = small_networks(self.new_encoder, shape, settings.layers, actions, self.clips)
        elif is_heat_map(shape):
            self.networks = paper_networks(shape[0], settings.paper_channels, actions, self.clips)
        else:
            raise InputError("NAF's preset paper needs heat-maps as observations")
        self.networks.to(self.device)
        value = nn.Sequential(*self.networks.encoder, *self.networks.value)
        self.target_value = deepcopy(value).requires_grad_(False)
        self._weights = list(self.networks.parameters())
        self._value_weights, self._target_weights = list(value.parameters()), list(self.target_value.parameters())
        self.optimizer = torch.optim.AdamW(self._weights, weight_decay=settings.weight_decay, fused=True)
        self.default_action = self._default_action()
        self.awaits_warm_start = settings.warm_start and self.default_action is not None

    def update(self, drawn: Batch, frozen: bool) -> dict[str, float]:
        """One gradient step on each `batch_size` transitions of `drawn`. x is the observation and u the action."""
        networks, settings = self.networks, self.settings

        with torch.no_grad():
            # y = r + discount V'(x')
            next_value = self.target_value(drawn.next_observations).squeeze(1)
            if settings.bounded and settings.discount < 1:
                # Where the target is lost, V can grow without end while A hides it. No state is worth more than this.
                next_value.clamp_(max=max(self.replay.best_reward, 0) / (1 - settings.discount))
            targets = drawn.rewards + settings.discount * drawn.not_done * next_value
            # A frozen mu cannot change between the steps, so it too is computed once.
            frozen_mus = networks.raw_mu(drawn.observations) if frozen else torch.empty_like(drawn.actions)

        all_q = []
        batches = (part.split(settings.batch_size) for part in (drawn.observations, drawn.actions, targets, frozen_mus))
        for x, u, y, frozen_mu in zip(*batches, strict=True):
            raw_mu, features = frozen_mu if frozen else networks.raw_mu(x), networks.encoder(x)

            # A(x, u) = -1/2 (u - mu(x))' L L' (u - mu(x)), which is greatest, and zero, at u = mu(x)
            if self.clips:
                # Less its value at the best action within the bounds, which for a diagonal L is mu clipped.
                squares = (u - raw_mu).square() - nn.functional.softshrink(raw_mu, 1).square()
                advantage = -0.5 * torch.linalg.vecdot(networks.diagonal_lower(features, u).square(), squares)
            else:
                projected = networks.times_lower(u - raw_mu.tanh(), features, u)
                advantage = -0.5 * torch.linalg.vecdot(projected, projected)

            # Q(x, u) = V(x) + A(x, u), and the loss is the mean of (y - Q)^2
            q = networks.value(features).squeeze(1) + advantage
            loss = nn.functional.mse_loss(q, y)
            for penalty in () if frozen else self._penalties(raw_mu):
                loss = loss + penalty

            self.optimizer.zero_grad()  # a frozen mu is left with no gradient, so Adam passes over it
            loss.backward()
            clip_gradients(self._weights, settings.max_gradient_norm)
            self.optimizer.step()
            all_q.append(q.detach())

        # V' moves toward V, by the target rate for each step
        with torch.no_grad():
            for target, weight in zip(self._target_weights, self._value_weights, strict=True):
                target.lerp_(weight, 1 - (1 - settings.target_rate) ** len(all_q))
        q = torch.cat(all_q)
        return {"loss": nn.functional.mse_loss(q, targets).item(), "mean_q": q.mean().item()}

    def _penalties(self, raw_mu: Tensor) -> Iterator[Tensor]:
        """The terms of the loss that are not the paper's."""
        settings = self.settings
        if settings.saturation_penalty:
            # Deep in tanh's flat ends mu gets no gradient, and can stay at one bound in every state for good.
            yield settings.saturation_penalty * nn.functional.softshrink(raw_mu, SATURATED).square().mean()
        if settings.warm_start_weight and settings.warm_start and self.default_action is not None:
            yield settings.warm_start_weight * self._distance_from_default(raw_mu)

    def _distance_from_default(self, raw_mu: Tensor) -> Tensor:
        assert self.default_action is not None
        return ((raw_mu if self.clips else raw_mu.tanh()) - self.tensor(self.default_action)).square().mean()

    @property
    def frozen(self) -> bool:
        """Whether this is phase 2."""
        if not self.settings.freezing or self.default_action is None:
            return False
        return not self.settings.full_learning or self.steps_taken <= round(self.budget * self.settings.frozen_share)

    def train(self, gradient_steps: int) -> dict[str, float]:
        if self.awaits_warm_start:
            self.warm_start()
        frozen = self.frozen
        self._set_mu_training(not frozen)  # batch norm's statistics would move a frozen mu
        self.optimizer.param_groups[0]["lr"] = self.learning_rate()
        return self.update(self.replay.sample(gradient_steps * self.settings.batch_size), frozen)

    def warm_start(self) -> None:
        """Phase 1: regress mu on the default action."""
        mu, batches, size = self.networks.mu.train(), self.settings.warm_start_batches, self.settings.batch_size
        optimizer = torch.optim.Adam(mu.parameters(), fused=True)
        for batch in range(batches):
            seen = self.replay.sample(size).observations
            # The noise makes the answer hold for states that the short warm-up did not meet.
            seen = seen + seen.std() * torch.randn_like(seen) * torch.rand_like(seen[:, :1])
            optimizer.param_groups[0]["lr"] = WARM_START_RATE * (1 - batch / batches)
            optimizer.zero_grad()
            self._distance_from_default(self.networks.raw_mu(seen)).backward()
            optimizer.step()
        self.awaits_warm_start = False

    @torch.no_grad()
    def explore(self, observations: Array) -> Array:
        if self.default_action is None and self.warming_up:
            return self.random_actions()
        if self.awaits_warm_start and self.default_action is not None:
            return self.with_noise(self.default_action)
        self._set_mu_training(False)
        return self.with_noise(self.networks.mu(self.tensor(observations)).cpu().numpy())

    def choose_extractor(self) -> Any:
        return nn.Identity if self.settings.preset == "paper" else super().choose_extractor()

    def policy(self) -> nn.Module:
        return nn.Sequential(self.extractor, self.networks.mu)

    def state(self) -> dict[str, Any]:
        return {
            "networks": self.networks.state_dict(),
            "target_value": self.target_value.state_dict(),
            "moments": self.optimizer.state_dict()["state"],
            "replay": self.replay.state(),
            "awaits_warm_start": self.awaits_warm_start,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.target_value.load_state_dict(state["target_value"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        self.replay.restore(state["replay"])
        self.awaits_warm_start = state["awaits_warm_start"]

    def migrate(self, old: dict[str, Any]) -> tuple[dict[str, Any], int, int]:
        """Format 1 kept Adam's moments as one vector for each of mu, V and L, and named replay's columns otherwise."""
        places, moments = {id(weight): place for place, weight in enumerate(self._weights)}, {}
        for index, flat in old["optimizer"]["state"].items():
            weights = list((self.networks.mu, self.networks.value, self.networks.factor)[index].parameters())
            pieces = {name: flat[name].split([one.numel() for one in weights]) for name in ("exp_avg", "exp_avg_sq")}
            for position, weight in enumerate(weights):
                shaped = {name: parts[position].view_as(weight).clone() for name, parts in pieces.items()}
                moments[places[id(weight)]] = shaped | {"step": flat["step"].clone()}
        renamed = {"states": "observations", "following": "next_observations", "continues": "not_done"}
        columns = {renamed.get(name, name): values for name, values in old["replay"]["columns"].items()}
        state = {
            "networks": old["q"],
            "target_value": old["target_value"],
            "moments": moments,
            "replay": old["replay"] | {"columns": columns},
            "awaits_warm_start": not old["warm"],
        }
        return state, old["replay"]["added"], old["replay"]["added"]

    def _default_action(self) -> Array | None:
        """Between -1 and 1, as that of our environments is already, whatever wrappers have rescaled them."""
        action = env_attribute(self.envs, "default_action")
        if action is None or np.size(action) != self.units.size:
            return None
        return action if self.config else self.units.normalised(action)

    def _set_mu_training(self, training: bool) -> None:
        if self.new_encoder or self.settings.preset == "paper":  # plain layers have no modes, and the call is not free
            self.networks.mu.train(training)

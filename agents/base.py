"""What all our agents share: the constructor and the five verbs."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from hpenv.agents.checkpoints import restore_checkpoint, write_checkpoint
from hpenv.agents.experience import ActionUnits, Experience, as_batch, env_attribute
from hpenv.agents.extractors import feature_shape, split_extractor
from hpenv.agents.networks import checked_device
from hpenv.agents.settings import NetworkSettings, Settings, problem_kind, read_settings
from hpenv.arrays import Array
from hpenv.envs.config import EnvConfig
from hpenv.errors import InputError
from hpenv.exporting import export_policy

FORMAT = 2


class BaseAgent:
    """An agent. A subclass gives `setup`, `take_steps`, `policy`, `state` and `restore`.

    Args:
        env: A Gymnasium environment, or a batch of them in either autoreset mode, with Box spaces.
        steps: The whole budget of environment steps, where `learn` will be called with parts of it.
            Without it, the first call of `learn` is the whole budget.
        seed: Seeds the networks, the exploration and the environments.
        device: Where torch learns.
        settings: Any fields of the class's `Settings`. They override its settings file.
    """

    Settings: ClassVar[type[Settings]] = Settings
    settings_file: ClassVar[Path | None] = None

    def __init__(self, env: Any, steps: int | None = None, seed: int = 0, device: str = "cpu", **settings: Any) -> None:
        self.envs, self.seed, self.device = as_batch(env), seed, checked_device(device)
        config = env_attribute(self.envs, "config")
        self.config: Any = config if isinstance(config, EnvConfig) else None
        self.settings: Any = self.settings_for(self.config, settings)
        self.units = ActionUnits(self.envs.single_action_space)
        self.budget = steps or 0
        self.steps_asked = 0  # the sum of `learn`'s arguments
        self.steps_taken = 0  # which may be ahead of it: a batch, a clip or a rollout is finished once begun
        self._run_began = 0  # past the budget, each call of `learn` is a run of its own
        self.metrics: dict[str, float] = {}  # of the last call of `learn`
        self.rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        self.setup()

    @classmethod
    def settings_for(cls, config: EnvConfig | None, given: dict[str, Any]) -> Any:
        """The settings that apply on an environment."""
        tables = read_settings(cls.settings_file) if cls.settings_file else {}
        return cls.Settings.of(tables.get(problem_kind(config), {}) | given)

    def learn(self, steps: int) -> Self:
        """Take `steps` more environment steps, and learn from them."""
        if steps < 0:
            raise InputError(f"steps must be at least 0, not {steps}")
        if self._budget_is_spent:
            self._run_began = self.steps_asked
        self.budget = self.budget or int(steps)
        self.steps_asked += int(steps)
        self.metrics = self.take_steps(self.steps_asked) if steps else {}
        return self

    @torch.no_grad()
    def predict(self, observations: Array) -> Array:
        """Actions in the environment's units, without exploration: a batch for a batch, or one for one."""
        given, shape = torch.tensor(np.asarray(observations), dtype=torch.float32), self._observation_shape
        if given.shape == shape:
            return self._deployed()(given[None])[0].numpy()
        if given.shape[1:] != shape:
            raise InputError(f"an observation must have shape {shape}, not {tuple(given.shape[1:])}")
        return self._deployed()(given).numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that `load` needs to carry on learning."""
        progress = {"budget": self.budget, "asked": self.steps_asked, "taken": self.steps_taken}
        state = {"agent": self.state(), "progress": progress, "rng": self.rng.bit_generator.state}
        write_checkpoint(Path(path), state, FORMAT)

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Take over the state of a saved agent that had the same networks."""
        restore_checkpoint(Path(path), self._restore_all, FORMAT)
        return self

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write `predict` as an ONNX policy."""
        export_policy(self._deployed(), self.envs.single_observation_space, Path(path), self.envs)

    def setup(self) -> None:
        """Build the networks."""

    def take_steps(self, until: int) -> dict[str, float]:
        """Learn until `steps_taken` reaches `until`. Returns metrics to log."""
        raise NotImplementedError

    def policy(self) -> nn.Module:
        """From a batch of raw observations to actions between -1 and 1."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """Tensors and plain values only, so that loading runs no code."""
        raise NotImplementedError

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def migrate(self, old: dict[str, Any]) -> tuple[dict[str, Any], int, int]:
        """From a checkpoint of format 1 to the state, the steps asked for and the steps taken."""
        raise ValueError("this agent wrote no checkpoints of format 1")

    def share_left(self) -> float:
        """Of the run's steps. A learning rate decays by it."""
        span = max(self.budget, self.steps_asked) - self._run_began
        return max(1 - (self.steps_taken - self._run_began) / span, 0) if span > 0 else 1.0

    @property
    def _budget_is_spent(self) -> bool:
        return 0 < self.budget <= self.steps_asked

    @property
    def _observation_shape(self) -> tuple[int, ...]:
        return tuple(self.envs.single_observation_space.shape or ())

    def _deployed(self) -> nn.Module:
        policy = self.policy() if self.device == "cpu" else deepcopy(self.policy()).cpu()
        return (policy if self.units.changes_nothing else nn.Sequential(policy, self.units)).eval()

    def _restore_all(self, stored: dict[str, Any]) -> None:
        if stored["format"] == 1:
            state, asked, taken = self.migrate(stored)
            progress = {"budget": asked, "asked": asked, "taken": taken}
        else:
            state, progress = stored["agent"], stored["progress"]
        self.restore(state)
        self.budget = self.budget or progress["budget"]
        self.steps_asked, self.steps_taken = progress["asked"], progress["taken"]
        # Where no generator was stored, a fresh one would play the run's first episodes again.
        fresh = np.random.default_rng([self.seed, self.steps_asked]).bit_generator.state
        self.rng.bit_generator.state = stored.get("rng", fresh)
        torch.manual_seed(int(self.rng.integers(2**31)))


class NetworkAgent(BaseAgent):
    """An agent that steps its environments and trains networks on the features of what it sees."""

    Settings: ClassVar[type[Settings]] = NetworkSettings

    def setup(self) -> None:
        space = self.envs.single_observation_space
        # `extractor` has no weights and runs as observations arrive. Each network starts with a `new_encoder()`.
        self.extractor, self.new_encoder = split_extractor(self.choose_extractor(), space)
        self.feature_shape = feature_shape(self.extractor, space.shape)
        self.experience = Experience(self.envs, self.extractor, self.settings.reward_scale, self.rng)

    def choose_extractor(self) -> Any:
        return self.settings.feature_extractor

    def learn(self, steps: int) -> Self:
        if self._budget_is_spent:  # a new run, before which the caller may have used the environment
            self.experience.restart()
        return super().learn(steps)

    def learning_rate(self) -> float:
        return float(self.settings.learning_rate * (self.share_left() if self.settings.decay_learning_rate else 1))

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

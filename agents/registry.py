"""The agent protocol, and the agents by name."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gymnasium.vector import VectorEnv

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.plugins import load_class

Envs = VectorEnv[Array, Array, Array]
VERBS = ("learn", "predict", "save", "load", "export")


class Agent(Protocol):
    """All that the commands ask of an agent. `BaseAgent` is one way to provide it."""

    def __init__(self, envs: Envs, steps: int, seed: int) -> None:
        """`envs` resets in the step that ends an episode. `steps` is the whole budget.

        Further arguments are its settings, and `device` when that is not the CPU.
        """

    def learn(self, steps: int) -> Any:
        """Take `steps` more environment steps. A dictionary that it returns, or else keeps as `metrics`, is logged."""

    def predict(self, observations: Array) -> Array:
        """A batch of actions, without exploration."""

    def save(self, path: Path) -> None:
        """Write, to one file, all that `load` needs to carry on."""

    def load(self, path: Path) -> None: ...

    def export(self, path: Path) -> None:
        """Write `predict` as ONNX, from `observation` to `action`."""


@dataclass(frozen=True)
class _Entry:
    reference: str
    settings: dict[str, Any] = field(default_factory=dict)


_NAF = "hpenv.agents.naf.agent:NAF"
AGENTS = {
    "naf": _Entry(_NAF),
    "naf-paper": _Entry(_NAF, {"preset": "paper"}),
    "naf-unbounded": _Entry(_NAF, {"bounded": False}),
    "naf-sl": _Entry(_NAF, {"freezing": False}),
    "naf-plain": _Entry(_NAF, {"freezing": False, "warm_start": False}),
    "ddpg": _Entry("hpenv.agents.sb3:DDPG"),
    "td3": _Entry("hpenv.agents.sb3:TD3"),
    "sac": _Entry("hpenv.agents.sb3:SAC"),
    "ppo": _Entry("hpenv.agents.sb3:PPO"),
    "hindsight": _Entry("hpenv.agents.hindsight.agent:Hindsight"),
    "ars": _Entry("hpenv.agents.ars:ARS"),
}


def load_reference(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def find_agent(name: str | type) -> tuple[Any, dict[str, Any]]:
    """The class, and the settings that the name implies."""
    if not isinstance(name, str):
        return name, {}
    if name in AGENTS:
        return load_reference(AGENTS[name].reference), AGENTS[name].settings
    if ":" not in name:
        raise InputError(f"no agent {name!r}; choose from {', '.join(AGENTS)}, module:Class or file.py:Class")
    found = load_class(name)
    if missing := [verb for verb in VERBS if not hasattr(found, verb)]:
        raise InputError(f"{name}: an agent needs {', '.join(missing)}")
    return found, {}

"""The learning agents. Each is imported on first use, so that listing them needs no torch."""

from typing import TYPE_CHECKING, Any

from hpenv.agents.registry import AGENTS, load_reference
from hpenv.agents.settings import read_settings

if TYPE_CHECKING:
    from hpenv.agents.ars import ARS
    from hpenv.agents.hindsight.agent import Hindsight
    from hpenv.agents.naf.agent import NAF
    from hpenv.agents.sb3 import DDPG, PPO, SAC, TD3

__all__ = ["ARS", "DDPG", "NAF", "PPO", "SAC", "TD3", "Hindsight", "read_settings"]


def __getattr__(name: str) -> Any:
    for entry in AGENTS.values():
        if entry.reference.endswith(f":{name}"):
            return load_reference(entry.reference)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

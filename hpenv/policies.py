"""Policies at run time: a fixed setting, or a policy.onnx."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import TrackerController
from hpenv.errors import InputError
from hpenv.files import digest, read_json
from hpenv.onnx_policy import OnnxPolicy
from hpenv.runtime import ZOO
from hpenv.trackers.base import State, Tracker

MOST_ACCURATE = "dcf++"
WITH_THE_PAPERS_ACTIONS = "dcf"  # the most accurate of those, which a policy that names no tracker expects
POLICIES = ZOO / "policies"


class Policy(Protocol):
    live: bool
    observation: str  # "maps" or "features"
    identity: str

    def __call__(self, observations: Array, memory: State) -> tuple[Array, State]:
        """Actions, and the memory to pass back next frame. It starts empty, and has one row a target."""


@dataclass
class FixedPolicy:
    action: Array
    live, observation = False, "maps"

    def __post_init__(self) -> None:
        self.identity = digest(self.action.tobytes())

    def __call__(self, observations: Array, memory: State) -> tuple[Array, State]:
        return self.action[None].repeat(len(observations), 0), memory


def default_tracker(policy: object = "best", env_tracker: str | None = None) -> str:
    """The tracker to use where none is named: the policy's own, else its environment's, else the most accurate one."""
    if isinstance(policy, str) and policy in ("best", "default"):
        return env_tracker or MOST_ACCURATE
    fallback = env_tracker or WITH_THE_PAPERS_ACTIONS
    if not isinstance(policy, str | Path) or policy in ("random", "oracle"):
        return fallback
    if owners := [path.parent.name for path in sorted(POLICIES.glob("*/*.onnx")) if path.stem == policy]:
        return next(name for name in (fallback, WITH_THE_PAPERS_ACTIONS, "siam", *owners) if name in owners)
    if not _policy_file(policy).is_file():
        return fallback  # loading it tells what is wrong
    own = OnnxPolicy(_policy_file(policy)).metadata.get("tracker", fallback)
    if own in (fallback, Path(fallback).name):
        return fallback
    if ":" in own:  # a file that someone shared must not choose which code runs
        raise InputError(f"{policy}: made for the plug-in {own}; name that tracker too")
    return own


def _policy_file(policy: str | Path) -> Path:
    return Path(policy) / "policy.onnx" if Path(policy).is_dir() else Path(policy)


def load_policy(policy: str | Path, name: str, tracker: Tracker) -> Policy:
    """`default`, `best`, the name of a shipped policy, or a file. `name` is the tracker's."""
    shipped = {path.stem: path for path in sorted(POLICIES.glob("*/*.onnx")) if path.parent.name == name}
    if policy == "best":
        policy = read_json(POLICIES / "best.json").get(name, "default")
        if policy != "default" and OnnxPolicy(shipped[str(policy)]).misfit(name, tracker):
            policy = "default"
    if policy == "default":
        return FixedPolicy(TrackerController(tracker, live=False).default_action)
    path = shipped.get(str(policy)) or Path(policy)
    if not path.exists() and not path.suffix:
        raise InputError(
            f"no policy {str(policy)!r} for {name}; "
            f"choose from {', '.join(['best', 'default', *shipped])} or a policy.onnx"
        )
    loaded = OnnxPolicy(_policy_file(path))
    if reason := loaded.misfit(name, tracker):
        raise InputError(f"{path}: {reason}")
    if "fixed_action" in loaded.metadata:
        return FixedPolicy(np.array(json.loads(loaded.metadata["fixed_action"]), np.float32))
    return loaded


def tuned_action(name: str, tracker: Tracker) -> Array:
    """The shipped best fixed setting, or the defaults where none fits."""
    try:
        policy = load_policy("tuned", name, tracker)
    except InputError:
        policy = load_policy("default", name, tracker)
    assert isinstance(policy, FixedPolicy)
    return policy.action

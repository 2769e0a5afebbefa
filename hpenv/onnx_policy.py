"""A policy.onnx: running one, and the metadata that says what it was made for."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import TrackerController, feature_names
from hpenv.envs.ids import ADVANTAGE_ID, LIVE_ID, PAPER_ID
from hpenv.errors import InputError
from hpenv.files import check_format, digest
from hpenv.runtime import open_session, read_model
from hpenv.trackers import weights_hash
from hpenv.trackers.base import MAP_SIDE, State, Tracker

if TYPE_CHECKING:
    from hpenv.envs.config import EnvConfig

# Version 2 adds `observation` and `features`. A policy on maps is still written as version 1, which any release runs.
FORMAT = 2
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}


def describe_ranges(tracker: Tracker) -> str:
    return json.dumps([[setting.name, float(setting.low), float(setting.high)] for setting in tracker.hyperparameters])


def policy_metadata(config: "EnvConfig") -> dict[str, str]:
    """What a policy that was made in this environment records about it."""
    tracker = config.controller.tracker
    metadata = {
        "format": "1",
        "env_id": LIVE_ID if config.live else PAPER_ID,
        "tracker": Path(config.tracker).name,
        "weights_hash": weights_hash(tracker),
        "hyperparameters": describe_ranges(tracker),
    }
    if config.observation == "features":
        metadata |= {"format": "2", "observation": "features", "features": json.dumps(feature_names(tracker))}
        metadata["env_id"] = ADVANTAGE_ID if config.live else PAPER_ID
    return metadata


def observation_kind(shape: tuple[int, ...]) -> tuple[bool, str]:
    """`live` and `observation` of the id whose observations have this shape, flattened or not."""
    planes, rest = divmod(math.prod(shape), MAP_SIDE**2)
    return (True, "features") if rest else (planes > 1, "maps")


class OnnxPolicy:
    """The input `observation`, or else the first, to the output `action`, or else the first.

    Each further input is memory: zero at first, then the output `next_<name>`. Without those names,
    the model's last outputs are taken, in order.
    """

    def __init__(self, path: Path) -> None:
        model = read_model(path)
        self.path, self.identity = path, digest(model)
        self.session = open_session(model, path)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        if "env_id" in self.metadata:
            check_format(path, self.metadata.get("format"), FORMAT)
        self._read_signature()
        self.live, self.observation = observation_kind(self.shape)
        self.knows_its_env = "env_id" in self.metadata
        if self.knows_its_env:
            self.live = self.metadata["env_id"] != PAPER_ID
            self.observation = self.metadata.get("observation", "maps")

    def _read_signature(self) -> None:
        inputs = sorted(self.session.get_inputs(), key=lambda given: given.name != "observation")
        outputs = sorted((made.name for made in self.session.get_outputs()), key=lambda name: name != "action")
        if not inputs or len(outputs) < len(inputs) or any(given.type not in _TYPES for given in inputs):
            raise InputError(f"{self.path}: not a policy, which maps an observation of floats to an action")
        given, *remembered = inputs
        self._input, self._type = given.name, _TYPES[given.type]
        has_batch_axis = len(given.shape) % 2 == 0 or not isinstance(given.shape[0], int)
        self.shape: tuple[int, ...] = tuple(given.shape[has_batch_axis:])
        if not all(isinstance(side, int) for side in self.shape):
            raise InputError(f"{self.path}: not a policy: its input has no fixed shape ({given.shape})")
        self._takes_batches = has_batch_axis and not isinstance(given.shape[0], int)
        self._feed_shape = (-1,) * has_batch_axis + self.shape
        self._first_memory = {
            part.name: np.zeros([side if isinstance(side, int) else 1 for side in part.shape], _TYPES[part.type])
            for part in remembered
        }
        # A model whose memory does not lead with the batch, as an LSTM's does not, is run a row at a time.
        self._takes_batches &= not any(isinstance(part.shape[0], int) for part in remembered)
        named = [f"next_{name}" for name in self._first_memory]
        self._outputs = [outputs[0], *(named if set(named) <= set(outputs) else outputs[-len(named) :])]

    def __call__(self, observations: Array, memory: State) -> tuple[Array, State]:
        count = len(observations)
        if self._takes_batches:
            memory = memory or {name: zeros.repeat(count, 0) for name, zeros in self._first_memory.items()}
            actions, *remembered = self._run(observations, memory)
        else:
            rows = [
                self._run(observation, {name: values[row] for name, values in memory.items()} or self._first_memory)
                for row, observation in enumerate(observations)
            ]
            actions, *remembered = map(np.stack, zip(*rows, strict=True))
        if any(map(math.isnan, actions.flat)):
            raise InputError(f"{self.path}: the policy gave NaN")
        return actions.reshape(count, -1), dict(zip(self._first_memory, remembered, strict=True))

    def _run(self, observations: Array, memory: State) -> list[Array]:
        given = observations.reshape(self._feed_shape).astype(self._type, copy=False)
        return list(self.session.run(self._outputs, {self._input: given, **memory}))

    def misfit(self, name: str, tracker: Tracker) -> str | None:
        """Why this policy must not steer `tracker`, if so. A plain model is judged by its shapes alone."""
        if self.knows_its_env:
            made_for = self.metadata.get("tracker", "")
            if made_for.rpartition(":")[2] != name.rpartition(":")[2]:
                return f"made for the tracker {made_for}, not {name}"
            if self.metadata.get("weights_hash") != weights_hash(tracker):
                return f"made for other weights of {name}"
            if self.metadata.get("hyperparameters") != describe_ranges(tracker):
                return f"made for other hyperparameters of {name}"
        if "fixed_action" in self.metadata:
            return None
        if "features" in self.metadata and json.loads(self.metadata["features"]) != list(feature_names(tracker)):
            return "made for other features than this version of hpenv computes"
        shape = TrackerController(tracker, self.live, self.observation).observation_shape
        if self.shape not in (shape, (math.prod(shape),)):
            return f"not a policy for hpenv: it takes inputs of shape {self.shape}, and the observation's is {shape}"
        actions = self(np.zeros((1, *shape), np.float32), {})[0].size if not self.knows_its_env else None
        if actions not in (None, len(tracker.hyperparameters)):
            return f"gives {actions} actions, but {name} has {len(tracker.hyperparameters)} hyperparameters"
        return None

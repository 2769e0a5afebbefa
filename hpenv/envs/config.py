"""The arguments of an environment, and what they build."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Box

from hpenv.arrays import Array
from hpenv.controller import Targets, TrackerController
from hpenv.data import Sequence, open_dataset
from hpenv.data.generated import generated_dataset
from hpenv.envs.clips import ClipSampler
from hpenv.errors import InputError
from hpenv.files import digest
from hpenv.policies import tuned_action
from hpenv.trackers import make_tracker, weights_hash

REWARDS = ("iou", "advantage")


@dataclass
class EnvConfig:
    """`SiamHPEnv` documents the fields."""

    data: str | os.PathLike[str] | list[Sequence] | None = None
    split: str = "train"
    generator: str = "simple"
    tracker: str = "siam"
    weights: str | Path | None = None
    clip_length: int = 20
    patience: int | None = 5
    reward: str | Callable[[dict[str, Any]], float] | None = None
    observation: str = "maps"
    augment: bool | Literal["real"] = False
    run_in: int = 0
    favour_hard: bool = False
    absences: float = 0.0
    time_price: float = 0.0
    downscale: bool = True
    threads: int = 1
    live: bool = False

    def __post_init__(self) -> None:
        counts = [("clip_length", self.clip_length, 2), ("run_in", self.run_in, 0), ("threads", self.threads, 1)]
        for name, value, least in [*counts, ("patience", 1 if self.patience is None else self.patience, 1)]:
            if not isinstance(value, int | np.integer) or value < least:
                raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
        if not callable(self.reward) and self.reward not in (None, *REWARDS):
            raise InputError(f"no reward {self.reward!r}; choose from {', '.join(REWARDS)}, or give a function")
        if isinstance(self.augment, str) and self.augment != "real":
            raise InputError(f"augment must be True, False or 'real', not {self.augment!r}")
        for name, most in ("absences", 1), ("time_price", np.inf):
            if not (
                isinstance(share := getattr(self, name), int | float) and 0 <= share <= most and np.isfinite(share)
            ):
                raise InputError(f"{name} must be a number from 0 to {most}, not {share!r}")
        if self.data is None:
            sequences = generated_dataset(self.split, self.generator)
        else:
            sequences = self.data if isinstance(self.data, list) else open_dataset(self.data)
        self.controller = TrackerController(
            make_tracker(self.tracker, self.weights, self.threads), self.live, self.observation
        )
        if self.time_price and not getattr(self.controller.tracker, "counts_cost", False):
            raise InputError(f"time_price needs a tracker that counts its cost, and {self.tracker} does not")
        pixels = getattr(self.controller.tracker, "template_pixels", None) if self.downscale else None
        self.sampler = ClipSampler(sequences, self.clip_length + self.run_in, pixels)

    def observe(self, targets: Targets) -> Array:
        """Rounding can take a map just past its bounds, which the space would refuse."""
        return self.controller.observation(targets).clip(-1, 1)

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the one that it continues."""
        options = ("tracker", "clip_length", "patience", "augment", "run_in", "favour_hard")
        data = digest(
            [os.path.abspath(one.annotation_path) if self.data else one.name for one in self.sampler.sequences]
        )
        return {name: getattr(self, name) for name in options} | {
            "weights": weights_hash(self.controller.tracker),
            "dataset": data,
        }


class HasConfig:
    """What the single and the batched environment both tell about their configuration."""

    config: EnvConfig

    @property
    def default_action(self) -> Array:
        """The tracker's own defaults as an action. It is not zero."""
        return self.config.controller.default_action.copy()

    @property
    def tuned_action(self) -> Array:
        """The best fixed setting that we ship for this tracker and its weights, else the defaults."""
        return tuned_action(self.config.tracker, self.config.controller.tracker)

    @property
    def sequences(self) -> list[str]:
        return [sequence.name for sequence in self.config.sampler.sequences]

    def _spaces(self) -> tuple[Box, Box]:
        controller = self.config.controller
        return Box(-1, 1, controller.observation_shape, np.float32), Box(-1, 1, (len(controller.names),), np.float32)

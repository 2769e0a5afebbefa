"""Fixed clips on which a policy is measured against the tracker's defaults while it learns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.baselines.oracle import Oracle
from hpenv.baselines.tuning import numbered_clip
from hpenv.envs.episodes import Episodes, advance
from hpenv.experiments.training.identity import data_digest
from hpenv.experiments.training.problem import env_config
from hpenv.trackers.base import State
from hpenv.trackers.common.geometry import iou

GROUP = 8  # clips that are played at once
LONGEST_CLIP = 100
MOST_CLIPS = 64
STEPS_A_FRAME = 40  # of training, for each frame of one pass: the twelve passes then cost about a tenth of the run
_PLAIN = {"reward": "iou", "patience": None, "augment": False, "run_in": 0, "favour_hard": False, "absences": 0}

Policy = Callable[[Array, State], tuple[Array, State]]


def affordable_clips(steps: int) -> tuple[int, int]:
    """The number of clips, and their length, that suit a run of `steps`."""
    frames = max(steps // STEPS_A_FRAME, 5)
    length = min(max(frames // (2 * GROUP), 30), LONGEST_CLIP, frames)
    return min(frames // length, MOST_CLIPS), length


class Validation:
    """The clips come from `data`, else from the environment's own: generated video's val split, or its real video."""

    def __init__(self, env_id: str, arguments: dict[str, Any], data: Any, clips: int, length: int) -> None:
        source = {"data": data or arguments.get("data"), "split": "val", "clip_length": length}
        self.config, self.clips = env_config(env_id, arguments | _PLAIN | source), clips

    def identity(self) -> str:
        return data_digest(self.config.sampler.sequences)

    def mean_iou(self, policy: Policy) -> float:
        """Over the frames, after each clip's first, that show the target."""
        return _mean([overlaps for group in self._groups for overlaps in self._play(group, policy)])

    def gain(self, policy: Policy) -> float:
        return self.mean_iou(policy) - self.default_iou

    @cached_property
    def default_iou(self) -> float:
        return self.mean_iou(fixed(self.config.controller.default_action))

    def oracle_gain(self) -> float:
        overlaps = []
        for group in self._groups:
            for clip, last in zip(group.clips, group.last, strict=True):
                oracle = Oracle(self.config.controller.tracker, clip.boxes)
                oracle.init(clip.frame(0), clip.first_box)
                boxes = np.array([oracle.update(clip.frame(time)) for time in range(1, last + 1)])
                overlaps.append(iou(boxes, clip.boxes[1 : last + 1]))
        return _mean(overlaps) - self.default_iou

    @cached_property
    def _groups(self) -> list[Episodes]:
        groups = []
        for first in range(0, self.clips, GROUP):
            starts = [numbered_clip(self.config, 0, number) for number in range(first, min(first + GROUP, self.clips))]
            group = starts[0][[0] * len(starts)]
            for row, start in enumerate(starts):
                group = group.with_rows(np.array([row]), start)
            groups.append(group)
        return groups

    def _play(self, episodes: Episodes, policy: Policy) -> list[Array]:
        controller, overlaps, memory = self.config.controller, [], State()
        while (episodes.time < episodes.last).any():
            actions, memory = policy(self.config.observe(episodes.targets), memory)
            values = controller.values(controller.checked(actions, len(episodes.clips)))
            episodes = advance(self.config, episodes, values)
            overlaps.append(iou(episodes.targets.state["box"], episodes.truth())[episodes.time <= episodes.last])
        return overlaps


def fixed(action: Array) -> Policy:
    return lambda observations, memory: (np.tile(action, (len(observations), 1)), memory)


def _mean(overlaps: list[Array]) -> float:
    joined = np.concatenate(overlaps)
    return float(np.nanmean(joined)) if np.isfinite(joined).any() else 0.0

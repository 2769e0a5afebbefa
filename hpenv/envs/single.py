"""The environment behind every id."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium

from hpenv.arrays import Array
from hpenv.envs.config import EnvConfig, HasConfig
from hpenv.envs.episodes import Episodes, begin, describe, one_row, play
from hpenv.envs.rendering import METADATA, checked_mode, render


@dataclass(frozen=True)
class Snapshot:
    episode: Episodes | None
    over: bool
    rng: Any


class SiamHPEnv(HasConfig, gymnasium.Env[Array, Array]):
    """Choose a tracker's hyperparameters on every frame of a clip (Dong and others, CVPR 2018).

    The ids differ only in their arguments. `SiamHP-v0` is the paper's problem. `SiamHP-Live-v0` decides after the
    tracker has looked at the frame. `SiamHP-Advantage-v0` does too, and is the one on which stock algorithms learn.

    Observation
        `SiamHP-v0`: the last frame's middle-scale heat-map, (1, 33, 33). The first previews the
        second frame with the defaults. `SiamHP-Live-v0`: (4, 33, 33). Planes 0 to 2 are this
        frame's maps, from the smallest scale. In plane 3, row k describes the move made k + 1
        frames ago: x and y in target sizes, the change in log width and log height, and confidence.
        `SiamHP-Advantage-v0`: (18,), named by `hpenv.envs.features.FEATURE_NAMES`.
    Action
        (5,) within -1 and 1, mapped linearly to scale step, scale penalty, scale rate, window
        weight and template rate. Values out of range are clipped; NaN or another shape is an error.
    Reward
        "iou": the IoU with the true box; 0 where the target is absent.
        "advantage": shaped so that an episode's return is its summed IoU, less that of the tracker's defaults.
    End
        Truncated at the clip's end. Unless the reward is "advantage", also terminated, with reward -3, after five
        frames in a row below IoU 0.5.
    Info
        `iou`, the hyperparameters by name in the tracker's units, `box`, `visible`, `sequence` and `frame`.
        The advantage reward adds `default_iou`.

    Args:
        data: A dataset's folder, one sequence's folder or a video file. None plays generated video.
        generator: Which generated video: "simple" or "lifelike".
        split: Which part of it: "train", "val" or "test".
        tracker: A built-in tracker's name, "module:Class" or "file.py:Class".
        weights: The tracker's weights.
        clip_length: Frames in an episode, the first included.
        patience: Frames below IoU 0.5 that end an episode. None never ends one early.
        reward: "iou", "advantage", or a function of the step's info with `truth` and `failed` added.
        observation: "maps" or "features".
        augment: Change each clip's speed, direction, resolution, colour and more. "real" spares generated video.
        run_in: First track up to this many frames at the defaults, so that episodes start after drift.
        favour_hard: Often stay with a sequence after an episode that ended off the target.
        absences: The share of clips in which the target leaves, and returns anywhere in the frame.
        time_price: What the reward loses for each millisecond of a tracker that counts its `cost`.
        downscale: Cache frames at reduced size where the target is large.
        threads: Threads for the network.
        render_mode: "rgb_array" draws the boxes and the heat-map.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **config: Any) -> None:
        self.config = EnvConfig(**config)
        self.observation_space, self.action_space = self._spaces()
        self.render_mode = checked_mode(render_mode)
        self._episode: Episodes | None = None
        self._over = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """`options` may hold `sequence`, a name, and `start`, a frame counted from 0."""
        super().reset(seed=seed)
        self._episode = episode = begin(self.config, self.np_random, options, self._episode if seed is None else None)
        self._over = False
        return self.config.observe(episode.targets)[0], one_row(describe(self.config, episode), 0)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        actions = self.config.controller.checked(action)[None]
        if self._episode is None or self._over:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        self._episode, rewards, terminated, truncated, info = play(self.config, self._episode, actions)
        self._over = bool(terminated[0] or truncated[0])
        observation = self.config.observe(self._episode.targets)[0]
        return observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), one_row(info, 0)

    def render(self) -> Any:
        return render(self._episode)[0] if self.render_mode and self._episode else None

    def get_state(self) -> Snapshot:
        """The whole state, random generator included. It can be restored any number of times."""
        return Snapshot(self._episode, self._over, deepcopy(self.np_random))

    def set_state(self, state: Snapshot) -> None:
        self._episode, self._over, self.np_random = state.episode, state.over, deepcopy(state.rng)

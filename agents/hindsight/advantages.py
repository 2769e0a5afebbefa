"""Measuring what each departure from the anchor action would earn, by trying them all from one state."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import Targets
from hpenv.envs.config import EnvConfig
from hpenv.envs.episodes import Episodes, play, settle
from hpenv.trackers.common.geometry import iou

FORK_BELOW = 0.7  # boxes that overlap less have chosen different objects


@dataclass
class AdvantageMeter:
    """Rewards are the environment's own. Its twin would cancel between departures, so episodes come without one.

    `actions` holds the anchor, then the departures: each hyperparameter at its lowest, then each at its highest.
    """

    config: EnvConfig
    actions: Array
    policy: Callable[[Array], Array]
    horizon: int
    persistence: float
    frames_replayed: int = 0

    def __post_init__(self) -> None:
        self.values = self.config.controller.values(self.actions)
        self.delayed = np.tile(self.config.controller.delayed, 2)  # for each departure
        if self.config.reward == "advantage":
            self.persistence = 1  # that reward pays for what lasts already
            if getattr(self.config.controller.tracker, "blends_template", False):
                self.delayed &= np.tile(np.array(self.config.controller.names) != "template_rate", 2)

    def immediate(self, episode: Episodes) -> Array:
        """The advantage of each departure that moves this frame's box. NaN for the others."""
        boxes, rewards = self._outcomes(episode)
        earned = self.persistence * rewards
        if len(forks := np.flatnonzero(iou(boxes, boxes[0]) < FORK_BELOW)):
            # One replay answers for the forks that went the same way.
            leaders = forks[(iou(boxes[forks, None], boxes[forks]) >= FORK_BELOW).argmax(1)]
            played = np.unique([0, *leaders])
            copies, rewards, terminated, _, _ = play(self.config, episode[[0] * len(played)], self.actions[played])
            self.frames_replayed += len(played)
            returns = rewards + self._replay(copies, self.horizon - 1, running=~terminated)
            earned[forks] = earned[0] + (returns - returns[0])[np.searchsorted(played, leaders)]
        return np.where(self.delayed, np.nan, earned[1:] - earned[0])

    def later(self, episode: Episodes) -> Array:
        """The advantage, for each frame that it is held, of each departure that moves only later boxes."""
        advantages, tried = np.full(len(self.delayed), np.nan), np.flatnonzero(self.delayed)
        if len(tried) and episode.last[0] - episode.time[0] >= self.horizon:
            actions = self.actions[[0, *(tried + 1)]]
            held = np.where(self.delayed[: actions.shape[1]], actions, np.nan)
            returns = self._replay(episode[[0] * len(held)], self.horizon, np.ones(len(held), bool), held)
            advantages[tried] = (returns[1:] - returns[0]) / self.horizon
        return advantages

    def _outcomes(self, episode: Episodes) -> tuple[Array, Array]:
        """The box that each action would give on the next frame, and what that frame would pay."""
        controller = self.config.controller
        if self.config.time_price:  # only a whole step tells its cost
            copies, rewards, *_ = play(self.config, episode[[0] * len(self.actions)], self.actions)
            return copies.targets.state["box"], rewards
        frame = np.empty(0) if controller.live else episode.frames(1)[0]
        boxes = controller.outcomes(episode.targets, frame, self.values)
        boxes_only = replace(episode, targets=Targets({}, {}, {}))[[0] * len(boxes)]
        moved = replace(
            boxes_only, targets=Targets({"box": boxes}, {}, {}), time=boxes_only.time + 1, values=self.values
        )
        return boxes, settle(self.config, moved)[1]

    def _replay(self, copies: Episodes, frames: int, running: Array, held: Array | None = None) -> Array:
        """Each copy's summed reward under the policy, but with the entries of `held` that are not NaN."""
        returns = np.zeros(len(running))
        for _ in range(min(frames, int(copies.last[0] - copies.time[0]))):
            actions = self.policy(self.config.observe(copies.targets))
            actions = actions if held is None else np.where(np.isnan(held), actions, held)
            copies, rewards, terminated, _, _ = play(self.config, copies, actions)
            returns += rewards * running
            running = running & ~terminated
            self.frames_replayed += len(running)
        return returns

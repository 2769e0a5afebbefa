"""`hindsight`: measure each action's advantage by replay, then depart from the tuned setting only on good evidence."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from hpenv.agents.hindsight.advantages import AdvantageMeter
from hpenv.agents.hindsight.ensemble import AdvantageEnsemble, departures
from hpenv.agents.replaying import ReplayingAgent
from hpenv.agents.settings import FOLDER, Settings, number
from hpenv.envs.episodes import play

ROUNDS = 5  # of fitting; later rounds meet the states that the learned policy leads to


@dataclass(frozen=True)
class HindsightSettings(Settings):
    """
    Args:
        horizon: Frames of a replay.
        persistence: Frames for which a small change of the box lasts. The advantage reward needs none.
        probe_rate: The share of frames from which the scale step and the template rate are judged.
        margin: The reward that a departure must gain.
        weight_decay: AdamW's decoupled weight decay.
        fit_steps: Gradient steps in each round of fitting.
    """

    horizon: int = number(12, least=1)
    persistence: float = number(4.0)
    probe_rate: float = number(0.01, most=1)
    margin: float = number(0.001)
    weight_decay: float = number(0.1)
    fit_steps: int = number(3000, least=1)


class Hindsight(ReplayingAgent):
    """`BaseAgent` documents the arguments, and `HindsightSettings` the settings."""

    Settings = HindsightSettings
    settings_file = FOLDER / "hindsight.toml"

    def setup(self) -> None:
        (extractor, features, anchor), settings = self.starting_point(), self.settings
        self.ensemble = AdvantageEnsemble(extractor, features, anchor, settings.margin)
        actions = torch.cat([anchor[None], departures(anchor)]).numpy()
        self.meter = AdvantageMeter(self.config, actions, self.predict, settings.horizon, settings.persistence)
        self.evidence: dict[str, list[torch.Tensor]] = {"features": [], "advantages": [], "videos": []}
        self.rounds = 0

    def take_steps(self, until: int) -> dict[str, float]:
        overlaps: list[float] = []
        metrics: dict[str, float] = {}
        while True:
            round_ends = -(-(self.rounds + 1) * self.budget // ROUNDS)
            while self.steps_taken < min(until, round_ends):
                overlaps += self._study_one_clip()
            if round_ends > until:
                return metrics | ({"iou": float(np.mean(overlaps))} if overlaps else {})
            metrics["loss"] = self._fit()
            self.rounds += 1

    def _fit(self) -> float:
        features, advantages, videos = (torch.cat(parts).to(self.device) for parts in self.evidence.values())
        fit_steps = min(self.settings.fit_steps, self.steps_taken // 8 + 1)
        loss = self.ensemble.to(self.device).fit(
            features, advantages, videos, fit_steps, self.settings.weight_decay, self.rng
        )
        self.ensemble = self.ensemble.cpu()  # it plays one frame at a time
        return loss

    def _study_one_clip(self) -> list[float]:
        episode, over = self.new_episode(), False
        observations, advantages, overlaps = [], [], []
        self.meter.frames_replayed = 0
        while not over:
            observations.append(self.config.observe(episode.targets))
            advantages.append(self.meter.immediate(episode))
            if self.rng.random() < self.settings.probe_rate:
                # Each is NaN where the other is not.
                advantages[-1] = np.fmax(advantages[-1], self.meter.later(episode))
            episode, _, terminated, truncated, info = play(self.config, episode, self.predict(observations[-1]))
            overlaps.append(info["iou"][0])
            over = terminated[0] or truncated[0]
        self.steps_taken += len(overlaps) + self.meter.frames_replayed
        video = zlib.crc32(episode.clips[0].sequence.video.encode())
        self.evidence["features"].append(self.ensemble.extractor(torch.from_numpy(np.concatenate(observations))))
        self.evidence["advantages"].append(torch.from_numpy(np.array(advantages, np.float32)))
        self.evidence["videos"].append(torch.full((len(overlaps),), video))
        return overlaps

    def policy(self) -> nn.Module:
        return self.ensemble

    def state(self) -> dict[str, Any]:
        return {
            "ensemble": self.ensemble.state_dict(),
            "evidence": {name: [torch.cat(parts)] if parts else [] for name, parts in self.evidence.items()},
            "rounds": self.rounds,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.ensemble.load_state_dict(state["ensemble"])
        self.evidence, self.rounds = state["evidence"], state["rounds"]

    def migrate(self, old: dict[str, Any]) -> tuple[dict[str, Any], int, int]:
        taken, asked, rounds = old["progress"]
        return {"ensemble": old["judge"], "evidence": old["evidence"], "rounds": rounds}, asked, taken

"""The outer loop of meta-training."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from hpenv.experiments.training.metatrain.clips import Episode, Episodes
from hpenv.experiments.training.metatrain.objective import meta_losses
from hpenv.trackers.roam.learner import Learner, make_learners

FILTER_SCALING = {"response": 1.6, "regression": 1.3}  # the most, in log space
SCALED_SHARE = 0.25  # of the clips
ADAM_RATES = {"reduction": 2e-3, "filter": 3e-5, "lstm": 4e-3, "head": 4e-3, "first_rates": 1e-2, "rate_bias": 1e-2}
WARM_UP_STEPS = 20
SURVEYED_CLIPS = 8
UNUSUAL_NORM = 2.0  # times the usual: larger gradients are cut down to it


class MetaTrainer(nn.Module):
    """A step is one clip. It depends on the seed and its number alone, so a resumed run is the same run."""

    usual_norms: Tensor

    def __init__(self, episodes: Episodes, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.episodes, self.seed = episodes, seed
        self.learners = make_learners(episodes.backbone.sizes)
        self.register_buffer("usual_norms", torch.full((len(self.learners),), 10.0))
        self.to(episodes.backbone.device)
        groups: dict[str, list[Tensor]] = {kind: [] for kind in ADAM_RATES}
        for name, parameter in self.learners.named_parameters():
            groups[name.split(".")[1]].append(parameter)
        self.adam = torch.optim.Adam([{"params": group} for group in groups.values()], betas=(0.9, 0.99))

    def run(self, done: int, steps: int) -> Iterator[dict[str, float]]:
        if not done:
            self.survey()
        return (self.step(step, steps) for step in range(done + 1, steps + 1))

    @torch.no_grad()
    def survey(self) -> None:
        """Start from what suits the backbone: its features whitened, and the best common first rate."""
        episodes = [self.episodes.draw(np.random.default_rng([self.seed, 0, n])) for n in range(SURVEYED_CLIPS)]
        features = torch.cat([block.features[0].flatten(1) for one in episodes for block in one.blocks], 1)
        variances, axes = torch.linalg.eigh(features @ features.T)
        for learner in self.learners.values():
            assert isinstance(learner, Learner)
            kept = slice(-len(learner.reduction), None)
            learner.reduction.copy_((axes[:, kept] * (variances[kept].median() / variances[kept]).sqrt()).T)
            pairs = [(learner.branch.loss(*one.first), learner.branch.loss(*one.blocks[0])) for one in episodes]
            candidates, losses = torch.arange(-14, -2, 0.5), []
            for candidate in candidates:
                learner.first_rates.common.fill_(candidate)
                losses.append(sum(future(learner.begin(first).weights).item() for first, future in pairs))
            learner.first_rates.common.fill_(candidates[np.nanargmin(losses)])
            learner.rate_bias.common.copy_(learner.first_rates.common - 1)

    def step(self, step: int, steps: int) -> dict[str, float]:
        """Learn from clip number `step`, from 1. Returns each branch's meta losses."""
        rng = np.random.default_rng([self.seed, step])
        episode, told = self.episodes.draw(rng), dict[str, float]()
        self.zero_grad()
        for (name, learner), usual in zip(self.learners.items(), self.usual_norms, strict=True):
            assert isinstance(learner, Learner)
            losses = meta_losses(learner, episode, _scaling(learner, FILTER_SCALING[name], episode, rng))
            # The logarithm keeps a clip that cannot be tracked, or a step that overshot, from drowning the rest.
            (losses + 1).log().mean().backward()
            norm = nn.utils.clip_grad_norm_(learner.parameters(), UNUSUAL_NORM * usual.item())
            if not norm.isfinite():
                learner.zero_grad()
                continue
            usual.lerp_(norm.clamp(max=UNUSUAL_NORM * usual), 0.05)
            told |= {f"{name}/first": losses[0].item(), f"{name}/updated": losses[1:].mean().item()}
        for group, rate in zip(self.adam.param_groups, ADAM_RATES.values(), strict=True):
            group["lr"] = rate * min(step / WARM_UP_STEPS, 1 - (step - 1) / steps)
        self.adam.step()
        return told


def _scaling(learner: Learner, most: float, episode: Episode, rng: np.random.Generator) -> Tensor:
    """A random factor for each weight of the filter, and 1 for the 1x1 convolution's."""
    unscaled, taps = learner.branch.counts
    logs = np.pad(rng.uniform(-most, most, taps) * (rng.random() < SCALED_SHARE), (unscaled, 0))
    return torch.from_numpy(np.exp(logs)).to(episode.first.features)

"""The meta loss: how well a branch does on the frames that follow each of its updates."""

import torch
from torch import Tensor

from hpenv.experiments.training.metatrain.clips import Episode
from hpenv.trackers.roam.learner import Learner
from hpenv.trackers.roam.model import Loss


def meta_losses(learner: Learner, episode: Episode, scaling: Tensor) -> Tensor:
    """The loss after the first frame's step, then after each update.

    After the first frame the optimizer sees the weights divided by `scaling`. That leaves the model as
    it is but changes every gradient's size, so that the optimizer cannot learn one size by heart.
    """
    branch = learner.branch

    def scaled(loss: Loss) -> Loss:
        return lambda weights: loss(weights * scaling)

    progress = learner.begin(branch.loss(*episode.first))
    losses = [branch.loss(*episode.blocks[0])(progress.weights)]
    progress = progress._replace(weights=progress.weights / scaling, log_rates=progress.log_rates - 2 * scaling.log())
    for past, future in zip(episode.believed, episode.blocks[1:], strict=False):
        progress = learner.update(progress, scaled(branch.loss(*past)))
        losses.append(scaled(branch.loss(*future))(progress.weights))
    return torch.stack(losses)

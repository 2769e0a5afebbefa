"""The meta loss: how well a branch does on the frames that follow each of its updates."""

import torch
from torch import Tensor

from hpenv.experiments.training.metatrain.clips import Episode
from hpenv.trackers.roam.learner import Learner
from hpenv.trackers.roam.model import Branch, Loss, Response
from hpenv.trackers.roam.samples import HORIZON, Samples

ZOOMS = 1 / 1.07, 1.0, 1.07
PLACE_TEMPERATURE, ZOOM_TEMPERATURE = 0.12, 0.02  # shares of the peak's height
FIT_WEIGHT = 0.1  # of the branch's own loss, which keeps the peak's height near 1


def expected_overlaps(response: Response, samples: Samples, weights: Tensor) -> Tensor:
    """Each sample's mean IoU, if a tracker drew the zoom and then the place from softmaxes of the response."""
    features, boxes, extent = samples
    zooms = extent.new_tensor(ZOOMS)
    maps = response.correlator(features, extent, zooms)(weights)
    peaks = maps.amax((2, 3))
    height = peaks.mean(1, keepdim=True).clamp(min=0.2)
    logits = maps.flatten(2) / (PLACE_TEMPERATURE * height[..., None])
    chances = (peaks / (ZOOM_TEMPERATURE * height)).softmax(1)[..., None] * logits.softmax(2)

    size = (zooms[:, None] * extent)[..., None]  # each of these is (samples, zooms, axes, positions)
    true_centre, true_size = boxes[:, None, :, None].chunk(2, 2)
    reach = (size + true_size) / 2 - (response.positions - true_centre).abs()
    across, down = reach.minimum(size.minimum(true_size)).relu().unbind(2)
    shared = (down[..., None] * across[..., None, :]).flatten(2)
    return (chances * shared / (size.prod(1) + true_size.prod(2) - shared)).sum((1, 2))


def future_loss(branch: Branch, samples: Samples, weights: Tensor) -> Tensor:
    """Logarithms keep a clip that cannot be tracked, or a step that overshot, from drowning the rest."""
    fit = (branch.loss(*samples)(weights) + 1).log()
    if not isinstance(branch, Response):
        return fit
    return FIT_WEIGHT * fit - (expected_overlaps(branch, samples, weights) + 0.1).log().mean()


def meta_losses(learner: Learner, episode: Episode, scaling: Tensor) -> Tensor:
    """The loss after the first frame's step, then after each update.

    After the first frame the optimizer sees the weights divided by `scaling`. That leaves the model as
    it is but changes every gradient's size, so that the optimizer cannot learn one size by heart.
    """
    branch = learner.branch

    def scaled(loss: Loss) -> Loss:
        return lambda weights: loss(weights * scaling)

    progress = learner.begin(branch.loss(*episode.first))
    losses = [future_loss(branch, episode.blocks[0], progress.weights)]
    progress = progress._replace(weights=progress.weights / scaling)
    for number, (past, strength) in enumerate(zip(episode.believed, episode.strengths, strict=True)):
        if number % HORIZON == 0:
            progress = learner.afresh(progress.weights)
            progress = progress._replace(log_rates=progress.log_rates - 2 * scaling.log())
        if strength:
            progress = learner.update(progress, scaled(branch.loss(*past)), strength)
        losses.append(future_loss(branch, episode.blocks[number + 1], progress.weights * scaling))
    return torch.stack(losses)

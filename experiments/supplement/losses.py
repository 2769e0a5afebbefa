"""Optimizers compared on the same crops with the true boxes, apart from any tracking."""

import numpy as np
import torch

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.trackers import make_tracker
from hpenv.trackers.roam.model import Loss
from hpenv.trackers.roam.samples import SAMPLES, first_samples, take_samples
from hpenv.trackers.roam.tracker import Roam

UPDATES = 60
KINDS = ("update_loss", "meta_loss")


@torch.no_grad()
def losses_over_time(names: list[str], weights: str | None, sequence: Sequence) -> Array:
    """(trackers, KINDS, UPDATES): after each update, the response's loss on its five frames and on the next five.

    Each crop is centred on the last frame's true box. NaN once the sequence has ended.
    """
    trackers: list[Roam] = [make_tracker(name, weights) for name in names]  # type: ignore[misc]
    backbone, learner = trackers[0].backbone, trackers[0].learners["response"]
    shown = (frame for frame, present in zip(sequence.frames(), sequence.present, strict=False) if present)
    boxes, losses = sequence.boxes[sequence.present], np.full((len(names), len(KINDS), UPDATES), np.nan)
    progress = [learner.begin(learner.branch.loss(*first_samples(backbone, next(shown), boxes[0])))] * len(names)
    past: Loss | None = None
    for block in range(min((len(boxes) - 1) // SAMPLES, UPDATES + 1)):
        rows = block * SAMPLES + np.arange(SAMPLES)
        samples = take_samples(backbone, [next(shown) for _ in rows], boxes[rows], boxes[rows + 1], np.ones(2))
        future = learner.branch.loss(*samples)
        if past:
            progress = [one.update(learner, at, past, 1.0, block) for one, at in zip(trackers, progress, strict=True)]
            losses[..., block - 1] = [[past(at.weights).item(), future(at.weights).item()] for at in progress]
        past = future
    return losses

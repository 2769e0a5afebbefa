"""`reward="advantage"`: the gain over a twin, which is the same tracker playing the same clip at its defaults.

    reward = IoU - the twin's IoU + the change in credit

A better size or a cleaner template hardly shows in one frame's IoU, but it lasts. The credit pays for it at once: it
is the IoU that they should gain on the twin's over the coming frames. It is zero at both ends of an episode, so this is
potential-based shaping (Ng and others, 1999), and an episode's return is exactly its summed gain in IoU. No policy
can earn more without tracking better.
"""

import numpy as np

from hpenv.arrays import Array

CREDIT_FRAMES = 50  # for which a lead is expected to last
TEMPLATE_WEIGHT = 0.2  # beside the size
AGEING = 0.004  # the share of a template's quality that it loses in a frame
FORESIGHT = 12  # frames that the true size is averaged over, since annotations jitter


def coming_size(truth: Array, time: int) -> list[float]:
    """The mean true width and height from `time` on. Zero where the target stays away."""
    sizes = [size for size in truth[time : time + FORESIGHT, 2:].tolist() if size[0] > 0]
    return [sum(sides) / len(sizes) for sides in zip(*sizes, strict=True)] or [0.0, 0.0]


def updated_quality(quality: Array, overlap: Array, template_rate: Array) -> Array:
    """A template is as good as the boxes that it has learned from, less what it has aged since."""
    return (1 - template_rate) * (1 - AGEING) * quality + template_rate * overlap


def outlook(boxes: Array, quality: Array, true_sizes: Array, frames: Array) -> Array:
    """What a tracker's state is worth over the coming `frames`. The credit is the agent's outlook less the twin's."""
    shared = np.minimum(boxes[:, 2:], true_sizes).prod(1)
    centred_iou = shared / (boxes[:, 2:].prod(1) + true_sizes.prod(1) - shared)
    return frames * (centred_iou + TEMPLATE_WEIGHT * quality)

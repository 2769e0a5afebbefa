"""Meta-training's examples: a first frame, then blocks of five, cropped and labelled as a tracker would."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.envs.augment import AugmentedClip
from hpenv.envs.clips import Clip, ClipSampler, PlainClip
from hpenv.experiments.training.pretrain.views import ViewMaker
from hpenv.trackers.common.geometry import centres, to_boxes
from hpenv.trackers.roam.backbones import Backbone
from hpenv.trackers.roam.model import decode
from hpenv.trackers.roam.samples import HORIZON, SAMPLES, Samples, first_samples, take_samples

BLOCKS = HORIZON + 1
FRAMES = 1 + BLOCKS * SAMPLES
PLAYBACK_STEPS = (1, 2, 2, 3, 4, 6, 8)  # an update sees every second frame; faster play stands for longer video
# Standard deviations of x and y in target sizes, zoom and stretch:
SEARCH_ERROR = np.array([0.2, 0.2, 0.07, 0.04])
DRIFT_A_BLOCK = np.array([0.02, 0.02, 0.025, 0.015])
PHOTO_SHARE = 0.45  # of the clips, when there are photographs


@dataclass
class Episode:
    first: Samples
    blocks: list[Samples]  # with the true boxes, for the meta loss
    believed: list[Samples]  # the same crops, with boxes that drift as a tracker's do, for the updates


class Episodes:
    def __init__(self, sequences: list[Sequence], backbone: Backbone, photos: list[Array]) -> None:
        self.backbone, self.photos = backbone, photos
        self.sampler = ClipSampler(sequences, FRAMES, backbone.sizes.template_pixels)
        self._targets = Counter(sequence.video for sequence in sequences)

    def draw(self, rng: np.random.Generator) -> Episode:
        posed = self.photos and rng.random() < PHOTO_SHARE
        frames, boxes, looked = self._posed(rng) if posed else self._filmed(rng)
        first = first_samples(self.backbone, frames[0], boxes[0])
        frames, boxes, looked = frames[1:], boxes[1:], looked[1:]
        blocks = [
            take_samples(self.backbone, frames[part], looked[part], boxes[part], np.ones(2))
            for part in (slice(start, start + SAMPLES) for start in range(0, len(boxes), SAMPLES))
        ]
        drifts = torch.from_numpy(_as_codes(rng.normal(0, DRIFT_A_BLOCK, (BLOCKS, 4)).cumsum(0))).to(first.boxes)
        believed = [block._replace(boxes=decode(d, block.boxes)) for block, d in zip(blocks, drifts, strict=True)]
        return Episode(first, blocks, believed)

    def _filmed(self, rng: np.random.Generator) -> tuple[list[Array], Array, Array]:
        """Frames, their true boxes, and the boxes that the search is centred on."""
        plain = self._clip(rng)
        clip: Clip = AugmentedClip(plain, rng) if rng.random() < 0.5 else plain
        frames, boxes = _refilmed([clip.frame(index) for index in range(FRAMES)], clip.boxes, rng)
        return frames, boxes, _moved(boxes, rng.normal(0, SEARCH_ERROR, (len(boxes), 4)))

    def _posed(self, rng: np.random.Generator) -> tuple[list[Array], Array, Array]:
        """Pretraining's views of a part of a photograph: no motion, but any number of objects."""
        views, placed = ViewMaker([], self.photos, rng).group(FRAMES)
        middle = np.full((FRAMES, 2), views.shape[1] / 2)
        looked = _moved(to_boxes(middle, placed[:, 2:]), rng.normal(0, SEARCH_ERROR * [0, 0, 1, 1], (FRAMES, 4)))
        return list(np.ascontiguousarray(views)), to_boxes(middle + placed[:, :2], placed[:, 2:]), looked

    def _clip(self, rng: np.random.Generator) -> PlainClip:
        """A video counts once, however many targets it has. A short one plays to and fro."""
        while True:
            clip = self.sampler.draw(rng, step=int(rng.choice(PLAYBACK_STEPS) * rng.choice([-1, 1])))
            if rng.random() * self._targets[clip.sequence.video] < 1:
                break
        rows = clip.rows[clip.sequence.present[clip.rows]]
        return clip.through(np.pad(rows, (0, FRAMES - len(rows)), "reflect"))


def _as_codes(errors: Array) -> Array:
    return np.column_stack([errors[:, :2], errors[:, 2] + errors[:, 3], errors[:, 2] - errors[:, 3]])


def _moved(boxes: Array, errors: Array) -> Array:
    codes = _as_codes(errors)
    return to_boxes(centres(boxes) + codes[:, :2] * boxes[:, 2:], boxes[:, 2:] * np.exp(codes[:, 2:]))


def _refilmed(frames: list[Array], boxes: Array, rng: np.random.Generator) -> tuple[list[Array], Array]:
    """Each frame's surroundings of the target, perhaps mirrored, under light that changes.

    The backbone may have been trained on this video, and finds it easier than any that it will meet.
    """
    channels = np.eye(3)[rng.permutation(3)]
    gains = np.exp((rng.normal(0, 0.05, (FRAMES, 1)) + rng.normal(0, 0.02, (FRAMES, 3))).cumsum(0))
    mirrored, filmed, boxes = rng.random() < 0.5, [], boxes.copy()
    for frame, box, gain in zip(frames, boxes, gains, strict=True):
        extent, reach = np.array(frame.shape[1::-1]), 3.5 * box[2:].max()
        low = np.clip(centres(box) - reach, 0, extent - 1).astype(int)
        high = np.clip(centres(box) + reach, low + 1, extent).astype(int)
        part = cv2.transform(frame[low[1] : high[1], low[0] : high[0]], channels * gain)
        box[:2] -= low
        if mirrored:
            part, box[0] = cv2.flip(part, 1), part.shape[1] - box[0] - box[2]
        filmed.append(part)
    return filmed, boxes

"""Meta-training's examples: a first frame, then blocks of five, with what a tracker would learn after each."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import nn

from hpenv.arrays import Array
from hpenv.controller import TrackerController
from hpenv.data import Sequence
from hpenv.envs.augment import AugmentedClip
from hpenv.envs.clips import Clip, ClipSampler, PlainClip
from hpenv.experiments.training.pretrain.views import ViewMaker
from hpenv.trackers.common.geometry import centres, to_boxes
from hpenv.trackers.roam.backbones import Backbone
from hpenv.trackers.roam.learner import make_learners
from hpenv.trackers.roam.model import decode
from hpenv.trackers.roam.samples import HORIZON, SAMPLES, Samples, first_samples, take_samples
from hpenv.trackers.roam.tracker import UPDATE_EVERY, Roam
from hpenv.trackers.roam.weights import Weights

FRAMES = 1 + (2 * HORIZON + 1) * UPDATE_EVERY  # of video
VIEWS = 1 + (HORIZON + 1) * SAMPLES  # of a photograph
PLAYBACK_STEPS = (1, 1, 2, 2, 3, 4)  # faster play stands for longer video
PHOTO_SHARE = 0.25  # of the clips, when there are photographs
# A photograph's views cannot be tracked, so a tracker's errors are drawn for them.
# Standard deviations of x and y in target sizes, zoom and stretch:
SEARCH_ERROR = np.array([0, 0, 0.07, 0.04])
DRIFT_A_BLOCK = np.array([0.02, 0.02, 0.025, 0.015])


@dataclass
class Episode:
    first: Samples
    blocks: list[Samples]  # with the true boxes, for the meta loss
    believed: list[Samples]  # what is learned after each block but the last, with the tracker's own boxes
    strengths: list[float]  # of those updates: under 1 where the tracker had lost its target


class Episodes:
    def __init__(self, sequences: list[Sequence], backbone: Backbone, photos: list[Array]) -> None:
        self.backbone, self.photos = backbone, photos
        self.sampler = ClipSampler(sequences, FRAMES, backbone.sizes.template_pixels)
        self._targets = Counter(sequence.video for sequence in sequences)
        self._learners = make_learners(backbone.sizes)  # a copy, since tracking runs on the CPU
        self._controller = TrackerController(Roam(Weights(self._learners, backbone, "")), live=True)

    def draw(self, rng: np.random.Generator, learners: nn.ModuleDict) -> Episode:
        if self.photos and rng.random() < PHOTO_SHARE:
            return self._posed(rng)
        self._learners.load_state_dict(learners.state_dict())
        return self._tracked(*self.footage(rng))

    def footage(self, rng: np.random.Generator) -> tuple[list[Array], Array]:
        """Frames and their true boxes."""
        plain = self._clip(rng)
        clip: Clip = AugmentedClip(plain, rng) if rng.random() < 0.6 else plain
        return _refilmed([clip.frame(index) for index in range(FRAMES)], clip.boxes, rng)

    def _tracked(self, frames: list[Array], boxes: Array) -> Episode:
        """The crops that `roam` itself chooses, and what it learns from them, mistakes included."""
        controller, seen, believed, strengths = self._controller, [], [], []
        targets = controller.start(frames[:1], boxes[:1])
        for age, (frame, box) in enumerate(zip(frames[1:], boxes[1:], strict=True)):
            targets = controller.see(targets, [frame])
            look, (search,), (cell,) = targets.look, targets.state["search"], targets.look["cell"]
            if age and age % UPDATE_EVERY == 0:
                (features,), (labels,) = look["kept_features"], look["kept_label"]
                believed.append(self._samples(features, labels, labels[:, 2:]))
                strengths.append(float(targets.state["strength"][0]))
            true = np.concatenate([centres(box) - centres(search), box[2:]])
            seen.append((look["features"][0], true / cell, search[2:] / cell))
            targets = controller.act(targets, [frame], controller.default_values[None])
        parts = (zip(*seen[start : start + UPDATE_EVERY], strict=True) for start in range(0, len(seen), UPDATE_EVERY))
        blocks = [self._samples(*map(np.array, part)) for part in parts]
        return Episode(first_samples(self.backbone, frames[0], boxes[0]), blocks, believed, strengths)

    def _samples(self, features: Array, boxes: Array, extents: Array) -> Samples:
        parts = features, boxes, extents.mean(0)
        return Samples(*(torch.tensor(part, dtype=torch.float32, device=self.backbone.device) for part in parts))

    def _posed(self, rng: np.random.Generator) -> Episode:
        """Pretraining's views of a part of a photograph: no motion, but any number of objects."""
        views, placed = ViewMaker([], self.photos, rng).group(VIEWS)
        frames, middle = list(np.ascontiguousarray(views)), np.full((VIEWS, 2), views.shape[1] / 2)
        boxes = to_boxes(middle + placed[:, :2], placed[:, 2:])
        looked = to_boxes(middle, placed[:, 2:] * np.exp(_as_codes(rng.normal(0, SEARCH_ERROR, (VIEWS, 4)))[:, 2:]))
        blocks = [
            take_samples(self.backbone, frames[part], looked[part], boxes[part], np.ones(2))
            for part in (slice(start, start + SAMPLES) for start in range(1, VIEWS, SAMPLES))
        ]
        drifts = torch.from_numpy(_as_codes(rng.normal(0, DRIFT_A_BLOCK, (HORIZON, 4)).cumsum(0))).to(blocks[0].boxes)
        believed = [block._replace(boxes=decode(d, block.boxes)) for block, d in zip(blocks, drifts, strict=False)]
        return Episode(first_samples(self.backbone, frames[0], boxes[0]), blocks, believed, [1.0] * HORIZON)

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


def _refilmed(frames: list[Array], boxes: Array, rng: np.random.Generator) -> tuple[list[Array], Array]:
    """The surroundings of the target's path, perhaps mirrored, under light that changes.

    The backbone may have been trained on this video, and finds it easier than any that it will meet.
    """
    channels = np.eye(3)[rng.permutation(3)]
    gains = np.exp((rng.normal(0, 0.03, (FRAMES, 1)) + rng.normal(0, 0.012, (FRAMES, 3))).cumsum(0))
    extent, reach = np.array(frames[0].shape[1::-1]), 3 * boxes[:, 2:].max()
    low = np.clip(centres(boxes).min(0) - reach, 0, extent - 1).astype(int)
    high = np.clip(centres(boxes).max(0) + reach, low + 1, extent).astype(int)
    parts = (frame[low[1] : high[1], low[0] : high[0]] for frame in frames)
    filmed = [cv2.transform(part, channels * gain) for part, gain in zip(parts, gains, strict=True)]
    boxes = boxes - [*low, 0, 0]
    if rng.random() < 0.5:
        filmed, boxes[:, 0] = [cv2.flip(part, 1) for part in filmed], high[0] - low[0] - boxes[:, 0] - boxes[:, 2]
    return filmed, boxes

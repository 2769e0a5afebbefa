"""The rules of an episode, for a batch of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import Targets
from hpenv.envs.absences import KINDS, InterruptedClip
from hpenv.envs.advantage import CREDIT_FRAMES, coming_size, outlook, updated_quality
from hpenv.envs.augment import PLAYBACK_STEPS, AugmentedClip
from hpenv.envs.clips import Clip
from hpenv.envs.config import EnvConfig
from hpenv.errors import InputError
from hpenv.trackers.common.geometry import iou

FAILURE_IOU = 0.5
FAILURE_REWARD = -3.0

Info = dict[str, Array]


@dataclass(frozen=True)
class Episodes:
    """Episodes in progress. It never changes: a step gives a new one, so keeping the old one is a snapshot."""

    clips: tuple[Clip, ...]
    targets: Targets
    twin: Targets | None  # with the advantage reward, the same tracker at its defaults
    time: Array  # the frame that the box belongs to
    last: Array
    misses: Array  # frames in a row below FAILURE_IOU
    values: Array
    quality: Array  # of the template, and of the twin's
    credit: Array  # what the advantage reward has paid ahead

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.time, self.last, self.misses, self.values, self.quality, self.credit

    def __getitem__(self, rows: Array | list[int]) -> "Episodes":
        clips, twin = tuple(self.clips[row] for row in rows), None if self.twin is None else self.twin[rows]
        return Episodes(clips, self.targets[rows], twin, *(column[rows] for column in self._columns))

    def with_rows(self, rows: Array, new: "Episodes") -> "Episodes":
        if len(rows) == len(self.clips):
            return new
        clips, columns = list(self.clips), [column.copy() for column in self._columns]
        for row, clip in zip(rows, new.clips, strict=True):
            clips[row] = clip
        for column, fresh in zip(columns, new._columns, strict=True):
            column[rows] = fresh
        twin = None if self.twin is None or new.twin is None else self.twin.with_rows(rows, new.twin)
        return Episodes(tuple(clips), self.targets.with_rows(rows, new.targets), twin, *columns)

    def frames(self, ahead: int = 0) -> list[Array]:
        moments = list(zip(self.clips, np.minimum(self.time + ahead, self.last).tolist(), strict=True))
        drawn = {(clip, time): clip.frame(time) for clip, time in set(moments)}  # copies share a frame
        return [drawn[moment] for moment in moments]

    def truth(self, ahead: int = 0) -> Array:
        times = np.minimum(self.time + ahead, self.last).tolist()
        return np.array([clip.boxes[time] for clip, time in zip(self.clips, times, strict=True)])


def begin(
    config: EnvConfig, rng: np.random.Generator, options: dict[str, Any] | None, ended: Episodes | None
) -> Episodes:
    """One new episode. `ended` is the one that it follows."""
    options = options or {}
    if unknown := options.keys() - {"sequence", "start"}:
        raise InputError(f"no reset option {', '.join(sorted(unknown))}; there are sequence and start")
    name, start = options.get("sequence"), options.get("start")
    if name is None and config.favour_hard and ended and ended.misses[0] and rng.random() < 0.6:
        name = ended.clips[0].sequence.name
    augment = config.data is not None if config.augment == "real" else config.augment
    step = int(rng.choice(PLAYBACK_STEPS)) if augment and start is None else 1
    clip: Clip = config.sampler.draw(rng, name, start, step)
    if augment:
        clip = AugmentedClip(clip, rng)
    if config.absences and rng.random() < config.absences:
        clip = _interrupted(config, clip, rng)
    run_in = min(int(rng.integers(config.run_in + 1)), max(len(clip.rows) - config.clip_length, 0))

    controller = config.controller
    values = controller.default_values[None]
    targets = controller.see(controller.start([clip.frame(0)], clip.first_box[None]), [clip.frame(1)])
    last = min(run_in + config.clip_length, len(clip.rows)) - 1
    counters = np.array([0]), np.array([last]), np.array([0])
    episodes = Episodes((clip,), targets, None, *counters, values, quality=np.ones((1, 2)), credit=np.zeros(1))
    for _ in range(run_in):
        episodes = advance(config, episodes, values)
    if config.reward != "advantage":
        return episodes
    targets = episodes.targets  # nothing observes the twin, so it remembers only its scale step
    return replace(episodes, twin=replace(targets, memory={"scale_step": targets.memory["scale_step"]}))


def _interrupted(config: EnvConfig, clip: Clip, rng: np.random.Generator) -> Clip:
    """The target leaves in the episode's first half, for a tenth to a third of its length."""
    other, length = config.sampler.draw(rng), min(config.clip_length, len(clip.rows))
    kind = "black" if other.sequence.video == clip.sequence.video else str(rng.choice(KINDS))
    start, gap = np.ceil(rng.uniform([0.1, 0.1], [0.5, 1 / 3]) * length).astype(int).tolist()
    return InterruptedClip(clip, other, kind, start, gap, rng)


def advance(config: EnvConfig, episodes: Episodes, values: Array) -> Episodes:
    """Track one frame, with no reward and no ending."""
    controller = config.controller
    frames = episodes.frames(2 if controller.live else 1)  # a live tracker has looked at the next one already

    def track(targets: Targets, values: Array) -> Targets:
        if controller.live:
            return controller.see(controller.act(targets, [], values), frames)
        return controller.act(targets, frames, values)

    twin = episodes.twin
    if twin is not None:
        twin = track(twin, controller.default_values[None].repeat(len(values), 0))
    return replace(episodes, targets=track(episodes.targets, values), twin=twin, time=episodes.time + 1, values=values)


def play(config: EnvConfig, episodes: Episodes, actions: Array) -> tuple[Episodes, Array, Array, Array, Info]:
    """One frame: the episodes after it, rewards, terminated, truncated and info."""
    return settle(config, advance(config, episodes, config.controller.values(actions)))


def settle(config: EnvConfig, episodes: Episodes) -> tuple[Episodes, Array, Array, Array, Info]:
    """The second half of `play`: what the boxes of the frame just tracked have earned."""
    info = describe(config, episodes)
    misses = np.where(info["visible"], (episodes.misses + 1) * (info["iou"] < FAILURE_IOU), episodes.misses)
    if config.reward == "advantage":
        failed = np.zeros(len(misses), bool)  # an early end would pay an agent that is behind to lose the target
        paid, episodes = episodes.credit, _with_credit(config, episodes, info)
        rewards = info["iou"] - info.get("default_iou", 0) + (episodes.credit - paid)
    else:
        failed = misses >= (config.patience or np.inf)
        rewards = np.where(failed, FAILURE_REWARD, info["iou"])
    if callable(config.reward):
        for row, truth in enumerate(episodes.truth()):
            extra = {"failed": bool(failed[row]), "truth": truth * episodes.clips[row].shrink}
            rewards[row] = config.reward(one_row(info, row) | extra) if info["visible"][row] else 0
    if config.time_price:
        rewards = rewards - config.time_price * (info["cost"] - info.get("default_cost", 0))
    truncated = (episodes.time >= episodes.last) & ~failed
    return replace(episodes, misses=misses), rewards, failed, truncated, info


def _with_credit(config: EnvConfig, episodes: Episodes, info: Info) -> Episodes:
    """An episode that is only replayed has no twin, whose share would be the same for all its copies."""
    controller, quality = config.controller, episodes.quality
    if getattr(controller.tracker, "blends_template", False):
        default_rate = controller.default_values[controller.names.index("template_rate")]
        own = updated_quality(quality[:, 0], info["iou"], info["template_rate"])
        quality = np.column_stack(
            [own, updated_quality(quality[:, 1], info.get("default_iou", info["iou"]), default_rate)]
        )

    moments = zip(episodes.clips, episodes.time.tolist(), strict=True)
    frames = np.minimum(episodes.last - episodes.time, getattr(controller.tracker, "size_lasts", CREDIT_FRAMES))
    ahead = np.array([coming_size(clip.boxes, time) for clip, time in moments]), frames
    credit = outlook(episodes.targets.state["box"], quality[:, 0], *ahead)
    if episodes.twin is not None:
        credit = credit - outlook(episodes.twin.state["box"], quality[:, 1], *ahead)
    return replace(episodes, quality=quality, credit=credit)


def describe(config: EnvConfig, episodes: Episodes) -> Info:
    boxes, truth, clips = episodes.targets.state["box"], episodes.truth(), episodes.clips
    overlap = iou(boxes, truth)
    visible = ~np.isnan(overlap)
    info = dict(zip(config.controller.names, episodes.values.T.copy(), strict=True)) | {
        "iou": np.where(visible, overlap, 0.0),
        "visible": visible,
        "box": boxes * np.array([[clip.shrink] for clip in clips]),
        "sequence": np.array([clip.sequence.name for clip in clips], object),
        "frame": np.array([clip.rows[time] for clip, time in zip(clips, episodes.time, strict=True)]),
    }
    if episodes.twin is not None:
        info["default_iou"] = np.where(visible, iou(episodes.twin.state["box"], truth), 0.0)
    for name, targets in ("cost", episodes.targets), ("default_cost", episodes.twin):
        if targets is not None and "cost" in targets.state:
            info[name] = targets.state["cost"].copy()
    return info


def one_row(info: Info, row: int) -> dict[str, Any]:
    """In plain Python values, which Gymnasium's checker asks for."""
    return {name: tuple(values[row].tolist()) if values.ndim > 1 else values.item(row) for name, values in info.items()}

"""`roam` and the SGD baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import cv2
import numpy as np
import torch

from hpenv.arrays import Array
from hpenv.forking import is_forked_child
from hpenv.trackers.base import MAP_SIDE, Look, Rows, State, five, take, where
from hpenv.trackers.common import recovery
from hpenv.trackers.common.confidence import Calibration
from hpenv.trackers.common.geometry import centres
from hpenv.trackers.common.search import (
    EXPONENTS,
    MIDDLE,
    bounded_boxes,
    choose_scale,
    frame_extents,
    locate,
    windowed,
)
from hpenv.trackers.roam.learner import Learner, Progress, descend
from hpenv.trackers.roam.model import Loss, Response
from hpenv.trackers.roam.samples import HORIZON, SAMPLES, first_samples
from hpenv.trackers.roam.weights import load_weights

UPDATE_EVERY = 5  # frames
KEEP_EVERY = 2  # frames
MAP_RANGE = 1.5  # a response aims at 1 but can pass it, and clipping would tie the scales
# By steps. `hpenv supplement` chose them for the shipped weights, on validation video.
SGD_RATES = {2: 2e-4, 4: 4e-4, 8: 4e-4, 16: 4e-4, 32: 2e-4}

Method = TypeVar("Method", bound=Callable[..., Any])


def _with_own_settings(method: Method) -> Method:
    """Torch's threads and gradient mode are the caller's, who may be training an agent. Ours hold for one call."""

    @wraps(method)
    def call(tracker: "Roam", *arguments: Any) -> Any:
        # In a forked child, OpenMP would wait for ever for the threads that the parent started.
        theirs, ours = torch.get_num_threads(), 1 if is_forked_child() else tracker.threads
        if theirs != ours:
            torch.set_num_threads(ours)
        try:
            with torch.inference_mode(False), torch.no_grad():
                return method(tracker, *arguments)
        finally:
            if theirs != ours:
                torch.set_num_threads(theirs)

    return cast(Method, call)


class Roam:
    """The response at three scales, and the paper's smoothed choice among them.

    The template rate is the update's strength: the mean since the last update multiplies the optimizer's
    rates. Learning from a frame happens in the next frame's look, so that trying out commits stays cheap.
    """

    hyperparameters = five((1.01, 1.08, 1.04), (0.9, 1.0, 0.98), (0.1, 1.0, 0.5), (0.0, 0.5, 0.2), (0.0, 2.0, 1.0))
    branches: Mapping[str, int] = {"response": UPDATE_EVERY}  # and the frames between their updates
    calibration = Calibration(1.12, 0.99, -2.89)

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        self.threads = threads
        with torch.inference_mode(False), torch.random.fork_rng([]):
            learners, self.backbone, self.weights_hash = load_weights(weights, threads)
        self.learners: dict[str, Learner] = {name: learners[name] for name in self.branches}  # type: ignore[misc]
        self.template_pixels = self.backbone.sizes.template_pixels
        self.pitch = self.backbone.sizes.reach / MIDDLE

    @_with_own_settings
    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        state = _stacked(self._started(frame, box) for frame, box in zip(frames, boxes, strict=True))
        counters = {
            "age": np.zeros(len(boxes), int),
            "strength": np.zeros(len(boxes)),
            "keep": np.zeros(len(boxes), bool),
        }
        return state | counters | recovery.start(boxes) | {"box": boxes, "first_size": boxes[:, 2:]}

    def _started(self, frame: Array, box: Array) -> State:
        samples = first_samples(self.backbone, frame, box)
        plain = len(samples.boxes) // 2
        row = {"features": samples.features[plain].numpy(), "label": samples.boxes[plain].numpy()}
        row |= {f"kept_{name}": values[None].repeat(SAMPLES, 0) for name, values in row.items()}
        for name, learner in self.learners.items():
            row |= _arrays(name, learner.begin(learner.branch.loss(*samples)))
        return row

    @_with_own_settings
    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        model = {name: state[name] for name in state if name.startswith(("kept_", *self.branches))}
        model = where(state["keep"], model, lambda rows: _with_last_frame(take(state, rows)))
        for name, interval in self.branches.items():
            due = (state["age"] % interval == 0) & (state["strength"] > 0)
            model = where(due, model, partial(self._updated, name, state | model))

        search = state["search"]
        cell = self.backbone.cell(search[:, 2:])[:, None]
        features = self.backbone(frames, centres(search), cell.repeat(2, 1))
        response = self.learners["response"].branch
        assert isinstance(response, Response)
        extents, zooms = as_tensor(self.filter_extent(search[:, 2:] / cell)), as_tensor(self.zooms(scale_step))
        maps = np.empty((len(frames), 3, MAP_SIDE, MAP_SIDE), np.float32)
        for row, weights in enumerate(as_tensor(model["response.weights"])):
            found = response.correlator(features[row, None], extents[row], zooms[row])(weights)[0].numpy() / MAP_RANGE
            maps[row] = [cv2.resize(one, (MAP_SIDE, MAP_SIDE), interpolation=cv2.INTER_AREA) for one in found]
        seen = {"maps": maps.clip(-1, 1), "cell": cell, "extent": frame_extents(frames), "features": features.numpy()}
        return model | seen

    def zooms(self, scale_step: Array) -> Array:
        return scale_step[:, None] ** EXPONENTS

    def filter_extent(self, extent: Array) -> Array:
        """The size in cells that the filters are resized for."""
        return extent

    def _updated(self, name: str, state: State, rows: Rows) -> State:
        learner, updated = self.learners[name], []
        for row in _each(take(state, rows)):
            samples = row["kept_features"], row["kept_label"], self.filter_extent(row["kept_label"][:, 2:].mean(0))
            progress = Progress(*(as_tensor(row[f"{name}.{part}"]) for part in Progress._fields))
            loss, number = learner.branch.loss(*map(as_tensor, samples)), int(row["age"]) // self.branches[name]
            updated.append(_arrays(name, self.update(learner, progress, loss, float(row["strength"]), number)))
        return _stacked(updated)

    def update(self, learner: Learner, before: Progress, loss: Loss, strength: float, number: int) -> Progress:
        """Update `number`, from 1."""
        if number % HORIZON == 1:  # the LSTM has never been trained on a longer memory
            before = learner.afresh(before.weights)
        after = self.optimize(learner, before, loss, strength)
        # Steps that overshoot grow without bound. Dropping them also catches NaN.
        return after if loss(after.weights) <= 2 * loss(before.weights) else before

    def optimize(self, learner: Learner, progress: Progress, loss: Loss, strength: float) -> Progress:
        return learner.update(progress, loss, strength)

    @_with_own_settings
    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        _, scale_penalty, _, window_weight, strength = hyperparameters.T
        rows, cell = np.arange(len(strength)), look["cell"]
        scale = choose_scale(look["maps"].max((2, 3)), scale_penalty)
        maps = look["maps"][rows, scale]
        peak, index = locate(windowed(maps, window_weight * recovery.window_share(state)))
        height = MAP_RANGE * maps.reshape(len(maps), -1)[rows, index]
        found, trust = recovery.ensemble(state, height)
        offset, size = self.fit(state, look, peak * self.pitch, scale, found, hyperparameters)
        moved = bounded_boxes(centres(state["search"]) + offset * cell, size, state["first_size"], look["extent"])
        boxes, age = np.where(found[:, None], moved, state["box"]), state["age"] + 1
        return (
            {name: look.get(name, values) for name, values in state.items()}
            | recovery.update(state, boxes, height, found, look["extent"])
            | {
                "box": boxes,
                "confidence": height.clip(0, 1),
                "age": age,
                "label": np.hstack([offset, boxes[:, 2:] / cell]).astype(np.float32),
                "keep": (age % KEEP_EVERY == 0) & (trust > 0),
                "strength": state["strength"] * (age % UPDATE_EVERY != 1) + strength * found / UPDATE_EVERY,
            }
        )

    def fit(
        self, state: State, look: Look, peak: Array, scale: Array, found: Array, hyperparameters: Array
    ) -> tuple[Array, Array]:
        """The box's centre in cells from the crop's, and its size in pixels. Only `found` rows are used."""
        scale_step, _, scale_rate, _, _ = hyperparameters.T
        return peak, state["box"][:, 2:] * (1 + scale_rate * (scale_step ** EXPONENTS[scale] - 1))[:, None]


class RoamSgd(Roam):
    """`roam` from the same first frame's weights, but updated by plain SGD."""

    def __init__(
        self, steps: int, rate: float | None = None, weights: str | Path | None = None, threads: int = 1
    ) -> None:
        super().__init__(weights, threads)
        nearest = min(SGD_RATES, key=lambda tuned: abs(np.log(tuned / steps)))
        self.steps, self.rate = steps, SGD_RATES[nearest] if rate is None else rate

    def optimize(self, learner: Learner, progress: Progress, loss: Loss, strength: float) -> Progress:
        return progress._replace(weights=descend(loss, progress.weights, strength * self.rate, self.steps))


def _with_last_frame(state: State) -> State:
    """The oldest sample makes room. The first frame's stays for good: it is the only one that cannot have drifted."""
    kept = {name: state[f"kept_{name}"] for name in ("features", "label")}
    return {f"kept_{name}": np.hstack([old[:, :1], old[:, 2:], state[name][:, None]]) for name, old in kept.items()}


def as_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(np.require(values, np.float32, ("C", "W")))


def _arrays(branch: str, progress: Progress) -> State:
    return {f"{branch}.{part}": values.numpy() for part, values in progress._asdict().items()}


def _each(state: State) -> Iterable[State]:
    return (dict(zip(state, row, strict=True)) for row in zip(*state.values(), strict=True))


def _stacked(rows: Iterable[State]) -> State:
    """Targets are worked on one at a time, so that batching changes no bit."""
    rows = list(rows)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

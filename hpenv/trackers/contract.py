"""A check that a tracker keeps the protocol that the environments rely on."""

from copy import deepcopy

import numpy as np

from hpenv.arrays import Array
from hpenv.controller import TrackerController
from hpenv.data.generated import generated_dataset
from hpenv.errors import InputError
from hpenv.trackers.base import MAP_SIDE, SCALES, State, Tracker

_STEPS = 4


def check_tracker(tracker: Tracker) -> None:
    """Run `tracker` on generated video. Raises InputError with the first rule that it breaks."""
    sequences = generated_dataset("val")[:2]
    videos = [[frame for frame, _ in zip(sequence.frames(), range(_STEPS + 1), strict=False)] for sequence in sequences]
    boxes = np.array([sequence.boxes[0] for sequence in sequences])
    count = len(tracker.hyperparameters)
    for actions in (np.zeros((2, count)), np.array([[-1.0] * count, [1.0] * count])):
        together = _run(tracker, videos, boxes, actions)
        _require(np.array_equal(together, _run(tracker, videos, boxes, actions)), "two runs must give the same boxes")
        alone = _run(tracker, videos[1:], boxes[1:], actions[1:])
        _require(
            np.allclose(together[1:], alone, atol=1e-3), "a target's box must not depend on the others in its batch"
        )
    _run(tracker, [[video[0]] + [np.zeros_like(video[0])] * _STEPS for video in videos], boxes, np.zeros((2, count)))


def _run(tracker: Tracker, videos: list[list[Array]], boxes: Array, actions: Array) -> Array:
    controller, rows = TrackerController(tracker, live=False), len(boxes)
    values = controller.values(actions)
    first, *rest = zip(*videos, strict=True)
    state = tracker.start(first, boxes.copy())
    _check_arrays("start", state, rows, {"box": (4,)})
    for frames in rest:
        given = deepcopy((state, frames))
        look = tracker.look(state, frames, controller.scale_step(values))
        _check_arrays("look", look, rows, {"maps": (SCALES, MAP_SIDE, MAP_SIDE)})
        _require(np.abs(look["maps"]).max() <= 1.001, "look must keep its maps within -1 and 1")
        seen = deepcopy(look)
        committed = tracker.commit(state, look, values)
        _check_arrays(
            "commit", committed, rows, {"box": (4,), "confidence": ()} | {k: v.shape[1:] for k, v in state.items()}
        )
        _require(bool((committed["box"][:, 2:] > 0).all()), "commit must give boxes a positive size")
        unchanged = _same(state, given[0]) and _same(look, seen) and np.array_equal(frames, given[1])
        _require(unchanged, "look and commit must not change their arguments")
        state = committed
    return state["box"]


def _check_arrays(method: str, arrays: State, rows: int, shapes: dict[str, tuple[int, ...]]) -> None:
    _require(isinstance(arrays, dict), f"{method} must return a dict")
    for name, values in arrays.items():
        _require(
            isinstance(values, np.ndarray) and values.shape[:1] == (rows,),
            f"{method}: {name!r} must be an array with a row a target",
        )
        _require(bool(np.isfinite(_numbers(values)).all()), f"{method}: {name!r} must be finite, on blank frames too")
    for name, shape in shapes.items():
        _require(
            name in arrays and arrays[name].shape[1:] == shape,
            f"{method} must return {name!r} with rows of shape {shape}",
        )


def _numbers(values: Array) -> Array:
    """Rows of different shapes, such as frames, come as an array of arrays."""
    return np.concatenate([np.ravel(row) for row in values]) if values.dtype == object else values


def _same(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(_numbers(first[name]), _numbers(second[name])) for name in first
    )


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InputError(f"the tracker breaks its contract: {rule}")

"""Clips in which the target leaves and returns."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpenv import InputError
from hpenv.envs.absences import KINDS
from tests.footage import interrupted_patch


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(KINDS), st.integers(1, 8), st.integers(1, 15), st.integers(0, 1000))
def test_the_boxes_follow_the_targets_pixels(kind, start, gap, seed):
    frames, boxes = interrupted_patch(kind, start, gap, seed, length=10)
    x, y = boxes[0, :2].astype(int)
    patch = frames[0][y : y + 40, x : x + 40]
    assert len(frames) == 10 + gap and np.isnan(boxes[start + gap - 1]).all()
    assert not np.isnan(boxes[start + gap]).any()
    for frame, box in zip(frames, boxes, strict=True):
        if np.isnan(box[0]):
            assert (frame == patch[20, 20]).all(2).sum() <= 100  # at most one of the patch's squares is left
        elif box.min() >= 0:
            seen = frame[int(box[1]) :, int(box[0]) :][:40, :40]
            np.testing.assert_array_equal(seen, patch[: len(seen), : seen.shape[1]])


def test_a_target_returns_anywhere():
    corners = np.array([interrupted_patch("cut", 2, 2, seed, length=4)[1][-1, :2] for seed in range(40)])
    assert (corners.min(0) < 40).all() and (corners.max(0) > (320, 220)).all()


@pytest.mark.parametrize("augment", [False, True])
def test_an_episode_keeps_its_length_and_sees_the_target_go_and_come_back(augment):
    env = gym.make("SiamHP-v0", absences=1, augment=augment, patience=None)
    for seed in range(4):
        env.reset(seed=seed)
        steps = [env.step(env.unwrapped.default_action) for _ in range(19)]
        visible = [info["visible"] for *_, info in steps]
        assert [truncated for *_, truncated, _ in steps] == [False] * 18 + [True]
        assert visible[0] and True in visible[visible.index(False) :]


@pytest.mark.parametrize("share", [-0.1, 2, float("nan"), "all"])
def test_a_share_that_is_none_is_refused(share):
    with pytest.raises(InputError, match="absences must be a number from 0 to 1"):
        gym.make("SiamHP-v0", absences=share)

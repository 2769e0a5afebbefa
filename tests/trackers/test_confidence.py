"""A tracker's confidence, as the chance that its box is on the target."""

from itertools import pairwise

import numpy as np
import pytest

from hpenv import load_tracker
from hpenv.data import generated_dataset
from hpenv.trackers.common.confidence import reported
from hpenv.trackers.common.geometry import iou
from hpenv.trackers.siam import Siam


@pytest.mark.parametrize("name", ["siam", "dcf", "dcf++", "roam"])
def test_it_matches_how_often_the_box_is_right_on_video_that_it_was_not_fitted_to(name):
    tracker, chances, right = load_tracker(name), [], []
    sequences = generated_dataset("val", "lifelike")[:7]
    for sequence, other in pairwise(sequences):
        tracker.init(sequence.source.frame(0), sequence.boxes[0])
        assert (tracker.confidence, tracker.lost) == (1, False)
        for time in range(1, 40):
            box = tracker.update((sequence if time < 30 else other).source.frame(time))
            chances.append(tracker.confidence)
            right.append(time < 30 and iou(np.array(box), sequence.boxes[time]) > 0.3)
    chances, right = np.array(chances), np.array(right)
    assert abs(chances.mean() - right.mean()) < 0.1
    assert np.square(chances - right).mean() < right.var() / 2  # Brier's score, against the best constant's


def test_a_subclass_keeps_its_own_threshold():
    class Strict(Siam):
        lost_below = 0.9

    state = {"confidence": np.array([0.5])}
    assert reported(Strict(), state)[1].all() and not reported(Siam(), state)[1].any()

"""Changing, copying and pickling a tracker in the middle of a video."""

import copy
import pickle

import numpy as np
import pytest

from hpenv import InputError, load_tracker
from hpenv.trackers.dcf_plus.tracker import DcfPlusPlus
from hpenv.trackers.siam import Siam
from tests.footage import follow, scene

FRAMES, TRUTH = scene(length=12)
OTHERS = [20, 30, 50, 25], [150, 90, 30, 40], [60, 100, 35, 35]


class Drifter:
    def init(self, frame, box):
        self.box = np.array(box)

    def update(self, frame):
        self.box = self.box + np.array([1, 0, 0, 0])
        return self.box


KINDS = {
    "dcf++": ("dcf++",),
    "dcf": ("dcf",),
    "a live policy": ("siam", "hindsight"),
    "a class": (Drifter,),
    "an object": (Drifter(),),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_target_moves_as_it_would_alone(kind):
    tracker, found = load_tracker(*KINDS[kind]), {}
    tracker.init(FRAMES[0], [OTHERS[0], TRUTH[0], OTHERS[1]])
    for time, frame in enumerate(FRAMES[1:], 1):
        for target, box in zip(tracker.ids, tracker.update(frame), strict=True):
            found.setdefault(target, []).append(box)
        assert len(tracker.lost) == len(tracker.confidence) == len(tracker.ids)
        if time == 3:
            assert tracker.add(frame, OTHERS[2]) == 4
        if time == 5:
            tracker.remove(3)
        if time == 6:
            tracker.correct(1, frame, OTHERS[1])

    def alone(start, stop, box):
        return list(follow(load_tracker(*KINDS[kind]), FRAMES[start:stop], box)[1:])

    expected = {
        1: alone(0, 7, OTHERS[0]) + alone(6, 12, OTHERS[1]),
        2: alone(0, 12, TRUTH[0]),
        3: alone(0, 6, OTHERS[1]),
        4: alone(3, 12, OTHERS[2]),
    }
    np.testing.assert_equal(found, expected)


def test_a_refused_change_changes_nothing_and_the_last_target_can_go():
    tracker = load_tracker()
    with pytest.raises(RuntimeError, match="init"):
        tracker.update(FRAMES[0])
    tracker.init(FRAMES[0], OTHERS[0])
    with pytest.raises(InputError, match="empty"):
        tracker.correct(1, FRAMES[0], (1, 1, 0, 0))
    with pytest.raises(InputError, match="no target has the id 2"):
        tracker.remove(2)
    assert tracker.boxes == tuple(OTHERS[0])
    tracker.remove(1)
    assert tracker.update(FRAMES[1]).shape == (0, 4) and tracker.add(FRAMES[1], OTHERS[1]) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_copies_go_on_as_the_original_does(kind):
    tracker = load_tracker(*KINDS[kind])
    follow(tracker, FRAMES[:5], TRUTH[0])
    twins = tracker, copy.deepcopy(tracker), pickle.loads(pickle.dumps(tracker))
    first, *others = [[twin.update(frame) for frame in FRAMES[5:]] for twin in twins]
    assert others == [first, first]


def test_with_no_tracker_named_it_is_the_policys_own_or_the_most_accurate():
    assert type(load_tracker().controller.tracker) is DcfPlusPlus
    assert type(load_tracker(policy="naf").controller.tracker) is Siam
    with pytest.raises(InputError, match="takes no policy"):
        load_tracker(Drifter, "naf")

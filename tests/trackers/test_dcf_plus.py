"""`dcf++`: its glances, its refiner, and finding a target again."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from hpenv import load_tracker
from hpenv.agents.hindsight.advantages import AdvantageMeter
from hpenv.agents.hindsight.ensemble import departures
from hpenv.envs.absences import KINDS
from hpenv.envs.config import EnvConfig
from hpenv.envs.episodes import begin
from hpenv.envs.ids import ADVANTAGE_ID
from hpenv.policies import FixedPolicy
from hpenv.trackers import make_tracker
from hpenv.trackers.common.confidence import reported
from hpenv.trackers.common.geometry import iou
from hpenv.trackers.common.refiner import Refiner
from hpenv.trackers.dcf_plus import scan
from hpenv.trackers.dcf_plus.status import Status, with_doubt
from hpenv.trackers.dcf_plus.tracker import GLANCE_COST, REFINE_COST, SEARCH_COST
from tests.footage import follow, interrupted_patch, moving_patch


def fixed(search_every, refine_every):
    tracker = load_tracker("dcf++", "default")
    values = np.array([search_every, refine_every, *tracker.controller.default_values[2:]])
    tracker.policy = FixedPolicy(tracker.controller.action(values))
    return tracker


def test_the_refiner_corrects_a_wrong_box_and_knows_the_target():
    frames, truth = moving_patch(12, growth=(1.02, 0.98))
    refiner, rng = Refiner(None, threads=1), np.random.default_rng(0)
    memory = refiner.memorise(frames[0], truth[0])
    for frame, box in zip(frames, truth, strict=True):
        guess = box + rng.choice([-7, 7], 4)
        refined = refiner.refine(memory, frame, guess)
        corners = guess[:2] + (refined.sides.reshape(2, 2) + 0.5) * guess[2:]
        assert iou(np.append(corners[0], corners[1] - corners[0]), box) > 0.8 > iou(guess, box)
        assert refined.presence > 0.9


@pytest.mark.xfail(strict=True, reason="the shipped refiner is unsure of a background with no detail")
def test_the_refiner_rejects_a_plain_background():
    (frames, truth), refiner = moving_patch(12, growth=(1.02, 0.98)), Refiner(None, threads=1)
    memory = refiner.memorise(frames[0], truth[0])
    for frame, box in zip(frames, truth, strict=True):
        assert refiner.refine(memory, frame, box + np.array([120, 80, 0, 0])).presence < 0.1


def test_the_box_follows_a_change_of_shape():
    frames, truth = moving_patch(40, step=(1, 0), growth=(1.02, 0.985))
    assert truth[-1, 2] / truth[-1, 3] > 3.5
    assert iou(follow(fixed(1, 1), frames, truth[0]), truth)[-5:].min() > 0.8


def test_glances_follow_the_target_between_searches_and_each_stage_is_charged():
    (frames, truth), tracker, costs = moving_patch(9, step=(5, -3)), fixed(3.5, 5.5), []
    tracker.init(frames[0], truth[0])
    for frame, box in zip(frames[1:], truth[1:], strict=True):
        assert iou(np.array(tracker.update(frame)), box) > 0.85
        costs.append(tracker.targets.state["cost"][0] - GLANCE_COST)
    assert costs == pytest.approx([0, 0, 0, SEARCH_COST, 0, REFINE_COST, 0, SEARCH_COST])


@pytest.mark.parametrize("policy", ["fast", "best", "accurate"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_target_that_leaves_is_lost_and_then_found_anywhere(kind, policy):
    frames, truth = interrupted_patch(kind, start=8, gap=30, seed=KINDS.index(kind), length=33)
    tracker = load_tracker(policy=policy)
    tracker.init(frames[0], truth[0])
    boxes, lost = zip(*((tracker.update(frame), tracker.lost) for frame in frames[1:]), strict=True)
    assert not any(lost[:7]) and all(lost[19:37]) and not lost[-1]
    assert iou(np.array(boxes[-1]), truth[-1]) > 0.6


def test_a_box_that_the_refiner_likes_less_than_usual_is_doubted_for_a_while():
    def doubts(presences):
        status = Status()
        return [(status := with_doubt(status._replace(presence=presence))).doubted for presence in presences]

    assert not any(doubts([3] * 100))  # a target that it never liked much
    assert not any(doubts([8] * 100 + np.linspace(8, 3, 200).tolist()))  # one that changes slowly
    suddenly = doubts([8] * 100 + [3] * 600)
    assert all(suddenly[100:300]) and not suddenly[-1]
    assert doubts([8] * 100 + [3, 5.5, 7, 5.5])[100:] == [True, True, False, False]


def test_a_doubted_box_is_reported_lost():
    state = {"confidence": np.full(2, 0.99), "lost": np.zeros(2, bool), "doubted": np.array([False, True])}
    confidence, lost = reported(make_tracker("dcf++"), state)
    assert lost.tolist() == [False, True] and confidence[1] < confidence[0]
    uncalibrated = make_tracker("dcf++")
    uncalibrated.calibration = None
    assert reported(uncalibrated, state)[1].tolist() == [False, True]


@pytest.mark.parametrize("size", [(25, 25), (30, 90), (400, 300)])
def test_a_scan_leaves_no_place_unseen(size):
    extent, size = np.array([640.0, 360.0]), np.array(size, float)
    seen = np.vstack([scan.tiles(extent, size, number) for number in range(13, 13 + scan.FRAMES_A_SCAN)])
    places = np.random.default_rng(0).uniform(0, extent, (500, 1, 2))
    reach = 0.75 * np.sqrt((size + size.mean()).prod())
    assert (np.abs(places - seen).max(2).min(1) < reach).all()


def test_a_policy_sees_the_trackers_own_features():
    env = gym.make(ADVANTAGE_ID, tracker="dcf++", time_price=0.02)
    env.reset(seed=0)
    names, lazy = make_tracker("dcf++").feature_names, np.array([1, 1, 0, 0, 0])
    steps = [env.step(lazy) for _ in range(3)]
    assert all(env.observation_space.contains(step[0]) for step in steps)
    assert np.diff([step[0][names.index("since_refinement")] for step in steps]) == pytest.approx([0.2, 0.2])


def test_hindsight_sees_what_a_stage_costs():
    config = EnvConfig(tracker="dcf++", live=True, time_price=1.0)
    episode = begin(config, np.random.default_rng(0), None, None)
    anchor = torch.tensor([1.0, 1, 0, 0, 0])  # a glance alone
    meter = AdvantageMeter(config, torch.cat([anchor[None], departures(anchor)]).numpy(), None, 1, 1.0)
    assert meter.immediate(episode)[:2] == pytest.approx([-SEARCH_COST, -REFINE_COST], abs=0.15)

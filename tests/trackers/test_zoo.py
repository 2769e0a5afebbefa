import json
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from hpenv import load_tracker
from hpenv.agents import TD3
from hpenv.baselines.random_policy import RandomPolicy
from hpenv.envs.ids import ADVANTAGE_ID, LIVE_ID, PAPER_ID
from hpenv.experiments.training.validation import Validation
from hpenv.onnx_policy import OnnxPolicy, describe_ranges
from hpenv.policies import POLICIES, load_policy
from hpenv.trackers import make_tracker
from hpenv.trackers.nano import Nano
from tests.footage import follow, moving_patch

LEAST_GAIN = 0.02  # in mean IoU
EMBEDDED = [(path.parent.name, path.stem) for path in sorted(POLICIES.glob("*/*.onnx")) if path.parent.name != "nano"]


@cache
def validation(env_id, observation):
    return Validation(env_id, {"observation": observation, "generator": "lifelike"}, None, clips=32, length=100)


def gain(policy):
    return validation(LIVE_ID if policy.live else PAPER_ID, policy.observation).gain(policy)


@pytest.mark.xdist_group("zoo")
@pytest.mark.parametrize("name", ["naf", "ddpg", "td3", "sac", "ppo", "hindsight", "tuned-generated"])
def test_each_policy_for_siam_beats_its_defaults(name):
    assert gain(load_policy(name, "siam", make_tracker("siam"))) > LEAST_GAIN


@pytest.mark.xdist_group("zoo")
def test_random_and_untrained_actions_do_not():
    untrained = TD3(gym.make(ADVANTAGE_ID), seed=0)
    assert validation(LIVE_ID, "features").gain(lambda seen, memory: (untrained.predict(seen), memory)) < LEAST_GAIN
    assert gain(RandomPolicy(5, seed=0)) < LEAST_GAIN


@pytest.mark.parametrize(("tracker", "name"), EMBEDDED)
def test_each_shipped_policy_is_made_for_the_shipped_weights(tracker, name):
    assert OnnxPolicy(POLICIES / tracker / f"{name}.onnx").misfit(tracker, make_tracker(tracker)) is None


def test_nanos_policies_fit_its_ranges():
    assert {OnnxPolicy(path).metadata["hyperparameters"] for path in (POLICIES / "nano").iterdir()} == {
        describe_ranges(Nano)
    }


@pytest.mark.parametrize("tracker", ["siam", "dcf", "dcf++", "roam++"])
def test_best_is_the_one_that_is_listed(tracker):
    listed, (frames, truth) = json.loads((POLICIES / "best.json").read_text())[tracker], moving_patch(8)
    np.testing.assert_array_equal(
        follow(load_tracker(tracker), frames, truth[0]), follow(load_tracker(tracker, listed), frames, truth[0])
    )

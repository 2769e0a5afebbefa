"""Environments and trackers continue identically after a pickle, a deep copy or a fork."""

import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from hpenv import load_tracker
from hpenv.envs.ids import ENVIRONMENTS
from tests.footage import moving_patch

# It starts every kind of thread pool, and then forks. The child ends as a script does, with destructors run.
FORKED = """
import os, signal, sys
import cv2, gymnasium as gym, numpy as np

cv2.setNumThreads(2)
arguments = {"id": "hpenv:SiamHP-Live-v0", "clip_length": 8, "patience": None}
environments = [
    gym.make(**arguments, tracker="dcf", threads=2),
    gym.make(**arguments, tracker="roam++", threads=2),
    gym.make_vec(**arguments, num_envs=3, threads=2),
    gym.make_vec(**arguments, num_envs=2, processes=1),
]

def play(steps):
    return [[env.step(np.zeros(env.action_space.shape))[0] for _ in range(steps)] for env in environments]

for env in environments:
    env.reset(seed=0)
play(1)
states = [env.unwrapped.get_state() for env in environments]
expected = play(6)
for env, state in zip(environments, states):
    env.unwrapped.set_state(state)

if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
signal.alarm(60)
for got, right in zip(play(6), expected):
    np.testing.assert_allclose(got, right, atol=1e-4)  # torch's sums depend on its threads
"""


def copies(original):
    return pickle.loads(pickle.dumps(original)), copy.deepcopy(original)


@pytest.mark.parametrize("env_id", ENVIRONMENTS)
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_a_copied_environment_continues_identically(dataset, env_id, batched, real):
    arguments = {"clip_length": 5, "patience": None, "augment": real, "data": dataset if real else None}
    env = gym.make_vec(env_id, 3, threads=2, **arguments) if batched else gym.make(env_id, **arguments)
    action = np.full(env.action_space.shape, 0.3, np.float32)
    env.reset(seed=0)
    env.step(action)
    *twins, expected = [[one.step(action), one.step(action), one.reset()] for one in (*copies(env), env)]
    for got in twins:
        np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("name", ["siam", "dcf", "dcf++", "roam", "roam++", "roam-sgd2"])
def test_a_copied_tracker_continues_identically(name):
    frames, truth = moving_patch(9)
    tracker = load_tracker(name, "best")
    tracker.init(frames[0], truth[0])
    for frame in frames[1:3]:
        tracker.update(frame)
    *twins, expected = [[one.update(frame) for frame in frames[3:]] for one in (*copies(tracker), tracker)]
    assert twins == [expected, expected]


def test_stepped_environments_continue_in_a_forked_child_and_in_its_parent():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

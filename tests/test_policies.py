from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch

import hpenv
from hpenv import InputError
from hpenv.exporting import export_policy, to_onnx
from hpenv.onnx_policy import OnnxPolicy
from hpenv.policies import default_tracker

IDS = ["SiamHP-v0", "SiamHP-Live-v0", "SiamHP-Advantage-v0"]
STORED = Path(__file__).parent / "stored/2/features-policy.onnx"


def network(shape, actions=5):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(int(np.prod(shape)), actions), torch.nn.Tanh())


@pytest.mark.parametrize("env_id", IDS)
def test_an_exported_module_loads_with_or_without_its_environment(env_id, tmp_path):
    env = gym.make(env_id)
    module, observation = network(env.observation_space.shape), env.reset(seed=0)[0]
    expected = module(torch.tensor(observation[None]))[0].detach()
    for given, tracker in [(None, "dcf"), (env, "siam")]:
        export_policy(module, env.observation_space, tmp_path / "p.onnx", given)
        policy = hpenv.load_policy(tmp_path / "p.onnx")
        config = env.unwrapped.config
        assert policy.env_arguments == {"tracker": tracker, "live": config.live, "observation": config.observation}
        np.testing.assert_allclose(policy.predict(observation), expected, atol=1e-5)
    with pytest.raises(InputError, match="made for the tracker siam"):
        hpenv.load_policy(tmp_path / "p.onnx", tracker="dcf")


class Counting(torch.nn.Module):
    def forward(self, seen, count):
        return seen.flatten(1)[:, :5] + count, seen.sum(), count + 0.25


@pytest.mark.parametrize("batch", ["any", 1])
def test_a_plain_model_may_have_any_names_a_memory_and_a_fixed_batch(batch, tmp_path):
    model = to_onnx(Counting(), {"x": torch.zeros(1, 1, 33, 33), "h": torch.zeros(1, 1)}, ["y", "value", "h_out"])
    if batch == 1:
        for given in model.graph.input:
            given.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, tmp_path / "p.onnx")
    policy, observations = hpenv.load_policy(tmp_path / "p.onnx"), np.full((2, 1, 33, 33), 0.5)
    assert policy.predict(observations).tolist() == [[0.5] * 5] * 2
    policy.reset(np.array([True, False]))
    assert policy.predict(observations).tolist() == [[0.5] * 5, [0.75] * 5]


@pytest.mark.parametrize(("shape", "actions", "cause"), [((3, 8, 8), 5, "shape"), ((1, 33, 33), 2, "gives 2 actions")])
def test_a_model_of_other_shapes_is_refused(shape, actions, cause, tmp_path):
    export_policy(network(shape, actions), gym.spaces.Box(0, 1, shape), tmp_path / "p.onnx")
    with pytest.raises(InputError, match=cause):
        hpenv.load_policy(tmp_path / "p.onnx")


def test_a_stored_policy_on_features_opens_and_is_held_to_their_names(monkeypatch):
    policy = OnnxPolicy(STORED)
    assert (policy.live, policy.observation, policy.metadata["format"]) == (True, "features", "2")
    assert policy(np.array([[0.5, -0.25]], np.float32), {})[0].tolist() == [[0.25] * 5]
    monkeypatch.setattr("hpenv.controller.FEATURE_NAMES", ("second", "first"))
    with pytest.raises(InputError, match="other features"):
        hpenv.load_policy(STORED)


def test_the_default_tracker_is_the_policys_own_but_never_a_plug_in(tmp_path):
    assert [default_tracker(name) for name in ("best", "tuned", STORED, lambda _: 0)] == ["dcf++", "dcf", "siam", "dcf"]
    model = onnx.load(STORED)
    onnx.helper.set_model_props(model, OnnxPolicy(STORED).metadata | {"tracker": "mine.py:Mine"})
    onnx.save(model, tmp_path / "p.onnx")
    with pytest.raises(InputError, match="name that tracker too"):
        default_tracker(tmp_path / "p.onnx")


def test_a_shipped_policy_acts_in_the_environment_that_it_names():
    policy = hpenv.load_policy("best", tracker="siam")
    env = gym.make("SiamHP-v0", **policy.env_arguments)
    observation = env.reset(seed=0)[0]
    action = hpenv.load_policy("best", env).predict(observation)
    assert env.action_space.contains(action) and not np.allclose(action, env.unwrapped.default_action)
    np.testing.assert_array_equal(hpenv.load_policy("default", env).predict(observation), env.unwrapped.default_action)
    with pytest.raises(InputError, match="takes the observations of"):
        hpenv.load_policy("best", gym.make("SiamHP-v0", live=not policy.env_arguments["live"]))

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

from hpenv import InputError
from hpenv.agents import ARS
from tests.agents.test_hindsight import growing_patch


def played(env, agent, name):
    observation, over, values = env.reset(seed=0)[0], False, []
    while not over:
        observation, _, terminated, truncated, info = env.step(agent.predict(observation))
        values.append(info[name])
        over = terminated or truncated
    return np.mean(values)


def test_it_learns_to_follow_a_target_that_grows_fast(tmp_path, monkeypatch):
    monkeypatch.setattr("hpenv.envs.config.tuned_action", lambda *_: np.array([1, -0.6, 0, 0, -1], np.float32))
    env = gym.make("SiamHP-Advantage-v0", data=growing_patch(tmp_path), augment=False)
    agent = ARS(env, horizon=5, learning_rate=0.02)
    before = played(env, agent, "iou")
    assert played(env, agent.learn(1000), "iou") > before + 0.05


def test_it_learns_to_save_time_that_is_dear(tmp_path):
    env = gym.make("SiamHP-Advantage-v0", tracker="dcf++", time_price=1.0, data=growing_patch(tmp_path), augment=False)
    agent = ARS(env, horizon=10, learning_rate=0.02)
    before = played(env, agent, "cost")
    assert played(env, agent.learn(1000), "cost") < 0.7 * before


@pytest.mark.parametrize("env_id", ["SiamHP-v0", "SiamHP-Live-v0", "SiamHP-Advantage-v0"])
def test_it_resumes_and_exports_what_it_predicts(env_id, tmp_path):
    env = gym.make(env_id, clip_length=6)
    first = ARS(env, steps=40, horizon=2, learning_rate=0.02).learn(20)
    first.save(tmp_path / "agent.pt")
    resumed = ARS(env, horizon=2, learning_rate=0.02).load(tmp_path / "agent.pt")
    observations = np.array([env.reset(seed=seed)[0] for seed in range(3)])
    np.testing.assert_array_equal(resumed.predict(observations), first.predict(observations))
    resumed.learn(20).export(tmp_path / "policy.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": observations})
    np.testing.assert_allclose(exported, resumed.predict(observations), atol=1e-4)
    assert resumed.pairs == 2 * first.pairs and not np.allclose(exported, first.predict(observations), atol=1e-3)


def test_a_run_past_the_budget_learns_as_fast_as_the_first():
    agent = ARS(gym.make("SiamHP-Advantage-v0", clip_length=6), horizon=2)
    agent.budget = agent.steps_asked = agent.steps_taken = 100_000
    before = agent.linear.weights.clone()
    assert (agent.learn(60).linear.weights - before).abs().max() > agent.settings.learning_rate


def test_other_environments_are_refused():
    with pytest.raises(InputError, match="hpenv's environments only"):
        ARS(gym.make("Pendulum-v1"))

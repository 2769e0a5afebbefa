import gymnasium as gym
import numpy as np
import pytest
import torch

from hpenv.agents import NAF
from hpenv.agents.replay import Batch
from hpenv.experiments.training.validation import Validation
from tests.agents.problems import Counting, Investing, batch, tracking


def test_warm_start_lands_on_the_defaults():
    envs = tracking()
    agent = NAF(envs, 224_000, 0, warm_start_batches=1500).learn(504)
    unseen = gym.make_vec("SiamHP-v0", 16, split="test").reset(seed=0)[0]
    assert np.abs(agent.predict(unseen) - envs.default_action).max() < 0.04


def test_one_call_runs_the_three_phases_from_a_default_action_in_the_environments_units():
    class WithDefault(Investing):
        default_action = np.float32([13])

    class Watched(NAF):
        def update(self, drawn, frozen):
            seen.append((frozen, self.predict(np.float32([0.7, 0, -1]))[0]))
            return super().update(drawn, frozen)

    seen = []
    Watched(WithDefault(), frozen_share=0.75, warm_start_batches=200, gradient_steps=1).learn(80)
    frozen, actions = zip(*seen, strict=True)
    assert frozen == (True,) * 41 + (False,) * 20
    assert len(set(actions[:42])) == 1 and actions[0] == pytest.approx(13, abs=0.1) and actions[-1] != actions[0]


@pytest.mark.parametrize("networks", [{}, {"preset": "paper"}, {"feature_extractor": "conv"}], ids=str)
def test_freezing_holds_mu_while_the_rest_learns_and_full_learning_moves_it(networks):
    envs = tracking()
    observations = envs.reset(seed=9)[0]
    agent = NAF(envs, 24, 0, frozen_share=0.7, warm_start_batches=3, batch_size=4, weight_decay=0.1, **networks)
    before = agent.learn(8).predict(observations)
    value = [weight.clone() for weight in agent.networks.value.parameters()]
    np.testing.assert_array_equal(agent.learn(8).predict(observations), before)
    assert not all(map(torch.equal, value, agent.networks.value.parameters()))
    assert not np.array_equal(agent.learn(8).predict(observations), before)


@pytest.mark.parametrize(("bounded", "not_done", "later"), [(True, 1, 1 / (1 - 0.9)), (False, 1, 1000), (False, 0, 0)])
def test_the_update_is_the_papers_with_values_capped_at_what_the_rewards_allow(bounded, not_done, later):
    settings = {"discount": 0.9, "reward_scale": 1, "target_rate": 0.25, "gradient_steps": 0, "saturation_penalty": 0}
    agent = NAF(Counting(), bounded=bounded, **settings).learn(1)
    networks, x, u = agent.networks, torch.tensor([[2.0]]), torch.tensor([[0.3, -0.8, 0.1, 0.9]])
    agent.target_value[-1].weight.zero_()
    agent.target_value[-1].bias.fill_(1000)
    with torch.no_grad():
        lower = torch.zeros(4, 4)
        lower[*torch.tril_indices(4, 4)] = networks.factor(x, u)[0]
        lower[range(4), range(4)] = lower.diag().exp().log1p()
        gap = u - networks.mu(x)
        expected = (networks.value(x) - 0.5 * gap @ lower @ lower.T @ gap.T).item()
    drawn = Batch(x, u, torch.tensor([0.5]), x, torch.tensor([float(not_done)]))
    loss, q = agent.update(drawn, frozen=False).values()
    assert torch.cat([weight.grad.ravel() for weight in networks.parameters()]).norm() <= 1.0001
    assert q == pytest.approx(expected, abs=1e-5)
    assert loss == pytest.approx((0.5 + 0.9 * later - expected) ** 2, rel=1e-4)
    assert agent.target_value[-1].bias.item() == pytest.approx(750 + 0.25 * networks.value[-1].bias.item())
    assert networks.times_lower(u, x * 1e5, u).isfinite().all()


@pytest.mark.parametrize(("penalty", "escapes"), [(0.01, True), (0, False)])
def test_the_penalty_brings_mu_back_from_deep_saturation(penalty, escapes):
    agent = NAF(batch(Investing), saturation_penalty=penalty, learning_rate=0.01, gradient_steps=0.25)
    with torch.no_grad():
        agent.networks.mu[0][-1].bias.fill_(20)
    assert (agent.learn(600).predict(np.float32([-0.7, 0, -1]))[0] < 13.9) == escapes


def test_with_clipped_bounds_v_is_the_best_q_within_them_and_the_policy_attains_it():
    agent = NAF(Counting(), action_bounds="clip", gradient_steps=0).learn(1)
    agent.optimizer.param_groups[0]["lr"] = 0
    last, x = agent.networks.mu[-2][-1], torch.tensor([[2.0]])
    with torch.no_grad():
        last.weight.zero_()
        last.bias.copy_(torch.tensor([3, -1.5, 0.4, 0]))

    def q(action):
        return agent.update(Batch(x, action[None], torch.zeros(1), x, torch.zeros(1)), frozen=False)["mean_q"]

    best, value = agent.networks.mu(x)[0].detach(), agent.networks.value(x).item()
    assert best.tolist() == pytest.approx([1, -1, 0.4, 0])
    assert q(best) == pytest.approx(value)
    assert all(q(action) < value for action in torch.rand(20, 4) * 2 - 1)


def test_it_learns_to_track_better_than_the_defaults_on_video_that_it_has_not_seen():
    validation = Validation("SiamHP-Advantage-v0", {}, None, clips=32, length=100)
    agents = [NAF(tracking("SiamHP-Advantage-v0"), steps=8000, seed=seed) for seed in range(3)]

    def gain(agent):
        return validation.gain(lambda observations, memory: (agent.predict(observations), memory))

    for agent in agents:
        agent.learn(600)  # through the warm start
    assert gain(agents[0]) < 0.015
    for agent in agents:
        agent.learn(7400)
    assert sum(map(gain, agents)) / len(agents) > 0.04  # so short a run gains from 0.02 to 0.09, by its seed

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpenv import InputError, load_tracker
from hpenv.data.generated import generated_dataset
from hpenv.envs.ids import ADVANTAGE_ID, ENVIRONMENTS
from hpenv.trackers.common.geometry import iou
from tests.footage import follow, moving_patch, write_boxes, write_frames, write_sequence

every_id = pytest.mark.parametrize("env_id", ENVIRONMENTS)


def play(env, choose, **reset):
    """The rewards and infos of one episode. `choose` takes the step's number."""
    env.reset(**reset)
    rewards, infos, over = [], [], False
    while not over:
        _, reward, terminated, over, info = env.step(choose(len(rewards)))
        assert not terminated
        rewards.append(reward)
        infos.append(info)
    return np.array(rewards), infos


def total_iou(infos):
    return sum(info["iou"] for info in infos)


def growing_patch(folder, length=30):
    frames, truth = moving_patch(length, step=(1, 0), growth=(1.02, 1.02))
    write_frames(folder, frames)
    write_boxes(folder / "groundtruth.txt", truth)
    return frames, truth


@every_id
@pytest.mark.parametrize("options", [{}, {"tracker": "dcf"}, {"augment": True, "run_in": 4}])
def test_the_defaults_earn_nothing_on_every_step(env_id, options):
    env = gym.make(env_id, reward="advantage", clip_length=12, **options)
    assert not play(env, lambda _: env.unwrapped.default_action, seed=0)[0].any()


@settings(max_examples=15)
@given(
    env_id=st.sampled_from(list(ENVIRONMENTS)),
    seed=st.integers(0, 1000),
    length=st.sampled_from([2, 9, 60]),
    cycle=st.lists(st.lists(st.sampled_from([-1.0, 0.3, 1.0]), min_size=5, max_size=5), min_size=1, max_size=4),
)
def test_no_policy_earns_other_than_its_gain_in_iou(env_id, seed, length, cycle):
    """Cycles of extreme actions are what would farm a one-frame advantage. The reference is the IoU reward's."""
    env = gym.make(env_id, reward="advantage", clip_length=length)
    rewards, infos = play(env, lambda step: cycle[step % len(cycle)], seed=seed)
    plain = gym.make(env_id, reward="iou", clip_length=length, patience=None)
    defaults = play(plain, lambda _: plain.unwrapped.default_action, seed=seed)[0]
    assert [info["default_iou"] for info in infos] == defaults.tolist()
    assert rewards.sum() == pytest.approx(total_iou(infos) - defaults.sum(), abs=1e-9)


def test_the_twin_is_the_deployed_tracker_at_its_defaults(tmp_path):
    frames, truth = growing_patch(tmp_path)
    env = gym.make(ADVANTAGE_ID, data=tmp_path, augment=False, downscale=False)
    infos = play(env, lambda _: np.ones(5))[1]
    expected = iou(follow(load_tracker("siam", "default"), frames, truth[0]), truth)[1:]
    assert [info["default_iou"] for info in infos] == pytest.approx(expected)


def test_losing_or_missing_the_target_neither_ends_an_episode_nor_pays(tmp_path):
    _, truth = write_sequence(tmp_path, length=30)
    truth[3:10, 0] += 500
    truth[12:] = np.nan
    write_boxes(tmp_path / "groundtruth_rect.txt", truth)
    env = gym.make("SiamHP-v0", data=tmp_path, reward="advantage", clip_length=30)
    rewards, infos = play(env, lambda _: np.ones(5), options={"start": 0})
    assert len(rewards) == 29
    assert rewards.sum() == pytest.approx(sum(info["iou"] - info["default_iou"] for info in infos))


def test_a_better_size_is_paid_for_at_once(tmp_path):
    growing_patch(tmp_path)
    env = gym.make(ADVANTAGE_ID, data=tmp_path, augment=False).unwrapped
    hold, follow_scale = np.array([0, -1, 0, 0, -1]), np.array([0, 1, 1, 0, -1])
    env.reset()
    for _ in range(3):
        env.step(hold)
    state = env.get_state()
    _, held, _, _, held_info = env.step(hold)
    env.set_state(state)
    _, followed, _, _, followed_info = env.step(follow_scale)
    assert followed - held > 10 * (followed_info["iou"] - held_info["iou"]) > 0


@pytest.mark.parametrize(("misplaced", "sign"), [(0, 1), (25, -1)])
def test_an_aged_template_is_paid_to_learn_from_a_good_box_and_charged_for_a_bad_one(tmp_path, misplaced, sign):
    frames, truth = moving_patch(60, step=(1, 0))
    truth[40:, 0] += misplaced
    write_frames(tmp_path, frames)
    write_boxes(tmp_path / "groundtruth.txt", truth)
    env, rewards = gym.make(ADVANTAGE_ID, data=tmp_path, augment=False).unwrapped, []
    env.reset()
    for _ in range(45):
        env.step([0, -1, 0, 0, -1])
    state = env.get_state()
    for rate in (-1, 1):
        env.set_state(state)
        rewards.append(env.step([0, -1, 0, 0, rate])[1])
    assert sign * (rewards[1] - rewards[0]) > 0.005


def test_the_template_rate_shows_in_the_return():
    """This target changes its look, so a template that never learns follows it worse."""
    env, start = gym.make(ADVANTAGE_ID), {"sequence": "lifelike-0", "start": 0}
    frozen, learning = (play(env, lambda _, rate=rate: [0, -1, 0, 0, rate], options=start)[0].sum() for rate in (-1, 1))
    assert learning > frozen + 5


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_batch_pays_what_single_environments_do(mode):
    envs, env = gym.make_vec(ADVANTAGE_ID, 3, clip_length=4, autoreset_mode=mode), gym.make(ADVANTAGE_ID, clip_length=4)
    envs.reset(seed=0)
    batched = [envs.step(np.ones((3, 5)))[1][2] for _ in range(7)]
    first, second = (play(env, lambda _: np.ones(5), seed=seed)[0].tolist() for seed in (2, None))
    assert batched[:3] == first and batched[3 + (mode == "NextStep") :][:3] == second


def test_the_id_augments_real_video_only(tmp_path):
    truth = growing_patch(tmp_path)[1]
    assert gym.make(ADVANTAGE_ID, data=tmp_path).reset(seed=0)[1]["box"] != pytest.approx(truth[0], abs=1)
    info = gym.make(ADVANTAGE_ID).reset(seed=0, options={"sequence": "lifelike-7", "start": 3})[1]
    assert info["box"] == pytest.approx(generated_dataset("train", "lifelike")[7].boxes[3])


@pytest.mark.parametrize("argument", ["reward", "observation", "generator", "augment"])
def test_an_unknown_word_is_refused(argument):
    with pytest.raises(InputError, match="nonsense"):
        gym.make(ADVANTAGE_ID, **{argument: "nonsense"})


def test_time_is_charged_at_its_price(tmp_path):
    (tmp_path / "costly.py").write_text(
        "from hpenv.trackers.siam import Siam\n"
        "class Costly(Siam):\n"
        "    counts_cost = True\n"
        "    def commit(self, state, look, values):\n"
        "        return super().commit(state, look, values) | {'cost': values[:, 2]}\n"
        "    def start(self, frames, boxes):\n"
        "        return super().start(frames, boxes) | {'cost': 0 * boxes[:, 0]}\n"
    )

    def first_reward(**arguments):
        env = gym.make("SiamHP-Advantage-v0", tracker=f"{tmp_path}/costly.py:Costly", **arguments)
        env.reset(seed=0)
        return env.step(np.ones(5))[1]

    # The scale rate stands for the cost: it is 1 at this action, and 0.59 for the twin.
    assert first_reward() - first_reward(time_price=0.1) == pytest.approx(0.041)
    assert first_reward(reward="iou") - first_reward(reward="iou", time_price=0.1) == pytest.approx(0.1)
    assert first_reward(reward=lambda info: 2, time_price=0.1) == pytest.approx(1.9)
    with pytest.raises(ValueError, match="counts its cost"):
        gym.make("SiamHP-v0", time_price=0.1)

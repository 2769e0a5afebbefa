from itertools import accumulate, pairwise

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.nn import functional

from hpenv import InputError, load_tracker
from hpenv.agents import Hindsight
from hpenv.controller import TrackerController
from hpenv.experiments.training.metatrain.clips import Episode
from hpenv.experiments.training.metatrain.objective import meta_losses
from hpenv.runtime import ZOO
from hpenv.trackers import make_tracker
from hpenv.trackers.base import joined
from hpenv.trackers.common.geometry import iou
from hpenv.trackers.roam import learner as learning
from hpenv.trackers.roam.backbones import EmbeddedBackbone, Sizes
from hpenv.trackers.roam.lstm import HIDDEN, CoordinateLstm, blank_memory
from hpenv.trackers.roam.model import FILTER_SPAN, Regression, Response, decode, encode
from hpenv.trackers.roam.samples import Samples, first_samples
from hpenv.trackers.roam.vgg import Vgg, vgg_layers
from tests.footage import follow, moving_patch, write_boxes, write_frames

TINY = Sizes(45, 4, 12, features=3, channels=2, taps=3, anchors=9, positions=9, target_cells=3, label_sharpness=20)
boxes = st.tuples(*[st.floats(-1e3, 1e3)] * 2, *[st.floats(0.1, 1e3)] * 2)


@given(boxes, boxes)
def test_box_coding_round_trips(box, anchor):
    box, anchor = torch.tensor([box, anchor], dtype=torch.float64)
    torch.testing.assert_close(decode(encode(box, anchor), anchor), box)


def test_box_codes_are_the_supplements():
    codes = encode(torch.tensor([12.0, 5, 8, 3]), torch.tensor([10.0, 8, 4, 6]))
    assert codes.tolist() == pytest.approx([0.5, -0.5, np.log(2), np.log(0.5)])


def smooth_features(sizes):
    """Zero near the edges, where a circular correlation would differ."""
    torch.manual_seed(0)
    coarse = functional.pad(torch.randn(1, sizes.features, 4, 4), (2, 2, 2, 2))
    return functional.interpolate(coarse, size=sizes.cells, mode="bicubic")


def two_layers(branch, weights, features, width, height):
    """The model as the paper gives it: a 1x1 convolution, then a filter resized to odd sides."""
    reduction, taps = (
        part.view(shape) for part, shape in zip(weights.split(branch.counts), branch.shapes, strict=True)
    )
    resized = functional.interpolate(taps, (height, width), mode="bilinear", antialias=True)
    reduced = functional.conv2d(features, reduction[..., None, None])
    return functional.conv2d(reduced, resized * taps[0, 0].numel() / (width * height), padding="same")


@pytest.mark.parametrize(("width", "height"), [(11, 11), (7, 19), (17, 9)])
def test_each_branch_is_two_convolutions_with_a_bilinearly_resized_filter(width, height):
    sizes = Sizes(0, 4, 65, 3, 2, 11, 9, 14, 8, 20)
    features, extent = smooth_features(sizes), torch.tensor([width, height]) / FILTER_SPAN
    for branch in (Response(sizes), Regression(sizes)):
        # Resizing can alias, and treats the rim in its own way, so this filter is smooth and fades out.
        fading = torch.hann_window(11, periodic=False)
        taps = (
            functional.interpolate(torch.randn(branch.outputs, 2, 3, 3), 11, mode="bicubic") * fading * fading[:, None]
        )
        weights = torch.cat([torch.randn(branch.counts[0]), taps.flatten()])
        expected = two_layers(branch, weights, features, width, height)
        if isinstance(branch, Response):
            found = branch.correlator(features, extent, torch.ones(1))(weights)
            grid = torch.cartesian_prod(branch.positions, branch.positions).flip(1).view(1, 14, 14, 2) / 32
            expected = functional.grid_sample(expected, grid, "bicubic", align_corners=True)
        else:
            anchors = torch.tensor([[[3, -5, *extent], [-6, 2, *extent]]])
            found = branch.codes(weights, branch.patches(features, anchors))
            expected = expected[0][:, [32 - 5, 32 + 2], [32 + 3, 32 - 6]].T
        assert (found - expected).abs().max() < 0.04 * expected.abs().max()


def test_the_lstm_is_torchs():
    ours, theirs = CoordinateLstm(5), torch.nn.LSTM(5, HIDDEN, 2).requires_grad_(False)
    halved = torch.tensor([1, 1, 0.5, 1]).repeat_interleave(HIDDEN)
    for number, layer in enumerate(ours.layers):
        weight = layer.weight.detach() * halved[:, None]
        getattr(theirs, f"weight_ih_l{number}").copy_(weight[:, :-HIDDEN] / (2 if number else 1))
        getattr(theirs, f"weight_hh_l{number}").copy_(weight[:, -HIDDEN:] / 2)
        getattr(theirs, f"bias_ih_l{number}").copy_(layer.bias.detach() * halved)
        getattr(theirs, f"bias_hh_l{number}").zero_()
    inputs, memory = torch.randn(4, 7, 5), blank_memory(torch.zeros(7))
    for step, expected in zip(inputs, theirs(inputs)[0], strict=True):
        found, memory = ours(step.T, memory)
        torch.testing.assert_close(2 * found.T, expected)


@pytest.fixture(params=["response", "regression"])
def tiny(request):
    """A learner with random parameters, an episode and a random filter scaling, in double precision."""
    torch.manual_seed(0)
    learner = learning.make_learners(TINY)[request.param].double()
    for name, parameter in learner.named_parameters():
        parameter.data = torch.tensor(-6.0).double() if name.endswith("common") else 0.2 * torch.randn_like(parameter)

    def samples():
        placed = torch.cat([torch.randn(2, 2), 3 + torch.rand(2, 2)], 1)
        return Samples(torch.randn(2, 3, 12, 12).double(), placed.double(), torch.tensor([3.0, 4]).double())

    episode = Episode(samples(), [samples() for _ in range(3)], [samples() for _ in range(3)])
    return learner, episode, torch.rand(sum(learner.branch.counts)).double() + 0.5


def slopes(function, parameter):
    """Along one random direction: by backpropagation, and by finite differences."""
    direction, start = torch.randn_like(parameter), parameter.data.clone()
    analytic = (torch.autograd.grad(function(), parameter)[0] * direction).sum().item()
    values = []
    for sign in (1, -1):
        parameter.data = start + sign * 1e-6 * direction
        values.append(function().item())
    parameter.data = start
    return analytic, (values[0] - values[1]) / 2e-6


def test_the_first_frames_meta_gradient_is_exact_to_second_order(tiny):
    learner, episode, scaling = tiny
    for parameter in (learner.reduction, learner.filter, *learner.first_rates.parameters()):
        analytic, numeric = slopes(lambda: meta_losses(learner, episode, scaling)[0], parameter)
        assert analytic == pytest.approx(numeric, rel=1e-5) and numeric != 0


def test_the_whole_meta_gradient_is_that_of_the_graph_with_its_dashed_paths_held_still(tiny, monkeypatch):
    learner, episode, scaling = tiny
    free = slopes(lambda: meta_losses(learner, episode, scaling)[-1], learner.filter)
    assert free[0] != pytest.approx(free[1], rel=1e-3)  # so the dropped paths are no small part

    tape, played = [], []

    def held(value):
        """The first run's value, as a constant."""
        if len(played) == len(tape):
            tape.append(value.detach())
        played.append(None)
        return tape[len(played) - 1]

    real = learning.value_and_gradient
    monkeypatch.setattr(learning, "value_and_gradient", lambda *given: tuple(map(held, real(*given))))
    learner.lstm.register_forward_pre_hook(lambda _, given: (held(given[0]), given[1]))

    def last_loss():
        played.clear()
        return meta_losses(learner, episode, scaling)[-1]

    for parameter in learner.parameters():
        analytic, numeric = slopes(last_loss, parameter)
        assert analytic == pytest.approx(numeric, rel=1e-4, abs=1e-8) and numeric != 0


def test_the_dropped_paths_carry_no_gradient(tiny):
    learner, episode, _ = tiny
    before = learner.begin(learner.branch.loss(*episode.first))
    weights, log_rates = (part.detach().requires_grad_() for part in before[:2])
    after = learner.update(
        learning.Progress(weights, log_rates, before.memory), learner.branch.loss(*episode.blocks[0])
    )
    probe = torch.randn_like(weights)
    to_weights, to_rates, to_lstm = torch.autograd.grad(
        after.weights @ probe, (weights, log_rates, learner.lstm.layers[0].weight), allow_unused=True
    )
    assert torch.equal(to_weights, probe) and to_rates is None and to_lstm.any()


def test_filter_scaling_changes_the_optimizers_task_but_not_the_model(tiny):
    learner, episode, scaling = tiny
    scaled, plain = (meta_losses(learner, episode, factors) for factors in (scaling, torch.ones_like(scaling)))
    assert scaled[1] != plain[1]
    learner.rate_bias.common.data -= 50
    torch.testing.assert_close(meta_losses(learner, episode, scaling), meta_losses(learner, episode, scaling**0))


def test_the_first_frames_nine_crops_hold_the_target_where_their_boxes_say(monkeypatch):
    frame, backbone, seen = np.zeros((300, 400, 3), np.uint8), EmbeddedBackbone(None, 1, "cpu"), []
    frame[100:160, 200:240] = 255
    monkeypatch.setattr(backbone, "_network", lambda crops: seen.extend(crops) or torch.zeros(9, 1, 1, 1))
    samples = first_samples(backbone, frame, np.array([200.0, 100, 40, 60]))
    sides = [((crop[62, :, 0] > 127).sum(), (crop[:, 62, 0] > 127).sum()) for crop in seen]
    np.testing.assert_allclose(sides, 4 * samples.boxes[:, 2:], atol=1.5)
    assert len(set(sides)) == 9


def weights_after(name, strength, length=7):
    controller, (frames, truth) = TrackerController(make_tracker(name), live=False), moving_patch(length)
    targets, values = controller.start(frames[:1], truth[:1]), controller.values(controller.default_action[None])
    first, values[0, -1] = targets.state["response.weights"], strength
    for frame in frames[1:]:
        targets = controller.act(targets, [frame], values)
    return np.linalg.norm(targets.state["response.weights"] - first)


@pytest.mark.parametrize("name", ["roam", "roam++", "roam-sgd2"])
def test_the_template_rate_is_the_strength_of_an_update_every_five_frames(name):
    assert 0 == weights_after(name, 0) == weights_after(name, 1, length=6)
    assert 1.5 < weights_after(name, 0.2) / weights_after(name, 0.1) < 2.1


def test_each_branch_keeps_its_own_interval_in_a_batch_of_targets_of_different_ages():
    controller, (frames, truth) = TrackerController(make_tracker("roam++"), live=False), moving_patch(27)
    tracker, values = controller.tracker, controller.values(controller.default_action[None])

    def step(state, seen):
        settings = values.repeat(len(seen), 0)
        return tracker.commit(state, tracker.look(state, seen, settings[:, 0]), settings)

    alone = list(accumulate(([frame] for frame in frames[1:]), step, initial=tracker.start(frames[:1], truth[:1])))
    for name, ages in (("response.weights", [5, 10, 15, 20, 25]), ("regression.weights", [20])):
        assert [age for age, (old, new) in enumerate(pairwise(alone)) if (old[name] != new[name]).any()] == ages
    ages = [3, 15, 20]
    together = step(joined([alone[age] for age in ages]), [frames[age + 1] for age in ages])
    np.testing.assert_equal(together, joined([alone[age + 1] for age in ages]))


def test_sgds_name_gives_its_steps_and_rate():
    assert weights_after("roam-sgd4@1e-7", 1) == pytest.approx(weights_after("roam-sgd2@2e-7", 1), rel=0.02)
    for name in ("roam-sgd", "roam-sgd0", "roam-sgd<steps>", "roam-sgd2@fast"):
        with pytest.raises(InputError, match="no tracker"):
            make_tracker(name)


def test_steps_that_diverge_are_dropped():
    frames, truth = moving_patch()
    assert iou(follow(load_tracker("roam-sgd32@100"), frames, truth[0]), truth).min() > 0.7


@pytest.mark.parametrize("growth", [(1.012, 0.992), (0.992, 1.012), (1.02, 0.985)])
def test_roam_plus_plus_stretches_its_box_the_way_that_the_target_does(growth):
    frames, truth = moving_patch(40, (1, 0), growth)
    width, height = follow(load_tracker("roam++"), frames, truth[0])[-1, 2:]
    assert max(width / height, height / width) > 1.8
    assert width / height == pytest.approx(truth[-1, 2] / truth[-1, 3], rel=0.15)


def test_the_shipped_policy_steers_roam_plus_plus_and_keeps_its_target():
    frames, truth = moving_patch(20, (2, 1), (1.02, 0.99))
    steered, fixed = (follow(load_tracker("roam++", name), frames, truth[0]) for name in ("naf", "default"))
    assert iou(steered, truth).mean() > 0.8 and not np.allclose(steered, fixed)


def test_an_agent_learns_to_steer_roam(tmp_path):
    """The target grows by 6% a frame, and the default scale step and rate follow at most 2%."""
    frames, truth = moving_patch(16, (2, 1), (1.06, 1.06))
    write_frames(tmp_path, frames)
    write_boxes(tmp_path / "groundtruth.txt", truth)
    env = gym.make("SiamHP-Live-v0", data=tmp_path, tracker="roam", patience=None)

    def mean_iou(policy):
        observation, overlaps = env.reset(seed=0)[0], []
        for _ in frames[1:]:
            observation, *_, info = env.step(policy(observation))
            overlaps.append(info["iou"])
        return np.mean(overlaps)

    agent, rng = Hindsight(env, seed=0, probe_rate=0.3, horizon=4), np.random.default_rng(0)
    unlearned = [agent.predict, lambda _: env.unwrapped.default_action, *[lambda _: rng.uniform(-1, 1, 5)] * 3]
    assert max(map(mean_iou, unlearned)) < 0.75
    assert mean_iou(agent.learn(120).predict) > 0.85


def test_weights_that_are_altered_or_misplaced_are_refused(tmp_path):
    content = bytearray((ZOO / "roam.safetensors").read_bytes())
    (tmp_path / "roam.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"embedded-int8\.onnx: no such file"):
        load_tracker("roam", weights=tmp_path)
    (tmp_path / "embedded-int8.onnx").write_bytes((ZOO / "embedded-int8.onnx").read_bytes())
    load_tracker("roam", weights=tmp_path)
    content[-100] ^= 1
    (tmp_path / "roam.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_tracker("roam", weights=tmp_path)
    save_file({"other": torch.zeros(1)}, tmp_path / "roam.safetensors")
    with pytest.raises(InputError, match="not ROAM's weights"):
        load_tracker("roam", weights=tmp_path)


def test_vgg_has_the_papers_sizes(tmp_path):
    stored = vgg_layers().state_dict(prefix="features.")
    assert [int(name.split(".")[1]) for name in stored][::2] == [0, 2, 5, 7, 10, 12, 14, 17, 19, 21]
    save_file(stored, tmp_path / "model.safetensors")
    backbone, (frames, _) = Vgg(tmp_path, 1, "cpu"), moving_patch(1)
    cell = backbone.cell(np.array([[20.0, 80]]))
    assert cell * 281 / 4 == pytest.approx(5 * 40)
    assert backbone(frames, np.array([[130.0, 130]]), np.tile(cell, (1, 2))).shape == (1, 512, 71, 71)
    regression = Regression(backbone.sizes)
    assert regression.shapes == ((64, 512), (4, 64, 21, 21)) and len(regression.pattern) == 32


def test_the_callers_torch_settings_neither_matter_nor_change():
    frames, truth = moving_patch(8)
    expected, random_state = follow(load_tracker("roam++"), frames, truth[0]), torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        with torch.inference_mode():
            np.testing.assert_array_equal(follow(load_tracker("roam++"), frames, truth[0]), expected)
        assert torch.get_num_threads() == 2 and torch.equal(torch.get_rng_state(), random_state)
    finally:
        torch.set_num_threads(1)

import pickle
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from hpenv import InputError, load_tracker
from hpenv.trackers import make_tracker
from hpenv.trackers.alexnet import alexnet
from hpenv.trackers.common.geometry import centres, crop, iou
from hpenv.trackers.contract import check_tracker
from hpenv.trackers.siam import Siam
from tests.footage import follow, scene
from tests.peers import red_dot, write_nano


@pytest.fixture(scope="module")
def tiny_nano(tmp_path_factory):
    return write_nano(tmp_path_factory.mktemp("nano"))


@pytest.fixture(scope="module")
def tiny_v3(tmp_path_factory):
    return write_nano(tmp_path_factory.mktemp("nano3"), v3=True)


def test_nano_follows_what_its_networks_find(tiny_nano):
    frames, truth = red_dot()
    assert iou(follow(load_tracker("nano", weights=tiny_nano), frames, truth[0]), truth).min() > 0.55


@pytest.mark.parametrize("grid", [16, 12])
@pytest.mark.parametrize("cells", [(0, 0), (2, -1), (-1, 2)])
def test_v3s_smaller_grid_is_centred_on_the_last_box(tiny_v3, grid, cells):
    """A box of 63.5 pixels has a template of 127, so a cell is 16 of the frame's pixels."""
    tracker, box = make_tracker("nano", tiny_v3), np.array([[118.25, 118.25, 63.5, 63.5]])
    frame, (x, y) = np.zeros((300, 300, 3), np.uint8), 150 + 16 * np.array(cells)
    frame[y - 16 : y + 16, x - 16 : x + 16, 2] = 255
    state = tracker.start([np.zeros_like(frame)], box) | {"grid": np.array([grid])}
    look = tracker.look(state, [frame], np.ones(1))
    assert divmod(look["maps"][0, 1].argmax(), 33) == (16 + 2 * cells[1], 16 + 2 * cells[0])
    moved = tracker.commit(state, look, np.array([[one.default for one in tracker.hyperparameters]]))
    np.testing.assert_allclose(centres(moved["box"]), [[x, y]])


def test_each_version_of_nano_has_its_own_defaults(tiny_nano, tiny_v3):
    for weights, penalty_k, size_rate in ((tiny_v3, 0.138, 0.348), (tiny_nano, 0.15, 0.385)):
        defaults = [one.default for one in make_tracker("nano", weights).hyperparameters]
        assert defaults == pytest.approx([1, np.exp(-penalty_k), size_rate, 0.455, 0])


def test_nano_keeps_the_contract(tiny_nano, tiny_v3):
    check_tracker(make_tracker("nano", tiny_nano))
    check_tracker(make_tracker("nano", tiny_v3))


def test_nano_refuses_files_that_do_not_belong_together(tiny_nano, tiny_v3, tmp_path):
    backbone = shutil.copy(tiny_nano / "nanotrack_backbone.onnx", tmp_path)
    head = shutil.copy(tiny_v3 / "nanotrack_head.onnx", tmp_path)
    with pytest.raises(InputError, match=r"backbone\.onnx: not the backbone for NanoTrack V3's head"):
        make_tracker("nano", tmp_path)
    shutil.copy(backbone, head)
    with pytest.raises(InputError, match=r"head\.onnx: not the head of NanoTrack V2 or V3"):
        make_tracker("nano", tmp_path)


@pytest.mark.parametrize("name", ["nano", "siamfc"])
def test_a_copy_continues_identically(name, tiny_nano, tmp_path):
    torch.save(alexnet().state_dict(), tmp_path / "siamfc.pth")
    frames, truth = scene(length=3)
    tracker = load_tracker(name, "default", tiny_nano if name == "nano" else tmp_path / "siamfc.pth")
    follow(tracker, frames[:2], truth[0])
    copies = pickle.loads(pickle.dumps(tracker)), deepcopy(tracker), tracker
    assert len({(one.update(frames[2]), one.confidence) for one in copies}) == 1


def test_nano_names_what_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"one \*backbone\*\.onnx"):
        make_tracker("nano", tmp_path)


LAYERS = [
    ((96, 3, 11, 11), 2, 1),
    ((256, 48, 5, 5), 1, 2),
    ((384, 256, 3, 3), 1, 1),
    ((384, 192, 3, 3), 1, 2),
    ((256, 192, 3, 3), 1, 2),
]


def test_siamfc_gives_the_response_of_its_checkpoint(tmp_path):
    torch.manual_seed(0)
    weights = {}
    for number, (shape, _, _) in enumerate(LAYERS, 1):
        weights[f"backbone.conv{number}.0.weight"] = (
            torch.randn(shape) / np.prod(shape[1:]) ** 0.5 / (2 if number > 1 else 30)
        )
        names = ["0.bias", *(["1.weight", "1.bias", "1.running_mean", "1.running_var"] if number < 5 else [])]
        weights |= {f"backbone.conv{number}.{name}": torch.rand(shape[0]) * 0.2 + 0.3 for name in names}
    torch.save(weights, tmp_path / "siamfc.pth")

    def embed(image):
        x = torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1)[None].float()
        for number, (_, stride, groups) in enumerate(LAYERS, 1):
            own = {name.split(".", 2)[2]: value for name, value in weights.items() if f"conv{number}" in name}
            x = nn.functional.conv2d(x, own["0.weight"], own["0.bias"], stride, groups=groups)
            if number < 5:
                x = nn.functional.batch_norm(
                    x, own["1.running_mean"], own["1.running_var"], own["1.weight"], own["1.bias"], eps=1e-6
                ).relu()
            x = nn.functional.max_pool2d(x, 3, 2) if number < 3 else x
        return x

    frames, box, centre = scene(length=2)[0], np.array([[100.0, 80, 40, 40]]), np.array([120.0, 100])
    expected = 0.001 * nn.functional.conv2d(
        embed(crop(frames[1], centre, 80 * 255 / 127, 255)), embed(crop(frames[0], centre, 80, 127))
    )
    tracker = make_tracker("siamfc", tmp_path / "siamfc.pth")
    state = tracker.start(frames[:1], box)
    look = tracker.look(state, frames[1:], np.array([1.04]))
    np.testing.assert_allclose(look["maps"][0, 1, ::2, ::2] * 20, expected[0, 0], rtol=1e-4)
    same_frame = tracker.look(state, frames[:1], np.array([1.04]))
    np.testing.assert_allclose(tracker.template_at(state, same_frame, box), state["template"], atol=2e-3)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_siamfc_runs_no_pickled_code(tmp_path):
    torch.save({"weight": Trap(tmp_path / "sprung")}, tmp_path / "trap.pth")
    with pytest.raises(InputError, match=r"trap\.pth"):
        make_tracker("siamfc", tmp_path / "trap.pth")
    assert not (tmp_path / "sprung").exists()


class ChangesItsState(Siam):
    def commit(self, state, look, hyperparameters):
        state["template"] *= 0.9
        return super().commit(state, look, hyperparameters)


class MixesRows(Siam):
    def commit(self, state, look, hyperparameters):
        return super().commit(state, look | {"maps": look["maps"][::-1]}, hyperparameters)


class SmallMaps(Siam):
    def look(self, state, frames, scale_step):
        return {"maps": np.zeros((len(frames), 3, 17, 17))}


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (ChangesItsState, "change their arguments"),
        (MixesRows, "others in its batch"),
        (SmallMaps, "'maps' with rows of shape"),
    ],
)
def test_the_contract_check_names_the_broken_rule(kind, rule):
    with pytest.raises(InputError, match=rule):
        check_tracker(kind())

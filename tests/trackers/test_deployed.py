import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from hpenv import InputError, load_tracker
from hpenv.controller import TrackerController
from hpenv.runtime import ZOO
from hpenv.trackers import make_tracker
from hpenv.trackers.common.embedded import Embedded
from hpenv.trackers.common.geometry import centres, iou
from hpenv.trackers.contract import check_tracker
from tests.footage import follow, moving_patch, scene


@pytest.fixture(scope="module", params=["siam", "dcf", "dcf++", "roam", "roam++"])
def tracker(request):
    return load_tracker(request.param, "default")


def test_it_keeps_the_contract(tracker):
    check_tracker(tracker.controller.tracker)


@pytest.mark.parametrize("step", [(0, 0), (5, 2), (-3, 4)])
def test_it_follows_a_moving_patch_to_a_pixel_or_two(tracker, step):
    frames, truth = moving_patch(step=step)
    assert np.abs(centres(follow(tracker, frames, truth[0])) - centres(truth)).max() < 2.5


@pytest.mark.parametrize("growth", [0.988, 1.015])
def test_it_follows_a_change_of_size(tracker, growth):
    frames, truth = moving_patch(50, (1, 0), (growth, growth), (50, 50))
    assert iou(follow(tracker, frames, truth[0])[-1], truth[-1]) > 0.55  # a fixed size gives 0.3 or less


def test_dcf_follows_a_change_of_shape():
    frames, truth = moving_patch(40, (1, 0), (1.012, 0.992))
    assert iou(follow(load_tracker("dcf"), frames, truth[0])[-1], truth[-1]) > 0.75


def test_dcf_finds_a_target_again_beyond_its_search_region():
    frames, truth = moving_patch(60, (4, 0), hidden=range(6, 24))
    assert iou(follow(load_tracker("dcf"), frames, truth[0])[-1], truth[-1]) > 0.7


def test_the_lost_flag_follows_the_target(tracker):
    frames, truth = moving_patch(6, (0, 0), hidden=[3])
    tracker.init(frames[0], truth[0])
    flags = [(tracker.update(frame), tracker.lost, tracker.confidence)[1:] for frame in frames[1:]]
    assert [lost for lost, _ in flags] == [False, False, True, False, False]
    assert 0 <= flags[2][1] < flags[1][1] <= 1


def test_several_targets_equal_one_at_a_time(tracker):
    frames, truth = scene()
    boxes = [truth[0], [20, 30, 50, 25]]
    together = follow(tracker, frames, boxes)
    for index, box in enumerate(boxes):
        np.testing.assert_array_equal(together[:, index], follow(tracker, frames, box))


FORMS = {
    "4-channel": lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
    "16-bit": lambda frame: frame.astype(np.uint16) * 257,
    "float": lambda frame: frame / 255,
    "int64": lambda frame: frame.astype(int),
    "PIL": lambda frame: Image.fromarray(frame[..., ::-1]),
    "PIL with alpha": lambda frame: Image.fromarray(frame[..., ::-1]).convert("RGBA"),
    "Fortran order": np.asfortranarray,
    "negative strides": lambda frame: frame[::-1].copy()[::-1],
}
GREY_FORMS = {
    "array": lambda grey: grey,
    "one channel": lambda grey: grey[..., None],
    "PIL": Image.fromarray,
    "16-bit PIL": lambda grey: Image.fromarray(grey.astype(np.uint16) * 257),
}


@pytest.mark.parametrize("form", FORMS)
def test_colour_forms_give_the_same_boxes(tracker, form):
    frames, truth = scene(length=4)
    np.testing.assert_array_equal(
        follow(tracker, list(map(FORMS[form], frames)), truth[0]), follow(tracker, frames, truth[0])
    )


@pytest.mark.parametrize("form", GREY_FORMS)
def test_grey_forms_give_the_same_boxes(tracker, form):
    frames, truth = scene(length=4)
    expected = follow(tracker, [frame[..., [1, 1, 1]] for frame in frames], truth[0])
    np.testing.assert_array_equal(
        follow(tracker, [GREY_FORMS[form](frame[..., 1]) for frame in frames], truth[0]), expected
    )


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((5, 5, 0, 9), "empty"),
        ((5, 5, -3, 9), "empty"),
        ((np.nan, 5, 9, 9), "not finite"),
        ((288, 5, 9, 9), "outside"),
        ((-9, 5, 9, 9), "outside"),
        ((1, 2, 3), "four numbers"),
    ],
)
def test_bad_boxes_are_refused(tracker, box, cause):
    with pytest.raises(InputError, match=cause):
        tracker.init(scene(length=1)[0][0], box)


@given(
    frames=st.lists(
        arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3))), min_size=3, max_size=3
    ),
    size=st.tuples(*[st.sampled_from([0.01, 1, 7, 300, 1e6])] * 2),
    action=arrays(float, (1, 5), elements=st.floats(-2, 2)),
)
@pytest.mark.filterwarnings("error")
def test_any_action_on_any_frame_gives_a_finite_box(tracker, frames, size, action):
    controller = TrackerController(tracker.controller.tracker, live=True)
    targets = controller.start(frames[:1], np.array([[-size[0] / 2, 0, *size]]))
    for frame in frames[1:] * 3:  # long enough for every tracker to learn
        targets = controller.see(targets, [frame])
        assert np.isfinite(controller.observation(targets)).all()
        targets = controller.act(targets, [frame], controller.values(action))
        assert np.isfinite(targets.state["box"]).all() and (targets.state["box"][:, 2:] > 0).all()


def test_int8_features_match_fp32():
    frames, truth = scene()
    quantised, exact = (Embedded(weights, 1)(frames, truth, [(0, 0)] * len(frames))[0] for weights in ("int8", "fp32"))
    assert (quantised * exact).sum(-1).mean() > 0.99


def test_int8_sums_cannot_overflow_without_vnni():
    graph = onnx.load(ZOO / "embedded-int8.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    largest = [
        np.abs(constants[node.input[3]].astype(int)).max() for node in graph.node if node.op_type == "QLinearConv"
    ]
    assert len(largest) == 9 and 2 * 255 * max(largest) < 2**15


def test_damaged_weights_are_named(tmp_path):
    (tmp_path / "half.onnx").write_bytes((ZOO / "embedded-int8.onnx").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"half\.onnx: not a usable"):
        make_tracker("siam", tmp_path / "half.onnx")

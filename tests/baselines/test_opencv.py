import shutil

import cv2
import numpy as np
import pytest

import hpenv
from hpenv import InputError
from hpenv.baselines.opencv import OpenCVTracker
from hpenv.trackers.common.geometry import iou
from tests.footage import write_frames
from tests.peers import red_dot, write_nano, write_vit


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder with NanoTrack V2's two files and TrackerVit's one."""
    folder = write_nano(tmp_path_factory.mktemp("models"))
    write_vit(folder / "vittrack.onnx")
    return folder


def opencvs_own(kind, models):
    parameters = getattr(cv2, kind).Params()
    if kind == "TrackerVit":
        parameters.net = str(models / "vittrack.onnx")
    else:
        parameters.backbone, parameters.neckhead = map(str, sorted(models.glob("nanotrack*")))
    return getattr(cv2, kind).create(parameters)


@pytest.mark.parametrize(
    ("name", "kind", "file"),
    [
        ("opencv-vit", "TrackerVit", ""),
        ("opencv-vit", "TrackerVit", "vittrack.onnx"),
        ("opencv-nano", "TrackerNano", ""),
    ],
)
def test_opencvs_score_is_the_confidence(models, tmp_path, name, kind, file):
    frames, truth = red_dot(hidden=(13, 14))
    write_frames(tmp_path, frames)
    rows = [step.rows[0] for step in hpenv.follow(tmp_path, truth[0], tracker=name, weights=models / file)]
    own, scores = opencvs_own(kind, models), [1]
    own.init(frames[0], tuple(truth[0].astype(int).tolist()))
    for frame in frames[1:]:
        own.update(frame)
        scores.append(own.getTrackingScore())
    assert [row.confidence for row in rows] == pytest.approx(scores)
    assert 0 < scores[-1] < np.median(scores)
    assert iou(np.array([row.box for row in rows]), truth)[:13].mean() > 0.5


def test_a_tracker_with_no_score_is_sure_until_it_reports_a_loss():
    (frames, truth), tracker = red_dot(), OpenCVTracker("opencv-mil")
    tracker.init(frames[0], truth[0])
    tracker.update(frames[1])
    assert (tracker.confidence, tracker.lost) == (1, False)


def test_opencv_nano_refuses_v3(tmp_path):
    OpenCVTracker("opencv-nano", write_nano(tmp_path))
    with pytest.raises(InputError, match=r"holds NanoTrack V3, and cv2\.TrackerNano runs only V2"):
        OpenCVTracker("opencv-nano", write_nano(tmp_path, v3=True))


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (None, "needs weights"),
        ("missing.onnx", "no such file or folder"),
        ("empty", "has 0 ONNX files"),
        (".", "has 2 ONNX files"),
        ("cut.onnx", "not a usable ONNX model"),
        ("other.onnx", "not cv2.TrackerVit's model"),
        ("vit.bin", "ends in .onnx"),
    ],
)
def test_opencv_vit_names_what_is_wrong_with_its_weights(models, tmp_path, capfd, weights, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.onnx").write_bytes((models / "vittrack.onnx").read_bytes()[:500])
    shutil.copy(models / "nanotrack_head.onnx", tmp_path / "other.onnx")
    shutil.copy(models / "vittrack.onnx", tmp_path / "vit.bin")
    with pytest.raises(InputError, match=cause) as raised:
        OpenCVTracker("opencv-vit", weights and tmp_path / weights)
    assert "\n" not in str(raised.value) and not capfd.readouterr().err

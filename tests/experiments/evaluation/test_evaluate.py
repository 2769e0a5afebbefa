import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import hpenv
from hpenv import load_tracker
from hpenv.experiments.evaluation import datasets
from hpenv.toolkit import Got10kTracker
from tests.footage import follow, scene, write_boxes, write_sequence

ALONE = ("--workers", 1)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def boxes(path):
    return np.loadtxt(path, delimiter=",")


@pytest.fixture
def played(monkeypatch):
    """The names of the sequences that were tracked, not reused."""
    names, play = [], datasets.play_sequence
    monkeypatch.setattr(datasets, "play_sequence", lambda *job: names.append(job[1].name) or play(*job))
    return names


def test_workers_give_the_deployed_trackers_boxes_and_score_agrees(dataset, hpenv_run, tmp_path):
    hpenv_run("evaluate", dataset, "--out", tmp_path / "run", "--workers", 2)
    frames, truth = scene(1, 30)
    np.testing.assert_allclose(
        boxes(tmp_path / "run/boxes/clip1.txt"), follow(load_tracker("dcf++"), frames, truth[0]), atol=1e-4
    )
    hpenv_run("score", dataset, tmp_path / "run", "--out", tmp_path / "score")
    assert summary(tmp_path / "score")["auc"] == summary(tmp_path / "run")["auc"] > 0.5
    assert (tmp_path / "run/plots/success.pdf").read_bytes().startswith(b"%PDF")


def test_got10ks_tracker_is_its_policys_own():
    assert Got10kTracker(policy="tuned").name.startswith("hpenv-dcf-")


def test_got10ks_loop_gives_the_same_boxes(dataset):
    frames, truth = scene(1, 30)
    found, _ = Got10kTracker().track(sorted(map(str, (dataset / "clip1/img").iterdir())), truth[0])
    np.testing.assert_array_equal(found, follow(load_tracker("dcf++"), frames, truth[0]))


@pytest.mark.parametrize(
    ("protocol", "figure", "runs"),
    [("tre", "auc", 11), ("sre", "auc", 12), ("vot", "accuracy", 1), ("got10k", "ao", 1)],
)
def test_each_protocol(dataset, hpenv_run, tmp_path, protocol, figure, runs):
    hpenv_run("evaluate", dataset, "--sequences", "clip1", "--protocol", protocol, "--out", tmp_path, *ALONE)
    assert summary(tmp_path)[figure] > 0.4
    assert summary(tmp_path)["coverage"] == "1 sequence of the 3 in the folder"
    with np.load(tmp_path / "records/clip1.npz") as record:
        assert sum(name.startswith("run:") for name in record) == runs


def test_opencvs_trackers_run(dataset, hpenv_run, tmp_path):
    hpenv_run("evaluate", dataset / "clip1", "--tracker", "opencv-mil", "--out", tmp_path)
    assert summary(tmp_path)["auc"] > 0.2


def test_a_test_sequence_is_tracked_and_packed_but_not_scored(hpenv_run, tmp_path):
    _, truth = write_sequence(tmp_path / "test/GOT-10k_Test_000001", pattern="{:08d}.jpg", annotation="groundtruth.txt")
    write_boxes(tmp_path / "test/GOT-10k_Test_000001/groundtruth.txt", truth[:1])
    hpenv_run("evaluate", tmp_path / "test", "--protocol", "got10k", "--out", tmp_path / "out")
    assert summary(tmp_path / "out")["auc"] is None and "1 of the 180" in summary(tmp_path / "out")["coverage"]
    with zipfile.ZipFile(tmp_path / "out/submission.zip") as archive:
        shapes = {name: np.loadtxt(archive.open(name), delimiter=",").shape for name in archive.namelist()}
    stem = "GOT-10k_Test_000001/GOT-10k_Test_000001"
    assert shapes == {f"{stem}_001.txt": (12, 4), f"{stem}_time.txt": (12,)}


def test_a_failed_run_has_no_report_and_resumes(dataset, hpenv_run, tmp_path, played):
    data, out = shutil.copytree(dataset, tmp_path / "data"), tmp_path / "out"
    hpenv_run("evaluate", data, "--out", out, *ALONE)
    (data / "clip1/img/0009.png").write_bytes(b"broken")
    assert "0009.png" in hpenv_run("evaluate", data, "--out", out, *ALONE, fails=True)
    assert not (out / "summary.json").exists() and not (out / "report.html").exists()
    shutil.copy(dataset / "clip1/img/0009.png", data / "clip1/img")
    (out / "records/clip2.npz").write_bytes(b"half")
    played.clear()
    hpenv_run("evaluate", data, "--out", out, *ALONE)
    assert played == ["clip1", "clip2"] and len(summary(out)["sequences"]) == 3


@pytest.mark.parametrize("change", [("--tracker", "siam"), ("--weights", "fp32"), ("--policy", "random")])
def test_another_method_reuses_nothing_and_loses_nothing(dataset, hpenv_run, tmp_path, played, change):
    hpenv_run("evaluate", dataset / "clip0", "--out", tmp_path)
    first = summary(tmp_path)
    hpenv_run("evaluate", dataset / "clip0", "--out", tmp_path, *change)
    assert played == ["clip0"] * 2 and summary(tmp_path / "earlier/1") == first


def test_other_work_is_never_overwritten(dataset, hpenv_run, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "holds other work" in hpenv_run("evaluate", dataset, "--out", tmp_path, fails=True)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_score_refuses_missing_and_short_results(dataset, hpenv_run, tmp_path):
    write_boxes(tmp_path / "mine/clip0.txt", np.ones((29, 4)))
    words = ("score", dataset, tmp_path / "mine", "--out", tmp_path / "out")
    assert "no boxes for 2 of 3" in hpenv_run(*words, fails=True)
    assert "clip0.txt: has 29 rows" in hpenv_run(*words, "--sequences", "clip0", fails=True)


def test_data_check_names_each_problem(dataset, hpenv_process, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    (data / "clip0/img/0030.png").unlink()
    (data / "clip1/groundtruth_rect.txt").unlink()
    process = hpenv_process("data", "check", data, *ALONE)
    printed = process.communicate()[0]
    assert process.returncode == 1 and "has 29 frames" in printed and "clip1: has no annotation" in printed


def test_real_video_gives_the_same_boxes_in_each_layout(shared, hpenv_run, tmp_path):
    source = tmp_path / "source"
    (source / "val").mkdir(parents=True)
    shutil.copy(shared / "video/unpack", source)
    for name in ("davis_libby", "vot_ball1"):
        (source / "val" / name).symlink_to(shared / "video/val" / name)
    found = []
    for layout in ("otb", "vot", "got10k"):
        subprocess.run([sys.executable, source / "unpack", "val", tmp_path / layout, "--layout", layout], check=True)
        hpenv_run("evaluate", tmp_path / layout, "--out", tmp_path / f"{layout}-out", *ALONE)
        found.append({path.name: path.read_text() for path in (tmp_path / f"{layout}-out/boxes").iterdir()})
    assert len(found[0]) == 2 and found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    "statement", ["from loose_parts import shift", "shift = __import__('importlib').import_module('loose_parts.shift')"]
)
def test_an_edit_between_two_calls_reaches_the_plugin(dataset, tmp_path, monkeypatch, statement):
    for name in ("loose_parts", "loose_parts.shift"):
        monkeypatch.setitem(sys.modules, name, None)  # so that it is gone after the test
        del sys.modules[name]
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "loose_parts").mkdir()
    (tmp_path / "mine.py").write_text(
        f"{statement}\nclass Shifted:\n    def init(self, frame, box): pass\n"
        "    def update(self, frame): return shift.X, 0, 9, 9\n"
    )
    for x in (1, 20):
        (tmp_path / "loose_parts/shift.py").write_text(f"X = {x}\n")
        result = hpenv.evaluate(dataset / "clip0", f"{tmp_path}/mine.py:Shifted", out=tmp_path / "out")
        assert result.boxes["clip0"][-1, 0] == x

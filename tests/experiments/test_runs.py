"""A run's identity, its lock, upgrades, learning curves and the export check."""

import json
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import hpenv
from hpenv import InputError, load_tracker
from hpenv.agents import DDPG, read_settings
from hpenv.agents.registry import find_agent
from hpenv.baselines.tuning import new_study
from hpenv.envs.ids import ADVANTAGE_ID, ENVIRONMENTS
from hpenv.experiments.benchmark import Benchmark, benchmark
from hpenv.experiments.report import page
from hpenv.experiments.training import runs
from hpenv.experiments.training.agent import Recipe, train
from hpenv.experiments.training.export_check import check_export
from hpenv.experiments.training.identity import described, files_digest
from hpenv.experiments.training.runs import claim, distinct_names
from hpenv.experiments.training.validation import Validation, fixed
from hpenv.experiments.tuning.agent import draw_settings, search_space
from hpenv.trackers.common.geometry import iou
from tests.footage import follow, replace_keeping_time, scene, write_boxes, write_sequence, write_video

STORED = Path(__file__).parents[1] / "stored"
CONSTANT = """
import torch
from hpenv.exporting import export_policy
import constant_helper

class Constant:
    search_space = {"window": [-1.0, 0.0, 1.0], "rate": {"low": -1.0, "high": 1.0}}

    def __init__(self, envs, steps, seed, window=0.5, rate=0.25):
        self.envs, self.net = envs, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1089, 5))
        self.net.requires_grad_(False)[1].weight.zero_()
        self.net[1].bias[:] = torch.tensor([constant_helper.STEP, 0, rate, window, 0])
    def learn(self, steps): pass
    def predict(self, observations): return self.net(torch.as_tensor(observations)).numpy()
    def save(self, path): path.write_text("nothing")
    def load(self, path): pass
    def export(self, path): export_policy(self.net, self.envs.single_observation_space, path)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, with a video, an agent and the module that it imports, a reward and a settings file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "constant_helper", raising=False)
    write_sequence(tmp_path / "videos/clip", 0, length=8)
    Path("mine.py").write_text(CONSTANT)
    Path("constant_helper.py").write_text("STEP = 0\n")
    Path("pay.py").write_text("def pay(info):\n    return info['iou']\n")
    Path("mine.toml").write_text("window = 0.25\n")
    return tmp_path


def append(name, text):
    with open(name, "a") as file:
        file.write(text)


def move_a_box():
    path = next(Path("videos").rglob("*.txt"))
    rows = path.read_text().splitlines()
    path.write_text("\n".join([*rows[:-1], rows[0]]) + "\n")


def swap_a_frame():
    first, second, *_ = sorted(Path("videos/clip/img").iterdir())
    shutil.copy(first, second)


CHANGES = {
    "videos or boxes": swap_a_frame,
    "or boxes": move_a_box,
    "agent's code": partial(append, "constant_helper.py", "STEP = 0.5\n"),
    "reward": partial(append, "pay.py", "def pay(info):\n    return 0\n"),
    "settings": partial(append, "mine.toml", "rate = 1\n"),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_changed_input_never_returns_the_old_result(project, hpenv_run, cause):
    words = ("train", "mine.py:Constant", "--data", "videos", "--reward", "pay.py:pay", "--settings", "mine.toml")
    words += ("--steps", 8, "--out", "out")
    hpenv_run(*words)
    policy = Path("out/policy.onnx").stat().st_mtime_ns
    hpenv_run(*words)
    CHANGES[cause]()
    assert cause in hpenv_run(*words, fails=True) and Path("out/policy.onnx").stat().st_mtime_ns == policy


def test_tune_and_benchmark_see_changes_too_and_keep_their_results(project, hpenv_run):
    tune = ("tune", "--data", "videos", "--trials", 1, "--clips", 1, "--workers", 1, "--out", "tuned")
    benchmark = ("benchmark", "--test", "videos", "--agents", "mine.py:Constant", "--steps", 8, "--workers", 1)
    hpenv_run(*tune)
    hpenv_run(*benchmark, "--out", "out")
    swap_a_frame()
    CHANGES["agent's code"]()
    assert "videos or boxes" in hpenv_run(*tune, fails=True)
    assert "agent's code" in hpenv_run(*benchmark, "--out", "out", fails=True) and Path("out/report.html").exists()


def test_an_agent_that_failed_at_once_can_be_mended(project, hpenv_run):
    words = ("train", "mine.py:Constant", "--data", "videos", "--steps", 8, "--out", "out")
    assert "unexpected keyword argument 'colour'" in hpenv_run(*words, "--set", "colour=1", fails=True)
    Path("mine.py").write_text(CONSTANT.replace("steps): pass", "steps): 1 / 0"))
    with pytest.raises(ZeroDivisionError):
        hpenv_run(*words)
    Path("mine.py").write_text(CONSTANT)
    hpenv_run(*words)


@pytest.mark.parametrize("is_large", [False, True])
def test_files_are_known_by_their_contents(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr("hpenv.experiments.training.identity.MOST_BLOCKS", 4)
        monkeypatch.setattr("hpenv.experiments.training.identity.SAMPLED_BLOCKS", 2)
    video, content = tmp_path / "v.y4m", np.random.default_rng(0).bytes(500_000)
    video.write_bytes(content)
    before = files_digest([video])
    (tmp_path / "copy").mkdir()
    assert files_digest([Path((shutil.copy2 if is_large else shutil.copy)(video, tmp_path / "copy"))]) == before
    replace_keeping_time(video, content[::-1] if is_large else content[:-1] + b"x")
    assert files_digest([video]) != before


def test_boxes_that_moved_to_other_frames_are_other_data(project, hpenv_run):
    words = ("train", "mine.py:Constant", "--data", "videos", "--steps", 8, "--out", "out")
    truth = Path("videos/clip/groundtruth_rect.txt")
    truth.write_text("".join(f"{frame},1,90,90,40,40,1,-1,-1,-1\n" for frame in range(1, 6)))
    hpenv_run(*words)
    truth.write_text("".join(f"{frame},1,90,90,40,40,1,-1,-1,-1\n" for frame in range(2, 7)))
    assert "videos or boxes" in hpenv_run(*words, fails=True)


def test_policies_and_videos_of_like_names_get_their_own_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["a.mp4", "a.avi"]):
        frames, truth = scene(number, 8)
        write_video(Path("videos", name), frames)
        write_boxes(Path("videos", f"{name}.txt"), truth)
    policies = {"x/y/p.onnx": "tuned", "x_y/p.onnx": "td3"}
    for path, name in policies.items():
        Path(path).parent.mkdir(parents=True)
        shutil.copy(Path(hpenv.__file__).parent / f"zoo/policies/siam/{name}.onnx", path)
    methods = benchmark(Benchmark(tuple(policies), test="videos"), "out").methods
    for path in policies:
        alone = hpenv.evaluate("videos", "siam", path, out="alone")
        assert alone.auc == methods[path]["auc"] == hpenv.score("videos", "alone").summary()["auc"]
        assert len({row["auc"] for row in alone.rows}) == len(list(Path("alone/boxes").iterdir())) == 2
    assert methods["x/y/p.onnx"]["auc"] != methods["x_y/p.onnx"]["auc"]


@pytest.mark.parametrize("command", ["evaluate", "score"])
def test_evaluate_and_score_hold_the_lock(project, hpenv_run, monkeypatch, command):
    words = (
        ("evaluate", "videos", "--workers", 1)
        if command == "evaluate"
        else ("score", "videos", "videos/clip/groundtruth_rect.txt")
    )
    refusals = []
    monkeypatch.setattr(page, "publish", lambda *_: refusals.append(hpenv_run(*words, "--out", "out", fails=True)))
    hpenv_run(*words, "--out", "out")
    assert len(refusals) == 1 and "another run is writing" in refusals[0]


def test_functions_are_told_apart_by_what_they_captured():
    def paying(weight):
        return lambda info: weight * info["iou"]

    assert described(paying(1)) == described(paying(1)) != described(paying(2))
    assert described(partial(paying, 1)) == described(partial(paying, 1)) != described(partial(paying, 2))


def test_a_second_run_is_locked_out_until_the_first_ends(tmp_path, hpenv_process):
    with claim(tmp_path, "tune", {}, ()):
        second = hpenv_process("tune", "--trials", 1, "--out", tmp_path)
        assert "another run is writing there" in second.communicate()[0] and second.returncode == 1
    with claim(tmp_path, "tune", {}, ()):
        pass


def test_names_never_collide():
    labels = ["x/y/p.onnx", "x_y/p.onnx", "X_y/p.onnx", "..", "é" * 300, "é" * 301, "siam + naf"]
    names = distinct_names(labels)
    assert len({name.casefold() for name in names.values()}) == len(labels) and names["siam + naf"] == "siam_+_naf"
    assert all(len(name.encode()) < 255 and name.strip(".") for name in names.values())


def stop_after(steps):
    def on_progress(done):
        if done >= steps:
            raise KeyboardInterrupt

    return on_progress


def test_an_unfinished_run_resumes_after_an_upgrade_with_the_settings_it_began_with(tmp_path, monkeypatch):
    recipe, out = Recipe("ddpg", 24, val_clips=0), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        train(recipe, out, stop_after(8))
    (tmp_path / "ddpg.toml").write_text("[iou]\nlayers = [3]\n")
    monkeypatch.setattr(DDPG, "settings_file", tmp_path / "ddpg.toml")
    with pytest.raises(InputError, match="settings file"):  # within one version, that is the user's edit
        train(recipe, out)
    first, later = runs.release(), {"version": "99", "source": "new"}
    monkeypatch.setattr(runs, "release", lambda: later)
    assert [point["step"] for point in train(recipe, out)["curve"]] == [8, 16, 24]
    assert json.loads((out / "run.json").read_text())["releases"] == [first, later]


def test_a_run_folder_of_format_1_resumes(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(STORED / "1/naf/checkpoint.pt", tmp_path / "checkpoints/32.pt")
    marker = json.loads((STORED / "1/run.json").read_text())
    marker["settings"]["steps"] = 48
    (tmp_path / "run.json").write_text(json.dumps(marker))
    (tmp_path / "progress.json").write_text('{"steps": 32, "seconds": 1.0, "curve": [{"step": 32}]}')
    recipe = Recipe("naf", 48, settings={"warm_start_batches": 20})
    with pytest.raises(InputError, match="another reward"):
        train(replace(recipe, config={"reward": "advantage"}), tmp_path)
    assert [point["step"] for point in train(recipe, tmp_path)["curve"]] == [32, 40, 48]
    assert len(json.loads((tmp_path / "run.json").read_text())["releases"]) == 2


def test_a_finished_run_of_format_1_is_refused_once_its_video_is_newer(project):
    recipe = Recipe("mine.py:Constant", 8, config={"data": "videos"})
    train(recipe, "out")
    old = json.dumps({"format": 1, "command": "train", "settings": {"steps": 8}})
    Path("out/run.json").write_text(old)
    assert train(recipe, "out")["steps"] == 8
    Path("out/run.json").write_text(old)
    later = Path("out/policy.onnx").stat().st_mtime + 5
    os.utime(next(Path("videos/clip/img").iterdir()), (later, later))
    with pytest.raises(InputError, match=r"ended before .* changed"):
        train(recipe, "out")


def test_the_curve_starts_at_zero_has_no_short_end_and_does_not_disturb_training(dataset, tmp_path):
    class Drawing(DDPG):
        def predict(self, observations):
            torch.rand(1)
            return super().predict(observations)

        def explore(self, observations):
            return super().explore(observations) * torch.rand(1).item()

    recipe = Recipe(Drawing, 170, config={"data": dataset}, settings={"gradient_steps": 0.1})
    curve = train(recipe, tmp_path / "with")["curve"]
    validated = [point["step"] for point in curve if "validation_gain" in point]
    assert (len(validated), validated[0], validated[-1]) == (11, 0, 170)
    assert np.diff([point["step"] for point in curve]).min() == 8
    train(replace(recipe, val_clips=0), tmp_path / "without")
    assert (tmp_path / "with/policy.onnx").read_bytes() == (tmp_path / "without/policy.onnx").read_bytes()


def test_validation_is_what_a_deployed_tracker_scores_on_those_clips(tmp_path):

    overlaps = []
    for number, length in enumerate((6, 11)):
        write_sequence(tmp_path / f"clip{number}", number, length=length)
        frames, truth = scene(number, length)
        overlaps += list(iou(follow(load_tracker("siam", "default"), frames, truth[0]), truth)[1:])
    validation = Validation("SiamHP-v0", {"augment": True, "downscale": False}, tmp_path, 2, 100)
    assert validation.default_iou == pytest.approx(np.mean(overlaps), abs=1e-3)
    assert validation.gain(fixed(validation.config.controller.default_action)) == 0
    assert validation.gain(fixed(np.ones(5))) != 0


def test_options_left_out_take_the_ids_own_defaults(dataset, hpenv_run, tmp_path):
    words = ("train", "ddpg", "--env", ADVANTAGE_ID, "--data", dataset, "--steps", 8, "--out")
    hpenv_run(*words, tmp_path / "a")
    hpenv_run(*words, tmp_path / "b", "--reward", "iou", "--observation", "maps", "--patience", 3)
    own, changed = (json.loads((tmp_path / name / "run.json").read_text())["settings"] for name in "ab")
    for name in ("reward", "observation", "clip_length", "patience"):
        assert own[name] == ENVIRONMENTS[ADVANTAGE_ID][name]
    assert (changed["reward"], changed["observation"], changed["patience"]) == ("iou", "maps", 3)


@pytest.mark.parametrize("error", [0.1, np.nan])
def test_the_export_check_fails_on_a_single_wrong_action(dataset, error):
    class Still:
        def predict(self, observations):
            return np.zeros((len(observations), 5))

    def exported(observations, memory):
        actions = Still().predict(observations)
        actions[1, 3] = next(errors)
        return actions, memory

    envs, errors = gym.make_vec("SiamHP-v0", 2, data=dataset, autoreset_mode="SameStep"), iter([0] * 7 + [error])
    check_export(Still(), exported, envs, 4)
    with pytest.raises(InputError, match="does not give the actions"):
        check_export(Still(), exported, envs, 4)


def test_an_export_from_python_is_a_policy_for_its_tracker(dataset, tmp_path):
    DDPG(gym.make(ADVANTAGE_ID, data=dataset)).export(tmp_path / "policy.onnx")
    frames, truth = scene(length=3)
    assert len(follow(load_tracker("siam", tmp_path / "policy.onnx"), frames, truth[0])) == 3
    with pytest.raises(InputError, match="made for the tracker siam"):
        load_tracker("dcf", tmp_path / "policy.onnx")


def test_tuning_an_agent_starts_from_its_settings_resumes_and_writes_a_file_for_train(project, hpenv_run):
    write_sequence(project / "val/clip", 1, length=12)
    words = ("tune", "mine.py:Constant", "--data", "videos", "--steps", 8, "--clips", 1, "--workers", 1)
    assert "give --val" in hpenv_run(*words, "--out", "no", fails=True)
    assert "not held out" in hpenv_run(*words, "--val", "videos", "--out", "no", fails=True)
    hpenv_run(*words, "--val", "val", "--trials", 2, "--out", "out")
    begun = json.loads(Path("out/summary.json").read_text())["trials"]
    shutil.rmtree("out/trials")
    hpenv_run(*words, "--val", "val", "--trials", 5, "--out", "out")
    found = json.loads(Path("out/summary.json").read_text())
    gains = [trial["gain"] for trial in found["trials"]]
    assert found["trials"][:2] == begun and sorted(os.listdir("out/trials")) == ["2", "3", "4"]
    assert begun[0]["settings"] == {"window": 0.5, "rate": 0.25} and len(set(gains)) > 1
    options = {"config": {"data": "videos"}, "val": "val", "val_clips": 1}

    again = train(Recipe("mine.py:Constant", 8, settings=read_settings("out/settings.toml"), **options), "again")
    assert again["curve"][-1]["validation_gain"] == pytest.approx(max(gains))


@pytest.mark.parametrize("agent", ["naf", "ddpg", "td3", "sac", "ppo", "hindsight", "ars"])
def test_each_shipped_search_space_gives_valid_settings(agent):

    kind, study = find_agent(agent)[0], new_study("random", 0)
    drawn = {kind.Settings.of(draw_settings(study, search_space(kind))[1]) for _ in range(10)}
    assert len(drawn) == 10


def test_a_benchmark_measures_its_baselines_on_the_curves_clips(project):

    write_sequence(project / "test/clip", 1, length=5)
    plan = Benchmark(("mine.py:Constant",), 8, config={"data": "videos"}, test="test", val_clips=1)
    with pytest.raises(InputError, match="is in --val too"):
        benchmark(replace(plan, val="test"), "out")
    gains = benchmark(plan, "out").reference_gains
    assert gains.keys() == {"default", "tuned", "oracle"} and gains["oracle"] > gains["default"] == 0

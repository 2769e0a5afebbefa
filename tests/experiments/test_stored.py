"""Files that earlier releases wrote must keep opening. Never regenerate a sample: add one for each new version."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from hpenv import InputError, load_tracker
from hpenv.agents.checkpoints import restore_checkpoint
from hpenv.agents.registry import find_agent
from hpenv.data.generated import generated_dataset
from hpenv.experiments.evaluation.records import read_record
from hpenv.experiments.training.loop import run_resumably
from hpenv.experiments.training.metatrain.clips import Episodes
from hpenv.experiments.training.metatrain.trainer import MetaTrainer
from hpenv.experiments.training.refiner.bank import load_bank
from hpenv.experiments.training.runs import claim
from hpenv.experiments.training.weights import WeightTraining
from hpenv.policies import OnnxPolicy
from hpenv.trackers.common.geometry import iou
from hpenv.trackers.roam.weights import load_weights
from tests.footage import follow, moving_patch

STORED = Path(__file__).parents[1] / "stored" / "1"


@pytest.mark.parametrize("name", ["naf", "td3", "hindsight"])
def test_a_checkpoint_gives_its_policy_and_learns_on(name):
    envs = gym.make_vec("SiamHP-v0", 8, autoreset_mode="SameStep")
    agent, observations = find_agent(name)[0](envs, 64, 1), envs.reset(seed=0)[0]
    agent.load(STORED / name / "checkpoint.pt")
    actions, _ = OnnxPolicy(STORED / name / "policy.onnx")(observations, {})
    np.testing.assert_allclose(agent.predict(observations), actions, atol=1e-4)
    agent.learn(8)


def test_roams_weights_and_their_network_track():
    frames, truth = moving_patch()
    assert iou(follow(load_tracker("roam++", weights=STORED / "roam"), frames, truth[0]), truth).mean() > 0.8


def test_a_meta_training_checkpoint_holds_those_weights_and_learns_on(tmp_path):
    learners, backbone, _ = load_weights(STORED / "roam", 1)
    trainer = MetaTrainer(Episodes(generated_dataset("train"), backbone, []), 0)
    shutil.copy(STORED / "roam/checkpoint.pt", tmp_path)
    run_resumably(WeightTraining(trainer, lambda done: trainer.run(done, 2400), tmp_path), 2400)
    torch.testing.assert_close(trainer.learners.state_dict(), learners.state_dict(), rtol=0, atol=0)
    assert len(trainer.step(2401, 2500)) == 4 and not torch.equal(
        trainer.learners.response.head, learners.response.head
    )


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "half.pt").write_bytes((STORED / "naf" / "checkpoint.pt").read_bytes()[:999])
    with pytest.raises(InputError, match=r"half\.pt: not a readable checkpoint"):
        restore_checkpoint(tmp_path / "half.pt", dict)


def test_a_record_holds_what_its_summary_says():
    with np.load(STORED / "record.npz") as stored:
        key = json.loads(stored["header"].item())["key"]
    record, summary = read_record(STORED / "record.npz", key), json.loads((STORED / "summary.json").read_text())
    assert record.fps == pytest.approx(summary["fps"])
    assert len(record.runs[0].boxes) == len(record.traces["window_weight"]) == summary["sequences"]["clip"]["frames"]


def test_a_run_folder_is_recognised_and_a_later_one_refused(tmp_path):
    marker = json.loads(Path(shutil.copy(STORED / "run.json", tmp_path)).read_text())
    with pytest.raises(InputError, match="another seed"):
        claim(tmp_path, "train", marker["settings"] | {"seed": 7}, ())
    (tmp_path / "run.json").write_text(json.dumps(marker | {"format": 99}))
    with pytest.raises(InputError, match="format version is 99"):
        claim(tmp_path, "train", marker["settings"], ())


@pytest.mark.parametrize("name", ["naf", "sac", "ppo"])
def test_a_run_folder_of_format_2_gives_its_policy_and_learns_on(name, tmp_path):
    folder = shutil.copytree(STORED.with_name("2") / name, tmp_path / name)
    recorded = json.loads((folder / "run.json").read_text())["settings"]
    with claim(folder, "train", recorded, ("policy.onnx",)):
        envs = gym.make_vec("SiamHP-v0", 8)
        agent = find_agent(name)[0](envs, **recorded["settings"]).load(folder / "checkpoints/16.pt")
    observations = envs.reset(seed=0)[0]
    actions, _ = OnnxPolicy(folder / "policy.onnx")(observations, {})
    np.testing.assert_allclose(agent.predict(observations), actions, atol=1e-4)
    assert not np.array_equal(agent.learn(16).predict(observations), actions)


def test_stored_examples_open():
    views = load_bank([STORED.with_name("2") / "examples-0.npz"])
    assert views.label.tolist() == [1, 0] and views.box[0, 2] / views.box[0, 3] == pytest.approx(101 / 81)

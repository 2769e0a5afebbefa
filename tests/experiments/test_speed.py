"""That the speed benchmark runs what it names. Nothing here depends on how fast."""

import json
import sys

import pytest

from hpenv import InputError
from hpenv.data import open_dataset
from hpenv.experiments.speed.inputs import Inputs
from hpenv.experiments.speed.jobs import measure


def test_inputs_have_the_size_asked_for(dataset, tmp_path):
    made = open_dataset(Inputs(open_dataset(dataset), tmp_path).dataset(3, 70))
    assert [sum(1 for _ in sequence.frames()) for sequence in made] == [70] * 3
    assert (made[0].boxes[30] == made[0].boxes[28]).all()  # it has turned back


def test_memory_counts_a_jobs_children_and_a_failure_is_no_timing(tmp_path):
    child = "import time; held = b'x' * 200_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert 200 < measure([sys.executable, "-c", parent], tmp_path / "cache")["megabytes"] < 260
    with pytest.raises(InputError, match="no good"):
        measure([sys.executable, "-c", "raise SystemExit('no good')"], tmp_path / "cache")


def test_both_tables_are_written(dataset, hpenv_run, tmp_path):
    hpenv_run("speed", "--data", dataset, "--only", "roam++", "--rounds", 1, "--out", tmp_path / "steps.json")
    rows = json.loads((tmp_path / "steps.json").read_text())["steps_per_second"]
    assert list(rows) == ["roam++ update", "roam++ update, naf policy"]
    hpenv_run("speed", "--data", dataset, "--jobs", "--only", "import", "--out", tmp_path / "jobs.json")
    assert [job["size"] for job in json.loads((tmp_path / "jobs.json").read_text())["jobs"]] == [100, 1000]


def test_the_advantage_id_and_worker_processes_are_timed(dataset, hpenv_run, tmp_path):
    rows = "real video,16 in 2 processes"
    hpenv_run("speed", "--data", dataset, "--only", rows, "--rounds", 1, "--out", tmp_path / "steps.json")
    assert len(json.loads((tmp_path / "steps.json").read_text())["steps_per_second"]) == 2

"""The distribution as users get it: built, installed elsewhere, and run away from the checkout."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.footage import moving_patch, write_video

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.xdist_group("packaging")

# Any attempt to reach a host fails the run, in the workers too.
OFFLINE = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(70))
"""


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that a commit would hold."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "."), (*author, "commit", "--message", "Everything")):
        call("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_offline_beside_other_distributions(source, repository, dataset, tmp_path):
    venv, work = tmp_path / "venv", tmp_path / "work"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    packages, python = next(venv.glob("lib/*/site-packages")), venv / "bin/python"
    # The dependencies are borrowed as a plain path, which leaves out the editable install's hook.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    for name in ("agents", "baselines"):
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text("OWNER = 'theirs'")
    pip, offline = (python, "-m", "pip"), ("--no-deps", "--no-index", "--no-build-isolation")
    wanted = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)
        (wanted,) = tmp_path.glob("*.whl")
    call(*pip, "install", *offline, "--ignore-installed", wanted, cwd=tmp_path)
    (tmp_path / "sitecustomize.py").write_text(OFFLINE)

    write_video(work / "video.mp4", moving_patch(8)[0])
    place = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    assert str(packages) in call(python, "-c", "import hpenv; print(hpenv.__file__)", **place)
    command = venv / "bin/hpenv"
    call(command, "benchmark", "--agents", "ddpg", "--steps", 16, "--test", dataset, "--out", "runs", **place)
    assert json.loads((work / "runs/summary.json").read_text())["methods"]["default"]["auc"] > 0.3
    tracker = "dcf" if source == "wheel" else "roam++"
    call(command, "track", "video.mp4", "--box", "110,110,40,40", "--tracker", tracker, "--out", "boxes.txt", **place)
    assert len((work / "boxes.txt").read_text().splitlines()) == 8

    theirs = "import agents, baselines; print(agents.OWNER, baselines.OWNER)"
    assert call(python, "-c", theirs, **place) == "theirs theirs\n"
    call(*pip, "uninstall", "--yes", "hpenv", cwd=tmp_path)
    assert call(python, "-c", theirs, **place) == "theirs theirs\n"

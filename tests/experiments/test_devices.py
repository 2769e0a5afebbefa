import pytest
import torch

from tests.experiments.test_training import FAST, quick
from tests.simulated_device import NAME, simulated_device

COMMANDS = [("train", agent, "--steps", 64, *quick(agent)) for agent in FAST]
COMMANDS += [("pretrain", "--steps", 2), ("metatrain", "--steps", 1)]


def test_the_simulation_is_as_strict_as_a_gpu():
    with simulated_device():
        there = torch.ones(3, device=NAME) * 2
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(3)
        with pytest.raises(TypeError):
            there.numpy()
        assert (there.cpu() + torch.ones(3)).numpy().tolist() == [3, 3, 3]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(map(str, words[:2])))
def test_learning_happens_on_the_device(words, dataset, hpenv_run, tmp_path):
    with simulated_device() as placement:
        hpenv_run(*words, "--data", dataset, "--device", NAME, "--out", tmp_path)
    assert placement.products > 0


@pytest.mark.parametrize("words", [COMMANDS[0], *COMMANDS[-2:]], ids=lambda words: words[0])
@pytest.mark.parametrize("device", ["cuda:99", "graphics"])
def test_a_missing_device_is_named(words, device, hpenv_run, tmp_path):
    assert f"--device {device}" in hpenv_run(*words, "--device", device, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()

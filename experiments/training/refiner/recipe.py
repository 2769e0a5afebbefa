"""One run of the refiner's training, from a folder of examples to a folder of weights."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hpenv.agents.networks import checked_device
from hpenv.errors import InputError
from hpenv.experiments.training.identity import files_digest
from hpenv.experiments.training.loop import OnProgress, run_resumably
from hpenv.experiments.training.refiner.bank import load_bank
from hpenv.experiments.training.refiner.examples import SUFFIX
from hpenv.experiments.training.refiner.export import export_refiner
from hpenv.experiments.training.refiner.mobilenet import HUB_MODEL
from hpenv.experiments.training.refiner.rendering import Batches
from hpenv.experiments.training.refiner.scenes import CROPS, Scenes
from hpenv.experiments.training.refiner.trainer import Trainer, network_input
from hpenv.experiments.training.runs import LOGS, claim
from hpenv.experiments.training.weights import OUTPUTS, WeightTraining
from hpenv.hub import downloaded
from hpenv.machine import keep_freed_memory
from hpenv.trackers.common.refiner import FILES

OBJECTS = 16  # in a batch
CALIBRATION_BATCHES = 8


@dataclass(frozen=True)
class RefinerRecipe:
    examples: Path
    steps: int
    seed: int = 0
    device: str = "cpu"
    backbone: str | None = None  # a file of the hub's model, or "none" for random weights
    objects: int = OBJECTS


def train_refiner(recipe: RefinerRecipe, out: Path, on_progress: OnProgress | None = None) -> None:
    """Train, or resume."""
    if not (files := sorted(recipe.examples.glob(f"[!.]*{SUFFIX}"))):
        raise InputError(f"{recipe.examples}: holds no files from `hpenv pack`")
    device = checked_device(recipe.device)
    keep_freed_memory()
    trainer, start = Trainer(recipe.seed, device), []
    if recipe.backbone != "none":
        start = [Path(recipe.backbone or downloaded(HUB_MODEL, "give its file as --backbone"))]
        trainer.network.encoder.backbone.load_pretrained(start[0])
        if device == "cpu":
            trainer.network.encoder.backbone.freeze_generic_parts()
    identity: dict[str, object] = {"steps": recipe.steps, "seed": recipe.seed, "number of objects": recipe.objects}
    identity |= {"version of the examples": files_digest(files), "backbone": files_digest(start)}
    with claim(out, "pretrain --examples", identity, (*FILES.values(), *OUTPUTS)):
        batches = Batches(Scenes(load_bank(files), recipe.objects, recipe.seed))
        training = WeightTraining(trainer, lambda done: trainer.run(batches, done, recipe.steps), out)
        run_resumably(training, recipe.steps, out / LOGS, on_progress)
        calibration = np.concatenate([np.split(batches[step][0], CROPS) for step in range(CALIBRATION_BATCHES)], 1)
        export_refiner(trainer.network.cpu(), network_input(torch.from_numpy(calibration).flatten(0, 1)), out)

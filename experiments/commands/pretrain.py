"""`hpenv pretrain`"""

import os
from argparse import Namespace

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from agents.learning.common import read_checkpoint, write_checkpoint
from experiments.console import progress_bar
from experiments.folders import claim
from experiments.jobs import usable_cores
from experiments.pretrain.export import export_networks
from experiments.pretrain.trainer import Batches, Trainer
from experiments.pretrain.views import collect_photos, collect_tracks
from hpenv.data import open_dataset
from hpenv.data.frames import IMAGE_SUFFIXES, named_like
from hpenv.data.generated import generated_dataset
from hpenv.errors import InputError
from hpenv.files import replacing
from hpenv.trackers.embedded import FILES

CHECKPOINT_STEPS = 250
CALIBRATION_BATCHES = 8


def main(arguments: Namespace) -> None:
    out, steps = arguments.out, arguments.steps
    sequences = open_dataset(arguments.data) if arguments.data else generated_dataset("train")
    photos = (
        [arguments.photos / name for name in named_like(os.listdir(arguments.photos), IMAGE_SUFFIXES)]
        if arguments.photos
        else []
    )
    if arguments.photos and not photos:
        raise InputError(f"{arguments.photos}: holds no images")
    settings = {
        "steps": steps,
        "seed": arguments.seed,
        "number of sequences": len(sequences),
        "number of photos": len(photos),
    }
    claim(out, "pretrain", settings, (*FILES.values(), "checkpoint.pt", "tensorboard"))
    tracks = collect_tracks([sequence for sequence in sequences if sequence.has_truth])
    if not tracks:
        raise InputError(f"{arguments.data}: has too few boxes to train on")
    batches = Batches(tracks, collect_photos(photos), arguments.seed)

    torch.set_num_threads(min(usable_cores(), 8))
    trainer, done = Trainer(arguments.seed), 0
    if (out / "checkpoint.pt").exists():
        state = read_checkpoint(out / "checkpoint.pt")
        trainer.load_state_dict(state["trainer"])
        trainer.adam.load_state_dict(state["adam"])
        done = state["step"]
    with progress_bar() as bar, SummaryWriter(str(out / "tensorboard"), purge_step=done + 1) as board:
        task = bar.add_task("batches", total=steps, completed=done)
        for step, losses in enumerate(trainer.run(batches, done, steps), done + 1):
            bar.advance(task)
            for name, loss in losses.items():
                board.add_scalar(f"loss/{name}", loss, step)
            if step % CHECKPOINT_STEPS == 0 or step == steps:
                with replacing(out / "checkpoint.pt") as partial:
                    write_checkpoint(
                        partial, {"trainer": trainer.state_dict(), "adam": trainer.adam.state_dict(), "step": step}
                    )
    crops = np.concatenate([views for step in range(CALIBRATION_BATCHES) for views in batches[step][0]])
    export_networks(trainer.network, trainer.head, crops, out)
    print(f"Use it with --weights {out}")

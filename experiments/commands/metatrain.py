"""`hpenv metatrain`"""

from argparse import Namespace

import torch

from experiments.jobs import usable_cores
from experiments.metatrain.recipe import MetaRecipe, metatrain


def main(arguments: Namespace) -> None:
    options = ("data", "photos", "steps", "seed", "backbone", "weights", "device")
    # The embedded sizes are too small for a second thread to help.
    torch.set_num_threads(1 if arguments.backbone == "embedded" else usable_cores())
    metatrain(MetaRecipe(**{name: getattr(arguments, name) for name in options}), arguments.out, shown=True)
    print(f"Use it with --tracker roam++ --weights {arguments.out}")

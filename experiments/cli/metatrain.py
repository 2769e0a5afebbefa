"""`hpenv metatrain`"""

from argparse import ArgumentParser, Namespace

from hpenv.experiments.cli.arguments import (
    WEIGHT_TRAINING,
    add_options,
    at_least,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, *WEIGHT_TRAINING)
    parser.add_argument("--backbone", choices=("embedded", "vgg16"), default="embedded", help="the frozen network")
    parser.add_argument("--weights", help="the backbone's; without it, the shipped ones or the model hub's VGG-16")
    parser.add_argument("--steps", type=at_least(1), default=2400, help="clips of 31 frames")


def main(arguments: Namespace) -> None:
    import torch

    from hpenv.experiments.training.loop import shown_progress
    from hpenv.experiments.training.metatrain.recipe import MetaRecipe, metatrain
    from hpenv.machine import usable_cores

    options = ("data", "photos", "steps", "seed", "backbone", "weights", "device")
    # The embedded sizes are too small for a second thread to help.
    torch.set_num_threads(1 if arguments.backbone == "embedded" else usable_cores())
    with shown_progress("steps", arguments.steps) as show:
        metatrain(MetaRecipe(**{name: getattr(arguments, name) for name in options}), arguments.out, show)
    print(f"Use it with --tracker roam++ --weights {arguments.out}")

"""`hpenv pretrain`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpenv.errors import InputError
from hpenv.experiments.cli.arguments import WEIGHT_TRAINING, add_options, at_least


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, *WEIGHT_TRAINING)
    parser.add_argument("--steps", type=at_least(1), default=12_000, help="batches")
    refiner = parser.add_argument_group("to train the refiner of dcf++, and not the embedded network")
    refiner.add_argument("--examples", type=Path, help="a folder from `hpenv pack`, in place of --data and --photos")
    refiner.add_argument("--backbone", help="a file of ImageNet weights, or none; without it, they are downloaded")
    refiner.add_argument("--objects", type=at_least(2), help="in a batch, with three crops each; without it, 16")


def main(arguments: Namespace) -> None:
    import torch

    from hpenv.experiments.training.loop import shown_progress
    from hpenv.experiments.training.pretrain.recipe import PretrainRecipe, pretrain
    from hpenv.experiments.training.refiner.recipe import OBJECTS, RefinerRecipe, train_refiner
    from hpenv.machine import usable_cores

    if arguments.examples and (arguments.data or arguments.photos):
        raise InputError("--examples takes the place of --data and --photos; add those to it with `hpenv pack`")
    if not arguments.examples and (arguments.backbone or arguments.objects):
        raise InputError("--backbone and --objects are the refiner's, and need --examples")
    common = arguments.steps, arguments.seed, arguments.device
    torch.set_num_threads(min(usable_cores(), 8))
    with shown_progress("steps", arguments.steps) as show:
        if arguments.examples:
            recipe = RefinerRecipe(arguments.examples, *common, arguments.backbone, arguments.objects or OBJECTS)
            train_refiner(recipe, arguments.out, show)
        else:
            pretrain(PretrainRecipe(arguments.data, arguments.photos, *common), arguments.out, show)
    print(f"Use it with --weights {arguments.out}")

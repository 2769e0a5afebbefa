"""`hpenv pack`"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpenv.errors import InputError
from hpenv.experiments.cli.arguments import add_options
from hpenv.experiments.console import progress_bar
from hpenv.experiments.training.refiner.examples import write_examples
from hpenv.experiments.training.refiner.sources import pictures_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="annotated video, or photographs in images/ with masks/ or labels/")
    add_options(parser, "--out")


def main(arguments: Namespace) -> None:
    with progress_bar() as bar:
        pictures = bar.track(pictures_in(arguments.folder), description="pictures")
        count = write_examples(pictures, arguments.out, Path(os.path.abspath(arguments.folder)).name)
    if not count:
        raise InputError(f"{arguments.folder}: holds no annotated object that is large enough")
    print(f"Packed {count} pictures. Train on them with hpenv pretrain --examples {arguments.out}")

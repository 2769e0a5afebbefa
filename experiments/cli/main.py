"""The `hpenv` command. Each subcommand is a module here, with `add_arguments` and `main`.

A subcommand imports its slow libraries inside `main`, so that `--help` and a mistyped option are answered at once.
"""

import argparse
import sys
from importlib import import_module
from typing import NoReturn

from hpenv.errors import InputError
from hpenv.experiments.process import prepare_process

COMMANDS = {
    "benchmark": "train agents and compare them with the baselines",
    "train": "train one agent, or resume, and export its policy",
    "tune": "find the best fixed setting",
    "evaluate": "run a tracker through a dataset and report",
    "score": "report on saved boxes",
    "track": "follow targets through a video",
    "data": "list what a dataset holds and what is wrong with it",
    "check": "test that a tracker keeps the contract",
    "pack": "pack annotated video or photographs as examples to train the refiner on",
    "pretrain": "train the embedded network or the refiner, or resume",
    "metatrain": "meta-train ROAM, or resume",
    "supplement": "reproduce ROAM's supplement as a report",
    "speed": "time the trackers, environments and agents beside cv2.TrackerNano",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def parse(words: list[str]) -> argparse.Namespace:
    """Only the subcommand that is named is imported."""
    parser = _Parser(
        prog="hpenv", description="Learn, run and evaluate visual trackers whose hyperparameters change on every frame."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if words[:1] == [name]:
            module = import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    # argparse would take the box -5,0,20,20 for an option.
    joined = [
        f"--box={word}" if before == "--box" else word
        for before, word in zip(["", *words], words, strict=False)
        if word != "--box"
    ]
    return parser.parse_args(joined, argparse.Namespace(words=words))


def run(words: list[str]) -> int:
    try:
        arguments = parse(words)
        arguments.main(arguments)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:  # as in a deployment without torch
        return _fail(f"this needs the Python package {str(error.name).partition('.')[0]}, which is not installed")
    except KeyboardInterrupt:
        print("hpenv: interrupted; the same command resumes or starts again", file=sys.stderr)
        return 130
    return 0


def _fail(message: str) -> int:
    print("hpenv:", " ".join(message.splitlines()), file=sys.stderr)
    return 1


def main() -> int:
    prepare_process()
    return run(sys.argv[1:])

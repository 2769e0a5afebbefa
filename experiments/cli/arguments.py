"""The options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpenv.envs.ids import ENVIRONMENTS, PAPER_ID
from hpenv.experiments.evaluation.protocols import PROTOCOLS, describe_protocols
from hpenv.trackers.registry import describe_trackers, describe_weights

TRACKERS = describe_trackers()


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def patience(text: str) -> int | None:
    return None if text.lower() == "none" else at_least(1)(text)


def name_list(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


OPTIONS: dict[str, dict[str, Any]] = {
    "--out": {"type": Path, "required": True, "help": "the folder to write"},
    "--data": {"type": Path, "help": "annotated video to learn from; without it, generated video"},
    "--test": {"type": Path, "help": "held-out video; without it, a quarter of the videos in --data"},
    "--tracker": {"default": "siam", "help": TRACKERS},
    "--weights": {"help": f"{describe_weights()}; for opencv-vit: its ONNX file, or a folder that holds it (required)"},
    "--policy": {
        "default": "best",
        "help": "best, fast, accurate, default, tuned, a shipped agent's name, or a policy.onnx",
    },
    "--protocol": {"choices": PROTOCOLS, "help": f"without it, the benchmark's own, else ope. {describe_protocols()}"},
    "--sequences": {"type": name_list, "help": "only these names, or OTB-2013, OTB-50 or OTB-100"},
    "--vot-year": {
        "type": int,
        "choices": range(2015, 2023),
        "help": "sets VOT's protocol and EAO's lengths; else the anchors or the folder's name do, or 2018",
    },
    "--workers": {"type": at_least(1), "help": "processes; without it, one a core"},
    "--ray": {"metavar": "ADDRESS", "help": "run the jobs on this Ray cluster: HOST:PORT, or auto"},
    "--device": {"default": "cpu", "help": "where torch learns: cpu, cuda or cuda:N"},
    "--photos": {"type": Path, "help": "a folder of photographs to cut objects and backgrounds from"},
    "--steps": {"type": at_least(1), "default": 224_000, "help": "environment steps"},
    "--seed": {"type": at_least(0), "default": 0, "help": "the random seed"},
    "--env": {"choices": tuple(ENVIRONMENTS), "default": PAPER_ID, "help": "the problem to learn"},
    "--val": {"type": Path, "help": "validation video; without it, generated video's val split, or a part of --data"},
    "--val-clips": {"type": at_least(0), "help": "clips at each point of the learning curve; 0 plays none"},
    "--settings": {"type": Path, "metavar": "FILE", "help": "a TOML file of the agent's settings"},
    "--set": {"action": "append", "default": [], "metavar": "NAME=VALUE", "help": "one of the agent's settings"},
}
ENV_OPTIONS: dict[str, dict[str, Any]] = {
    "--reward": {"help": "iou, advantage or file.py:function"},
    "--observation": {"help": "maps or features"},
    "--clip-length": {"type": at_least(2), "help": "frames in an episode"},
    "--patience": {"type": patience, "help": "frames below IoU 0.5 that end an episode, or none"},
    "--augment": {"action": argparse.BooleanOptionalAction, "help": "vary the training clips"},
    "--run-in": {"type": at_least(0), "help": "most frames tracked at the defaults before an episode"},
    "--favour-hard": {"action": argparse.BooleanOptionalAction, "help": "play hard sequences more often"},
    "--absences": {"type": float, "help": "the share of clips in which the target leaves and returns"},
    "--time-price": {
        "type": float,
        "help": "the IoU that a millisecond a frame is worth, if the tracker counts its cost",
    },
}
# One that is left out is absent from the arguments, and the id given by --env decides.
OPTIONS |= {option: details | {"default": argparse.SUPPRESS} for option, details in ENV_OPTIONS.items()}
AGENT_SETTINGS = ("--settings", "--set")
WORKERS = ("--workers", "--ray")
TRACKER = ("--tracker", "--weights")
WEIGHT_TRAINING = ("--out", "--data", "--photos", "--seed", "--device")
LEARNING = ("--data", *TRACKER, "--steps", "--env", *ENV_OPTIONS, "--val", "--val-clips", "--device")


def add_options(parser: argparse.ArgumentParser, *options: str, **defaults: Any) -> None:
    for option in options:
        parser.add_argument(option, **OPTIONS[option])
    parser.set_defaults(**defaults)

"""The `hpenv` command's arguments and its errors."""

import argparse
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

PROTOCOLS = ("ope", "quarters", "tre", "sre", "vot", "got10k")
TRACKERS = "siam, dcf, nano, siamfc, roam, roam++, roam-sgd<steps>, module:Class or file.py:Class"
AGENTS = (
    "naf, ddpg, td3, sac, ppo, hindsight, naf-paper, naf-unbounded, naf-sl, naf-plain, module:Class or file.py:Class"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


_OPTIONS: dict[str, dict[str, Any]] = {
    "--out": {"type": Path, "required": True, "help": "the folder to write"},
    "--data": {"type": Path, "help": "annotated video to learn from; without it, generated video"},
    "--test": {"type": Path, "help": "held-out video; without it, a quarter of the videos in --data"},
    "--tracker": {"default": "siam", "help": TRACKERS},
    "--weights": {"help": "the tracker's weights: fp32, a file or a folder"},
    "--policy": {"default": "best", "help": "best, default, tuned, a shipped agent's name, or a policy.onnx"},
    "--protocol": {"choices": PROTOCOLS, "default": "ope", "help": "how to run and score"},
    "--sequences": {"type": _names, "help": "only these names, or OTB-2013, OTB-50 or OTB-100"},
    "--vot-year": {
        "type": int,
        "choices": range(2015, 2020),
        "help": "sets EAO's lengths; else the year in the folder's name, or 2018",
    },
    "--workers": {"type": _at_least(1), "help": "processes; without it, one a core"},
    "--ray": {"metavar": "ADDRESS", "help": "run the jobs on this Ray cluster: HOST:PORT, or auto"},
    "--device": {"default": "cpu", "help": "where torch learns: cpu, cuda or cuda:N"},
    "--photos": {"type": Path, "help": "a folder of photographs to cut objects and backgrounds from"},
    "--steps": {"type": _at_least(1), "default": 224_000, "help": "environment steps"},
    "--seed": {"type": _at_least(0), "default": 0, "help": "the random seed"},
    "--env": {"choices": ("SiamHP-v0", "SiamHP-Live-v0"), "default": "SiamHP-v0", "help": "the problem to learn"},
    "--clip-length": {"type": _at_least(2), "default": 20, "help": "frames in an episode"},
    "--patience": {"type": _at_least(1), "default": 5, "help": "frames below IoU 0.5 that end an episode"},
    "--augment": {"action": "store_true", "help": "vary the training clips"},
    "--run-in": {"type": _at_least(0), "default": 0, "help": "most frames tracked at the defaults before an episode"},
    "--favour-hard": {"action": "store_true", "help": "play hard sequences more often"},
}
_WORKERS = ("--workers", "--ray")
_TRACKER = ("--tracker", "--weights")
_WEIGHT_TRAINING = ("--out", "--data", "--photos", "--seed", "--device")
_LEARNING = (
    "--data",
    *_TRACKER,
    "--steps",
    "--env",
    "--clip-length",
    "--patience",
    "--augment",
    "--run-in",
    "--favour-hard",
    "--device",
)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hpenv", description="Learn, run and evaluate visual trackers whose hyperparameters change on every frame."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *options: str, **defaults: Any) -> argparse.ArgumentParser:
        made = commands.add_parser(name, help=purpose, description=purpose)
        for option in options:
            made.add_argument(option, **_OPTIONS[option])
        made.set_defaults(**defaults)
        return made

    benchmark = command(
        "benchmark",
        "train agents and compare them with the baselines",
        "--out",
        *_LEARNING,
        "--test",
        "--protocol",
        "--vot-year",
        *_WORKERS,
        steps=10_000,
    )
    benchmark.add_argument(
        "--agents",
        type=_names,
        default=["naf", "ddpg", "td3"],
        help=f"{AGENTS}; tuned, oracle, pretrained:NAME, a policy.onnx; ablation",
    )
    benchmark.add_argument("--trackers", type=_names, help="several in place of --tracker, each NAME or NAME=WEIGHTS")
    benchmark.add_argument("--seeds", type=_at_least(1), default=1, help="runs of each agent")
    benchmark.add_argument("--folds", type=_at_least(2), help="cross-validate by video within --data")

    train = command("train", "train one agent, or resume, and export its policy", "--out", *_LEARNING, "--seed")
    train.add_argument("agent", help=AGENTS)
    train.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="one of the agent's settings")

    tune = command(
        "tune",
        "find the best fixed setting",
        "--out",
        "--data",
        *_TRACKER,
        "--seed",
        "--clip-length",
        "--augment",
        *_WORKERS,
        clip_length=100,
    )
    tune.add_argument("--sampler", choices=("random", "tpe"), default="random", help="random search, or Optuna's TPE")
    tune.add_argument("--trials", type=_at_least(1), default=300, help="settings to try")
    tune.add_argument("--clips", type=_at_least(1), default=54, help="clips that the best trials play")

    evaluate = command(
        "evaluate",
        "run a tracker through a dataset and report",
        "--out",
        *_TRACKER,
        "--policy",
        "--protocol",
        "--sequences",
        "--vot-year",
        *_WORKERS,
        tracker="dcf",
    )
    evaluate.add_argument("data", type=Path, help="a dataset's folder, or a video with its annotation beside it")

    score = command("score", "report on saved boxes", "--out", "--sequences")
    score.add_argument("truth", type=Path, help="a dataset, or a folder with a box file a sequence")
    score.add_argument("results", type=Path, nargs="+", help="a folder of box files for each tracker")
    score.add_argument("--protocol", choices=("ope", "got10k"), default="ope", help="how to score")

    track = command("track", "follow targets through a video", *_TRACKER, "--policy", tracker="dcf")
    track.add_argument("video", type=Path, help="a video file or a folder of frames")
    track.add_argument(
        "--box",
        action="append",
        metavar="X,Y,W,H",
        help="the first box; repeat for more targets; without it, a window asks",
    )
    track.add_argument("--out", type=Path, required=True, help="the box file to write")
    track.add_argument("--render", type=Path, help="also write a .mp4, .webm or .avi with the boxes")

    data = command("data", "list what a dataset holds and what is wrong with it", "--workers")
    data.add_argument("action", choices=("check",))
    data.add_argument("folder", type=Path)

    command("check", "test that a tracker keeps the contract").add_argument("tracker", help=TRACKERS)
    commands.choices["check"].add_argument("--weights", **_OPTIONS["--weights"])

    pretrain = command("pretrain", "train the embedded network, or resume", *_WEIGHT_TRAINING)
    pretrain.add_argument("--steps", type=_at_least(1), default=12_000, help="batches of 32 crops")

    metatrain = command("metatrain", "meta-train ROAM, or resume", *_WEIGHT_TRAINING)
    metatrain.add_argument("--backbone", choices=("embedded", "vgg16"), default="embedded", help="the frozen network")
    metatrain.add_argument("--weights", help="the backbone's; without it, the shipped ones or the model hub's VGG-16")
    metatrain.add_argument("--steps", type=_at_least(1), default=2400, help="clips of 31 frames")

    supplement = command(
        "supplement", "reproduce ROAM's supplement as a report", "--out", "--weights", "--vot-year", *_WORKERS
    )
    supplement.add_argument("--test", type=Path, help="the video to report on; without it, generated video")
    supplement.add_argument("--val", type=Path, help="the video to tune SGD's rate on; without it, generated video")
    supplement.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        help="a training set to compare with generated video; repeatable",
    )
    supplement.add_argument("--steps", type=_at_least(1), default=500, help="clips to meta-train on, for each set")

    speed = command("speed", "time the trackers, environments and agents beside cv2.TrackerNano", "--data")
    speed.add_argument("--nano", help="the folder with NanoTrack V2's two files; without it there is no peer")
    speed.add_argument("--rounds", type=_at_least(1), default=7, help="times that each is measured, in turn")
    speed.add_argument("--jobs", action="store_true", help="time whole commands and their memory, not single steps")
    speed.add_argument("--only", type=_names, help="only the rows whose names hold one of these")
    speed.add_argument("--out", type=Path, help="also write the figures to this JSON file")
    return parser


def run(words: list[str]) -> int:
    # argparse would take the box -5,0,20,20 for an option.
    joined = [
        f"--box={word}" if before == "--box" else word
        for before, word in zip(["", *words], words, strict=False)
        if word != "--box"
    ]
    arguments = build_parser().parse_args(joined)
    try:
        from hpenv.errors import InputError

        try:
            importlib.import_module(f"experiments.commands.{arguments.command}").main(arguments)
        except InputError as error:
            return _fail(str(error))
        except OSError as error:
            return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        print("hpenv: interrupted; the same command resumes or starts again", file=sys.stderr)
        return 130
    return 0


def _fail(message: str) -> int:
    print("hpenv:", " ".join(message.splitlines()), file=sys.stderr)
    return 1

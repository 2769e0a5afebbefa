"""`hpenv speed`"""

import time
from argparse import Namespace

import numpy as np

from experiments.console import print_table, progress_bar
from experiments.workloads import PEER, workloads
from hpenv.data import open_dataset
from hpenv.data.generated import generated_dataset
from hpenv.files import write_json

FORMAT = 1


def main(arguments: Namespace) -> None:
    """The workloads take turns, so that a busy moment slows them all. Each figure is the median round's."""
    sequences = open_dataset(arguments.data) if arguments.data else generated_dataset("test")
    offered = workloads(sequences, arguments.nano)
    names = [name for name in offered if name == PEER or any(word in name for word in arguments.only or [""])]
    seconds: dict[str, list[float]] = {name: [] for name in names}
    with progress_bar() as bar:
        prepared = {name: offered[name]() for name in bar.track(names, description="preparing")}
        for _ in bar.track(range(arguments.rounds), description="rounds"):
            for name, work in prepared.items():
                began = time.perf_counter()
                steps, timed = work()
                seconds[name].append((timed or time.perf_counter() - began) / steps)
    rates = {name: 1 / float(np.median(times)) for name, times in seconds.items()}
    rows = [
        [name, f"{1000 / rate:.3f}", f"{rate:.1f}", f"{rate / rates[PEER]:.2f}" if PEER in rates else ""]
        for name, rate in rates.items()
    ]
    print_table(["", "ms a step", "steps / s", "x TrackerNano"], rows)
    if arguments.out:
        write_json(arguments.out, {"format": FORMAT, "steps_per_second": rates})

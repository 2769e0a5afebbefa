"""What opens under a sequence's row: each method's worst run over time, with pictures of where it lost the target."""

from base64 import b64encode
from dataclasses import dataclass, field

import numpy as np

from hpenv.arrays import Array
from hpenv.experiments.evaluation.comparison import Comparison
from hpenv.experiments.evaluation.failures import run_overlaps, worst_runs
from hpenv.experiments.evaluation.records import Record
from hpenv.experiments.report import glossary
from hpenv.experiments.report.figures import method_line
from hpenv.experiments.report.plots import Line, Plot
from hpenv.experiments.report.tables import ranked, varies, worst_first

# These bound the page's size. The worst sequences are served first.
MOST_ROWS = 1000
MOST_DETAILED = 120
MOST_RUNS = 600  # over all sequences and methods
PICTURE_BYTES = 4_000_000


@dataclass
class Picture:
    method: str
    frame: int  # counted from 1
    jpeg: str  # in base64


@dataclass
class Detail:
    overlap: Plot
    traces: list[Plot] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    pictures_left_out: bool = False


def details(comparison: Comparison) -> list[Detail]:
    """For the first rows of `tables.by_sequence`."""
    methods, room, found = ranked(comparison), PICTURE_BYTES, []
    scores = {method: comparison.scores(method, comparison.sequence_measure) for method in methods}
    for number in worst_first(comparison)[: min(MOST_DETAILED, max(MOST_RUNS // len(methods), 1))]:
        detail, traces = Detail(Plot("IoU", "Frame", "", [], (0, 1))), dict[str, list[Line]]()
        for method in methods:
            seed = int(scores[method][:, number].argmin())
            record = comparison.scored[method][seed][number].record
            runs = worst_runs(comparison.with_truth[number], record.runs, comparison.protocol.restarts)
            detail.overlap.lines.append(_overlap_line(comparison, method, seed, number, runs))
            own_traces, pictures = _logged(record, runs[0])
            for name, values in own_traces.items():
                traces.setdefault(name, []).append(method_line(comparison, method, *_simplified(values)))
            for frame, image in list(pictures.items())[: 1 if len(methods) > 3 else None]:
                if (room := room - len(image)) >= 0:
                    detail.pictures.append(Picture(method, frame + 1, b64encode(image).decode()))
                detail.pictures_left_out = room < 0
        for name, lines in traces.items():
            if any(varies(line.y) for line in lines):
                is_share = name == "confidence" and not any((np.abs(line.y - 0.5) > 0.5).any() for line in lines)
                y_range = (0, 1) if is_share else None
                detail.traces.append(
                    Plot(glossary.title(name), "Frame", "", lines, y_range, glossary.TRACES.get(name, ""))
                )
        found.append(detail)
    return found


def _overlap_line(comparison: Comparison, method: str, seed: int, number: int, runs: list[int]) -> Line:
    """Its label says which run it is, where there was a choice."""
    sequence, record = comparison.with_truth[number], comparison.scored[method][seed][number].record
    overlaps = np.full(len(sequence.boxes), np.nan)
    for run in (record.runs[one] for one in runs):
        overlaps[run.frames] = run_overlaps(sequence, run)
    first, parts = record.runs[runs[0]], [f"seed {seed}"] * (comparison.seeds[method] > 1)
    if comparison.protocol.restarts:
        failures = sum(record.runs[one].failed for one in runs)
        parts += [f"repetition {first.repetition + 1}"] * (len(runs) < len(record.runs))
        parts.append(f"{failures} failure{'s' * (failures != 1)}")
    elif len(record.runs) > 1:
        parts.append(
            f"run {runs[0] + 1} of {len(record.runs)}, {'backward ' * first.backward}from frame {first.start + 1}"
        )
    line = method_line(comparison, method, np.arange(len(overlaps)) + 1, overlaps)
    line.label += f" ({', '.join(parts)})" * bool(parts)
    return line


def _logged(record: Record, run: int) -> tuple[dict[str, Array], dict[int, bytes]]:
    """The traces and pictures of this run. Those of another run are never shown in their place."""
    if run != record.worst_run:
        return {}, {}
    return record.worst_traces if run else record.traces, record.thumbnails


def _simplified(values: Array) -> tuple[Array, Array]:
    """Frames and values. A constant needs only the ends of each stretch."""
    frames = np.arange(len(values)) + 1
    kept = np.ones(len(values), bool)
    kept[1:-1] = (values[1:-1] != values[:-2]) | (values[1:-1] != values[2:])
    return frames[kept], values[kept]

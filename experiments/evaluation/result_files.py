"""The files in which toolkits save a tracker's boxes."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.data.annotations import json_files, run_lengths
from hpenv.data.annotations.base import AnnotationFile, bounds, from_boxes
from hpenv.errors import InputError
from hpenv.experiments.evaluation import confidence_files, matching

# What VOT's toolkit writes in place of a box. A long-term tracker skips a frame on which it sees no target.
SKIPPED, STARTED, FAILED, TRACKED = 0, 1, 2, -1
_NO_BOX = [np.nan] * 4


class Pass(NamedTuple):
    boxes: Array  # NaN where a row is empty
    codes: Array | None = None  # VOT's, for each row
    confidence: Array | None = None


def read(path: Path, sequence: Sequence, with_confidence: bool = False) -> list[Pass]:
    """OTB's toolkits keep all of a sequence's runs in one file. Other files hold one pass."""

    def confidence_beside(rows: int) -> Array | None:
        return confidence_files.read_beside(path, rows) if with_confidence else None

    if path.suffix == ".mat":
        return _otb_runs(path, _matlab_results(path))
    if path.suffix == ".bin":
        rows = _vot_binary_rows(path)
        return [_vot_pass(rows, confidence_beside(len(rows)))]
    file = AnnotationFile(path)
    if path.suffix == ".json":
        runs = json_files.parse(file, file.text())
        if runs and isinstance(runs[0], dict) and "res" in runs[0]:
            return _otb_runs(path, runs)
    lines = [line.strip() for line in file.text().splitlines() if line.strip()]
    if lines[:1] == [str(STARTED)] and (len(lines) == 1 or any("," in line or line == "0" for line in lines[1:3])):
        rows = [_vot_text_row(path, number, line) for number, line in enumerate(lines, 1)]
        return [_vot_pass(rows, confidence_beside(len(rows)))]
    boxes, confidence = matching.read_boxes(path, sequence, confidence_beside)
    return [Pass(boxes, confidence=confidence)]


def _matlab_results(path: Path) -> list[Any]:
    from scipy.io import loadmat

    try:
        results = loadmat(path, simplify_cells=True)["results"]
    except Exception as error:  # its errors share no narrower base
        raise InputError(
            f"{path}: a MATLAB file without the `results` that OTB's toolkit saves, or in MATLAB's -v7.3 format; "
            "save the boxes as text"
        ) from error
    return [results] if isinstance(results, dict) else list(results)


def _otb_runs(path: Path, runs: list[Any]) -> list[Pass]:
    try:
        kinds = {run.get("type", run.get("resType", "rect")) for run in runs}
        tables = [np.array(run["res"], float, ndmin=2) for run in runs]
    except (AttributeError, KeyError, TypeError, ValueError):
        kinds, tables = set(), []
    if kinds != {"rect"} or any(table.shape[1:] != (4,) for table in tables):
        raise InputError(f"{path}: not a MATLAB or JSON file of OTB's whose runs have `res` of the type rect")
    return [Pass(from_boxes(table).boxes) for table in tables]


def _vot_pass(rows: list[int | list[float]], confidence: Array | None) -> Pass:
    boxes = np.array([_NO_BOX if isinstance(row, int) else row for row in rows], float)
    codes = np.array([row if isinstance(row, int) else TRACKED for row in rows])
    return Pass(from_boxes(boxes).boxes, codes, confidence)


def _vot_text_row(path: Path, number: int, line: str) -> int | list[float]:
    if line.startswith("m"):
        return list(run_lengths.read_boxes(path, line)[0])
    try:
        values = [float(value) for value in line.split(",")]
        return int(values[0]) if len(values) == 1 else values if len(values) == 4 else _around(values)
    except ValueError:
        raise InputError(f"{path}: row {number} is not a code, box, polygon or mask of VOT's") from None


def _around(polygon: Any) -> list[float]:
    return list(bounds(np.reshape(polygon, (1, -1, 2)))[0])


def _vot_binary_rows(path: Path) -> list[int | list[float]]:
    """A version and a count, then for each row a byte for its kind, and that kind's numbers."""

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    def mask() -> list[float]:
        *rectangle, count = take("<hhHHH")
        return list(run_lengths.read_boxes(path, "m" + ",".join(map(str, [*rectangle, *take(f"<{count}H")])))[0])

    kinds = {
        0: lambda: take("<I")[0],
        1: lambda: list(take("<4f")),
        2: lambda: _around(take(f"<{2 * take('<H')[0]}f")),
        3: mask,
    }
    with path.open("rb") as file:
        try:
            version, count = take("<hI")
            if version == 1 and count:
                return [kinds[take("<B")[0]]() for _ in range(count)]
        except (struct.error, KeyError):
            pass
    raise InputError(f"{path}: not a whole trajectory of VOT's toolkit")

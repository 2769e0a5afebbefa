"""The files that hold a confidence for each row of a box file: ours, those of `track`, and those of VOT's toolkit."""

from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.data.annotations.base import AnnotationFile
from hpenv.errors import InputError
from hpenv.experiments.evaluation.records import read_record
from hpenv.files import write_text

FOLDER = "confidence"  # beside an evaluation's boxes/


def write(path: Path, confidence: Array) -> None:
    """With every digit, so that scoring the file gives the same figures."""
    write_text(path, "".join(f"{value}\n" for value in confidence.tolist()))


def read_beside(boxes: Path, rows: int) -> Array | None:
    """The confidence that belongs to the box file `boxes`, which has so many rows. None if there is none."""
    if (found := _find(boxes)) is None:
        return None
    path, confidence = found
    if len(confidence) != rows:
        raise InputError(f"{path}: has {len(confidence)} confidences, but {boxes} has {rows} rows")
    return confidence


def _find(boxes: Path) -> tuple[Path, Array] | None:
    if (path := boxes.with_name(f"{boxes.stem}_confidence.value")).is_file():
        return path, _numbers(path, _lines(path))
    if (path := boxes.with_suffix(".confidence.csv")).is_file():
        return path, _numbers(path, [line.partition(",")[0] for line in _lines(path)[1:]], first_row=2)
    folder = boxes.resolve().parent
    if folder.name != "boxes":
        return None
    if (path := folder.with_name(FOLDER) / f"{boxes.stem}.txt").is_file():
        return path, _numbers(path, _lines(path))
    # Earlier releases kept it in the record alone.
    record = read_record(path := folder.with_name("records") / f"{boxes.stem}.npz")
    return (path, record.traces["confidence"].astype(float)) if record and record.has_confidence else None


def _lines(path: Path) -> list[str]:
    return AnnotationFile(path).text().splitlines()


def _numbers(path: Path, cells: list[str], first_row: int = 1) -> Array:
    """An empty row is 0, as in VOT's toolkit."""
    values = []
    for row, cell in enumerate(cells, first_row):
        try:
            values.append(float(cell.strip() or 0))
        except ValueError:
            raise InputError(f"{path}: row {row}: {cell[:30]!r} is not a number") from None
    return np.array(values)

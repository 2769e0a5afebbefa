"""Text as rows of cells, with the delimiters and ways of writing numbers that spreadsheets use."""

import csv
import re
from typing import NamedTuple

import numpy as np

from hpenv.arrays import Array
from hpenv.data.annotations.base import AnnotationFile

_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_MARKED_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?")
# 1,201 may be a thousand and more, or one and a bit.
_COULD_BE_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ",."}


class Row(NamedTuple):
    number: int
    cells: list[str]
    line: str

    @property
    def width(self) -> int:
        """Less the empty cells at its end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    @property
    def is_comment(self) -> bool:
        """A spreadsheet's #DIV/0! or #N/A is none: dropping its row would shift every later box."""
        return self.cells[0].startswith(("#", "%")) and not re.fullmatch(r"#[A-Z/0]+[!?]|#N/A", self.cells[0])

    @property
    def is_data(self) -> bool:
        numeric = [number(cell) is not None or bool(_MARKED_NUMBER.fullmatch(cell)) for cell in self.cells if cell]
        return bool(numeric) and (all(numeric) or sum(numeric) >= 3) and not self.is_comment


def split_rows(file: AnnotationFile, text: str) -> list[Row]:
    try:
        rows = [Row(place, split(line), line) for place, line in enumerate(text.splitlines(), 1) if line.strip()]
    except csv.Error as error:
        raise file.error(f"not a table ({error})") from None
    while rows and not any(rows[-1].cells):
        rows.pop()
    return rows


def split(line: str) -> list[str]:
    delimiter = next((mark for mark in ";\t|," if line.count(mark) >= 3), None)
    if delimiter is None or (delimiter == "\t" and ",\t" in line):
        cells = re.split(r"[,;]*\s[\s,;]*", line.strip())  # a comma with no space beside it may be a number's own
        return [cell.strip('"') for cell in (cells if len(cells) >= 4 else re.split(r"[\s,;]+", line.strip()))]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return np.nan if cell.lower() in _MISSING else None


def confidence_in(cells: list[str]) -> Array | None:
    """NaN for a cell that holds no number, and None if none does. A spreadsheet may have written a decimal comma."""
    values = np.array([number(cell.replace(",", ".")) for cell in cells], float)
    return None if np.isnan(values).all() else values


def settle_marks(file: AnnotationFile, rows: list[Row], columns: range | list[int]) -> None:
    """Rewrite these columns' numbers with a decimal point and no thousands separator. The file has one convention."""
    cells = " ".join(cell for row in rows for cell in row.cells)
    if "," not in cells and not re.search(r"(?<!\d)[1-9]\.\d{3}(?!\d)", cells):
        return
    places = [
        (row, column)
        for row in rows
        for column in columns
        if column < len(row.cells) and _MARKED_NUMBER.fullmatch(row.cells[column])
    ]
    decimal = _decimal_mark(file, places)
    grouping = "." if decimal == "," else ","
    for row, column in places:
        whole, mark, fraction = row.cells[column].partition(decimal)
        if _COULD_BE_GROUPED[grouping].fullmatch(whole):
            whole = whole.replace(grouping, "")
        row.cells[column] = whole + (mark and ".") + fraction


def _decimal_mark(file: AnnotationFile, places: list[tuple[Row, int]]) -> str:
    certain: set[str] = set()
    doubtful: list[tuple[Row, str, str]] = []
    for row, column in places:
        cell = row.cells[column]
        if (mark := max(",.", key=cell.rfind)) in cell:
            if _COULD_BE_GROUPED[mark].fullmatch(cell):
                doubtful.append((row, cell, mark))
            else:
                certain.add(mark)
    if not doubtful:
        return "," if "," in certain else "."
    if len(certain) == 1:
        return certain.pop()
    row, cell, mark = next((one for one in doubtful if one[2] == ","), doubtful[0])
    too_many_pixels = any(len(cell.lstrip("+-")) > len("9,999") for _, cell, _ in doubtful)
    fixed_decimals = too_many_pixels and (mark == "." or len(doubtful) == len(places))
    if not certain and (fixed_decimals or (mark == "." and not re.search("[;\t]", row.line))):
        return mark
    raise file.error(
        f"row {row.number}: {cell} may be {cell.replace(mark, '')} or a decimal; "
        "save the numbers with no thousands separator, and with commas between them"
    )


def numbers(file: AnnotationFile, row: Row, columns: range | list[int]) -> list[float]:
    values = []
    for column in columns:
        if column >= len(row.cells):
            raise file.error(f"row {row.number} has {len(row.cells)} values, not {max(columns) + 1}")
        if (value := number(row.cells[column])) is None:
            raise file.error(f"row {row.number}: {row.cells[column][:30]!r} is not a number")
        values.append(value)
    return values

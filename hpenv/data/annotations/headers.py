"""Finding a table's header, and what its names mean."""

import re
from dataclasses import dataclass

from hpenv.data.annotations.base import AnnotationFile
from hpenv.data.annotations.cells import Row, number

_SIZES = [("w", "h"), ("width", "height")]
_TOP_LEFT = [("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("x0", "y0"), ("xtl", "ytl"), ("x", "y")]
_CENTRES = [("cx", "cy"), ("xc", "yc")] + [
    names for word in ("center", "centre") for names in [(f"x{word}", f"y{word}"), (f"{word}x", f"{word}y")]
]
_BOTTOM_RIGHT = [("right", "bottom"), ("xmax", "ymax"), ("x2", "y2"), ("xbr", "ybr")]
_FORMS: dict[str, list[tuple[str, ...]]] = {
    "polygon": [tuple(f"{axis}{corner}" for corner in range(first, first + 4) for axis in "xy") for first in (0, 1)],
    "box": [corner + size for corner in _TOP_LEFT for size in _SIZES],
    "corners": [("x0", "y0", "x1", "y1"), *(first + last for first in _TOP_LEFT for last in _BOTTOM_RIGHT)],
    "centre": [centre + size for centre in _CENTRES for size in _SIZES],
}
_COORDINATES = {name for spellings in _FORMS.values() for spelling in spellings for name in spelling}
_FRAME = ("frame", "frameid", "framenumber", "framenum", "frameno", "frameindex", "frameidx", "fn", "iname")
_ID = ("trackid", "trackerid", "objectid", "objid", "targetid", "id", "track", "object", "target")
_LABEL = ("label", "class", "classname", "cname", "name")
_CONFIDENCE = ("confidence", "conf", "score")
ADVICE = "name the columns in a first row, such as x,y,w,h or frame,id,x,y,w,h or xmin,ymin,xmax,ymax"


@dataclass(frozen=True)
class Columns:
    form: str  # a key of _FORMS
    box: list[int]
    frame: int | None = None
    id: int | None = None
    label: int | None = None
    first_frame: int | None = None  # the number of the video's first frame, where the format fixes it
    vague: bool = False  # x and y, which in shares of the frame are as often the centre as the corner
    percent: bool = False
    confidence: int | None = None


def _plain(cell: str) -> str:
    return re.sub(r"\(.*\)|\[(px|%|pixels?)\]|[^a-z0-9]|^b(b|box|ox)(?![o])", "", cell.lower())


def named_columns(header: list[str]) -> Columns | None:
    names = [_plain(cell) for cell in header]

    def column(spellings: tuple[str, ...]) -> int | None:
        return next((names.index(name) for name in spellings if name in names), None)

    for form, spellings in _FORMS.items():
        for spelling in spellings:
            if all(names.count(name) == 1 for name in spelling):
                box = [names.index(name) for name in spelling]
                from_zero = "fn" in names or {"confidence", "lost"} <= set(names)  # DarkLabel's and our own
                first_frame = 0 if from_zero else 1 if header[box[0]].lower().strip("<>") == "bb_left" else None
                frame, vague, percent = column(_FRAME), spelling[0] == "x", "%" in header[box[0]]
                confidence = column(_CONFIDENCE)
                return Columns(form, box, frame, column(_ID), column(_LABEL), first_frame, vague, percent, confidence)
    return None


def take_header(file: AnnotationFile, rows: list[Row]) -> tuple[Columns | None, list[Row]]:
    """The columns that the header names, if there is one, and the rows of data."""
    first = next((index for index, row in enumerate(rows) if row.is_data), None)
    if first is None:
        raise file.error("holds no boxes")
    data = [row for row in rows[first:] if not row.is_comment]
    preamble = [index for index in range(first) if any(rows[index].cells)]
    for index in reversed(preamble):
        row = rows[index]
        names = _names_in_comment(file, row, data[0]) if row.is_comment else row.cells
        if columns := named_columns(names):
            data = [one for one in rows[index + 1 :] if not one.is_comment and one.cells != row.cells]
            return columns, _without_row_names(file, data, len(names))
        if not row.is_comment and _is_header(row, data[0]):
            raise _unknown_names(file, row)
    if len(data) > 1 and [cell for cell in data[0].cells if cell] == list("0123"):  # what pandas calls its columns
        return None, _without_row_names(file, data[1:], 4)
    return None, data if preamble else rows[:first] + data


def _is_header(row: Row, data: Row) -> bool:
    """A title has spaces in it, and not the delimiters of the rows below."""
    words = [cell for cell in row.cells if cell]
    delimited_alike = bool(re.search(r"[,;\t|]", row.line)) == bool(re.search(r"[,;\t|]", data.line))
    looks_named = delimited_alike or _mentions_coordinates(words)
    return len(words) >= 4 and looks_named and all(number(word) is None for word in words)


def _mentions_coordinates(words: list[str]) -> bool:
    return sum(_plain(word) in _COORDINATES for word in words) >= 2


def _unknown_names(file: AnnotationFile, row: Row) -> Exception:
    return file.error(f"row {row.number}: {row.line.strip()[:60]!r} does not say what a box is; {ADVICE}")


def _names_in_comment(file: AnnotationFile, row: Row, data: Row) -> list[str]:
    """NumPy writes its header behind a #, and people write "# format: [x1, y1, x2, y2], in pixels"."""
    cells = [row.cells[0].lstrip("#% "), *row.cells[1:]]
    words = re.findall(r"[^\s,;|:=#%()\[\]]+", row.line)
    if len(cells) == len(data.cells) and named_columns(cells):
        return cells
    runs = [words[start : start + data.width] for start in range(min(len(words), 100) - data.width + 1)]
    named = [run for run in runs if named_columns(run)]
    if len(named) == 1:
        return named[0]
    form = re.search(r"\b(xyxy|ltrb|tlbr|cxcywh|corners?|cent(er|re)s?)\b", row.line.lower())
    as_header = len(cells) == data.width and bool(re.search(r"[,;\t|]", row.line)) and " " not in "".join(cells)
    if named or form or as_header or _mentions_coordinates(words):
        raise _unknown_names(file, row)
    return []


def _without_row_names(file: AnnotationFile, rows: list[Row], columns: int) -> list[Row]:
    """R writes a name before each row, and none for them in the header."""
    longer = [row for row in rows if len(row.cells) > columns and row.width > columns]
    if not longer:
        return rows
    firsts = [number(row.cells[0]) for row in rows]
    counted = len(rows) > 1 and firsts in (list(range(len(rows))), list(range(1, len(rows) + 1)))
    named = all(first is None for first in firsts) or all(re.match(r'"[^"]*"[^"]*$', row.line) for row in rows)
    if (counted or named) and all(len(row.cells) > columns >= row.width - 1 for row in rows):
        return [row._replace(cells=row.cells[1:]) for row in rows]
    if extra := next(
        (row for row in longer if any(cell and number(cell) is not None for cell in row.cells[columns:])), None
    ):
        raise file.error(
            f"row {extra.number} has {extra.width} values, but the header names {columns}; "
            "name every column, and write numbers with no thousands separator"
        )
    return rows

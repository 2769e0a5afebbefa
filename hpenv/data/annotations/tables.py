"""Tables of boxes: bare rows, polygons, named columns, and MOT's and DarkLabel's rows."""

import io
import math
import re
from dataclasses import replace

import numpy as np

from hpenv.arrays import Array
from hpenv.data.annotations import doubts, run_lengths
from hpenv.data.annotations.base import AnnotationFile, Targets, bounds, from_boxes
from hpenv.data.annotations.cells import Row, confidence_in, number, numbers, settle_marks, split_rows
from hpenv.data.annotations.headers import ADVICE, Columns, take_header
from hpenv.data.annotations.tracks import by_id, check_frames, to_targets

_DARKLABEL = Columns("box", [3, 4, 5, 6], frame=0, id=2, label=1, first_frame=0)
_SPACED_THOUSANDS = re.compile("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](?<=\\d.)(?=\\d{3})")
_FRACTIONS = (
    "the values are fractions of the frame, not pixels; name the columns in a first row: "
    "cx,cy,w,h if the first two are the centre, as in YOLO, or left,top,w,h or xmin,ymin,xmax,ymax"
)


def read(file: AnnotationFile, text: str, trusted: bool = False) -> Targets:
    """With `trusted`, four columns with no names are x, y, w, h in pixels, and eight are a polygon."""
    if (table := _plain_table(text)) is not None:
        return _unnamed(file, table, trusted)
    if re.search(r"^m-?\d+,", text, re.MULTILINE):
        return {"": replace(from_boxes(run_lengths.read_boxes(file.path, text)), from_masks=True)}
    columns, rows = take_header(file, split_rows(file, _SPACED_THOUSANDS.sub("", text.replace("\N{MINUS SIGN}", "-"))))
    if columns:
        return _named(file, columns, rows)
    if not any(row.cells[0] for row in rows):
        rows = [row._replace(cells=row.cells[1:]) for row in rows]
    if all(row.width == 7 and not re.match(r"-?\d+(\.\d*)?$", row.cells[1]) for row in rows):
        return _question_sizes(file, _named(file, _DARKLABEL, rows))
    return _unnamed(file, _rows_as_table(file, rows), trusted)


def _plain_table(text: str) -> Array | None:
    """The usual file, at NumPy's speed. None leaves it to the reading that can name a bad row."""
    if not (plain := re.fullmatch(r"[-\d.Nan]+([,;\t ])[-\d.Nan,;\t \n]*", text)):
        return None
    if text[:8].split() in (["0,1,2,3"], ["0;1;2;3"], list("0123")):  # pandas' header
        return None
    point = text.find(".")
    if plain[1] in ";\t" and re.fullmatch(r"[-;\s]?[1-9]\.\d{3}[;\s]?", text[max(point - 2, 0) : point + 5]):
        return None  # a spreadsheet may have written a thousand so
    try:
        table = np.loadtxt(io.StringIO(text), delimiter=plain[1], ndmin=2)
    except ValueError:
        return None
    finite = np.isfinite(table)
    return table if table.shape[1] in (4, 6, 7, 8, 9, 10) and (finite == finite[:, :1]).all() else None


def _rows_as_table(file: AnnotationFile, rows: list[Row]) -> Array:
    settle_marks(file, rows, range(10))
    widths = {row.width for row in rows}
    if len(widths) == 1 and (width := rows[0].width) in (6, 7, 9, 10):
        return np.array([numbers(file, row, range(width)) for row in rows])
    table = []
    for row in rows:
        if (width := row.width) not in (0, 4, 8):
            advice = f"; if that is meant, {ADVICE}" if widths == {row.width} else ""
            raise file.error(f"row {row.number} has {row.width} values; a box has 4 and a polygon 8{advice}")
        values = _box(file, row, range(width)) if width else [np.nan] * 4
        if 8 in widths and len(values) == 4:  # VOT mixes the two
            x, y, w, h = values
            values = [x, y, x + w, y, x + w, y + h, x, y + h] if min(w, h) > 0 else [np.nan] * 8
        table.append(values)
    return np.array(table)


def _box(file: AnnotationFile, row: Row, columns: range | list[int]) -> list[float]:
    values = numbers(file, row, columns)
    if len({math.isfinite(value) for value in values}) > 1:
        raise file.error(f"row {row.number} has only part of a box; for no target, make every value NaN")
    return values


def _unnamed(file: AnnotationFile, table: Array, trusted: bool) -> Targets:
    width = table.shape[1]
    if not trusted and width in (4, 8) and doubts.are_fractions(table):
        raise file.error(_FRACTIONS)
    if width == 4:
        targets = {"": from_boxes(table)}
        return targets if trusted else _question_sizes(file, targets)
    if width == 8 and (trusted or _is_polygons(table)):
        return {"": from_boxes(*_in_form("polygon", table))}
    if not _is_mot(table):
        raise file.error(f"its {width} columns are neither a polygon nor MOT's frame,id,x,y,w,h; {ADVICE}")
    if width > 6 and np.isin(table[:, 6], (0, 1)).all() and table[:, 6].any():
        table = table[table[:, 6] == 1]  # MOT's ground truth marks the rows that are not scored with 0
    frames = table[:, 0] - min(table[:, 0].min(), 1)  # they count from 1, but some programs count from 0
    confidence = table[:, 6] if width > 6 else None
    targets = to_targets(file, by_id(table[:, 1], frames, table[:, 2:6], confidence=confidence))
    return targets if trusted else _question_sizes(file, targets, is_standard=width > 8)


def _is_polygons(table: Array) -> bool:
    polygons = table[np.isfinite(table).all(1)].reshape(-1, 4, 2)
    if not len(polygons) or doubts.are_rectangles(polygons):
        return True
    counted = doubts.are_frames_and_ids(table, recurring=True) and np.isin(np.diff(np.unique(table[:, 0])), 1).all()
    return not _is_mot(table) and not (counted and len(table) > 1) and doubts.are_convex(polygons)


def _is_mot(table: Array) -> bool:
    """The seventh column is a confidence. A 3D position of -1, -1, -1 settles it."""
    width = table.shape[1]
    confident = width == 6 or (np.abs(table[:, 6]) <= 1).all() or (width == 10 and (table[:, 7:] == -1).all())
    in_pixels = (table[:, 4:6].min(1) > 1).mean() > 0.5
    return bool(confident and in_pixels and doubts.are_frames_and_ids(table, recurring=width <= 8))


def _question_sizes(file: AnnotationFile, targets: Targets, is_standard: bool = False) -> Targets:
    """A standard format has sizes, so there it takes the frame to show that they are corners."""
    tracks = [annotation.boxes for annotation in targets.values()]
    if not all(map(doubts.could_be_corners, tracks)):
        return targets
    if not is_standard and doubts.move_like_corners(tracks):
        raise file.error(doubts.CORNERS if "" in targets else doubts.CORNERS_AMONG_COLUMNS)
    return {name: replace(annotation, maybe_corners=True) for name, annotation in targets.items()}


def _in_form(form: str, values: Array) -> tuple[Array, Array | None]:
    """Boxes, and polygons if those were given."""
    if form == "polygon":
        return bounds(values.reshape(-1, 4, 2)), values.reshape(-1, 4, 2)
    if form == "corners":
        values[:, 2:] -= values[:, :2]
    elif form == "centre":
        values[:, :2] -= values[:, 2:] / 2
    return values, None


def _named(file: AnnotationFile, columns: Columns, rows: list[Row]) -> Targets:
    if columns.frame is not None:  # a row's place says nothing then, so an empty one is only a gap
        rows = [row for row in rows if row.width]
    settle_marks(file, rows, columns.box)
    values = np.array([_box(file, row, columns.box) for row in rows])
    if columns.percent or doubts.are_fractions(values):
        if columns.vague and not columns.percent:
            raise file.error(_FRACTIONS)
        values *= np.resize(file.frame_size, values.shape[1]) / (100 if columns.percent else 1)
    boxes, polygons = _in_form(columns.form, values)
    confidence = None if columns.confidence is None else confidence_in(_column(rows, columns.confidence))
    if columns.frame is None:
        return {"": replace(from_boxes(boxes, polygons), confidence=confidence)}
    written = [re.sub(r"(?<=\d)[,.](?=\d{3}$)(?!000$)", "", cell) for cell in _column(rows, columns.frame)]
    ids, by_name = _ids(rows, columns, written), number(written[0]) is None
    frames = np.array([np.nan if (frame := number(cell)) is None else frame for cell in written])
    in_turn = len(set(written)) == len(written) if by_name else (np.diff(frames) == 1).all()
    if ids is None and in_turn:
        return {"": replace(from_boxes(boxes, polygons), confidence=confidence)}
    frames = _image_numbers(file, written) if by_name else _from_zero(file, frames, columns.first_frame)
    return to_targets(file, by_id(np.array(ids or [""] * len(rows)), frames, boxes, polygons, confidence))


def _column(rows: list[Row], column: int) -> list[str]:
    return [row.cells[column] if column < len(row.cells) else "" for row in rows]


def _ids(rows: list[Row], columns: Columns, frames: list[str]) -> list[str] | None:
    """What tells the targets apart: the id, the label, or both where each label has its own ids."""
    labels = None if columns.label is None else _column(rows, columns.label)
    ids = None if columns.id is None else [re.sub(r"\.0*$", "", cell) for cell in _column(rows, columns.id)]
    if ids and columns.first_frame is None and len(set(ids)) == len(rows) > 2:
        ids = None  # it numbers the rows
    if not ids:
        return labels if len(set(frames)) < len(frames) else None
    shared_by_labels = columns is _DARKLABEL or len(set(zip(ids, frames, strict=True))) < len(rows)
    if labels and shared_by_labels and len(set(zip(ids, labels, strict=True))) > len(set(ids)):
        return [f"{label}-{one}" for label, one in zip(labels, ids, strict=True)]
    return ids


def _from_zero(file: AnnotationFile, frames: Array, first_frame: int | None) -> Array:
    lowest = check_frames(file, frames).min()
    if first_frame is None and lowest > 1:
        raise file.error(
            f"it starts at frame {lowest}, and does not show whether frames count from 0 or 1; "
            "add a row for the video's first frame, with NaN for its box"
        )
    return frames - min(lowest, 1 if first_frame is None else first_frame)


def _image_numbers(file: AnnotationFile, names: list[str]) -> Array:
    images = {path.name: index for index, path in enumerate(getattr(file.footage, "files", []))}
    names = [re.split(r"[/\\]", name)[-1] for name in names]
    if missing := next((name for name in names if name not in images), None):
        raise file.error(f"it names the image {missing[:60]!r}, which is not among the frames")
    return np.array([images.get(name, -1) for name in names])

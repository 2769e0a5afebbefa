"""JSON: Label Studio's exports, and the records that `hpenv track` writes, in an array or one a line."""

import json
from typing import Any

import numpy as np

from hpenv.data.annotations import label_studio
from hpenv.data.annotations.base import AnnotationFile, Targets
from hpenv.data.annotations.cells import confidence_in
from hpenv.data.annotations.tracks import by_id, to_targets
from hpenv.errors import InputError


def parse(file: AnnotationFile, text: str) -> list[Any]:
    """The items of the file's array, or its values one after another."""
    decoder, values, text, at = json.JSONDecoder(), [], text.strip(), 0
    try:
        while at < len(text):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        raise file.error(f"damaged JSON ({error})") from None
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def read(file: AnnotationFile, text: str) -> Targets:
    items = parse(file, text)
    try:
        if items and "frame" in items[0]:
            boxes = np.array([[item[key] for key in "xywh"] for item in items], float).reshape(len(items), 4)
            frames = np.array([float(item["frame"]) for item in items])
            ids = np.array([str(item.get("id", 1)).removesuffix(".0") for item in items])
            confidence = confidence_in([str(item.get("confidence", "")) for item in items])
            return to_targets(file, by_id(ids, frames, boxes, confidence=confidence))
        return to_targets(file, label_studio.tracks(file, items))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:60]
        raise file.error(f"neither a Label Studio export nor records of frame, id, x, y, w and h ({cause})") from None

"""The embedded network at run time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import check_format
from hpenv.runtime import ZOO, open_session, read_model
from hpenv.trackers.cells import CELLS, CHANNELS, CROP_PIXELS, STRIDE, TEMPLATE_CELLS, sampling_matrix
from hpenv.trackers.geometry import centres, crop, template_side

FORMAT = 1
FILES = {"int8": "embedded-int8.onnx", "fp32": "embedded-fp32.onnx", "head": "box-head.onnx"}
TEMPLATE_PIXELS = TEMPLATE_CELLS * STRIDE


def open_part(path: Path, first_input: str, threads: int) -> tuple[InferenceSession, str]:
    """A session, and the hash that one network's int8, fp32 and head files share with its policies."""
    session = open_session(read_model(path), path, threads)
    metadata = session.get_modelmeta().custom_metadata_map
    if "weights_hash" not in metadata or session.get_inputs()[0].name != first_input:
        raise InputError(f"{path}: not a network from `hpenv pretrain`")
    check_format(path, metadata.get("format"), FORMAT)
    return session, metadata["weights_hash"]


class Embedded:
    """Features of the search region around each box: one pass serves every scale and the new template."""

    def __init__(self, weights: str | Path | None, threads: int) -> None:
        """`weights` is "int8" or "fp32" for the shipped ones, or a folder or file from `hpenv pretrain`."""
        path = ZOO / FILES[str(weights or "int8")] if weights in (None, "int8", "fp32") else Path(str(weights))
        self.path = path / FILES["int8"] if path.is_dir() else path
        self.session, self.weights_hash = open_part(self.path, "crops", threads)
        self._batch = 2 * threads  # larger batches fall out of the processor's cache

    def __call__(self, frames: Sequence[Array], boxes: Array) -> tuple[Array, Array]:
        """(N, CELLS, CELLS, CHANNELS) unit-length features, and the side of a cell in frame pixels."""
        cell = template_side(boxes[:, 2:]) / TEMPLATE_CELLS
        sides = (cell * (CROP_PIXELS / STRIDE)).tolist()
        crops = np.array([crop(*region, CROP_PIXELS) for region in zip(frames, centres(boxes), sides, strict=True)])
        parts = [self.session.run(None, {"crops": crops[i : i + self._batch]})[0] for i in range(0, len(crops), self._batch)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts), cell


def cut(features: Array, offset: Array, zoom: Array) -> Array:
    """(N, TAPS, TAPS, CHANNELS) features around `offset`, (N, 2) cells from the centre, `zoom` cells apart."""
    matrix = sampling_matrix(offset, zoom)
    rows = matrix[:, 1] @ features.reshape(-1, CELLS, CELLS * CHANNELS)
    return matrix[:, None, 0] @ rows.reshape(len(features), -1, CELLS, CHANNELS)

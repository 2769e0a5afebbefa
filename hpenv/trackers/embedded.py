"""The embedded network at run time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.files import digest
from hpenv.runtime import ZOO, open_session, read_model
from hpenv.trackers.cells import CELLS, CHANNELS, CROP_PIXELS, STRIDE, TEMPLATE_CELLS, sampling_matrix
from hpenv.trackers.geometry import centres, crop, template_side

SHIPPED = {"int8": ZOO / "embedded-int8.onnx", "fp32": ZOO / "embedded-fp32.onnx"}
TEMPLATE_PIXELS = TEMPLATE_CELLS * STRIDE


class Embedded:
    """Features of the search region around each box: one pass serves every scale and the new template."""

    def __init__(self, weights: str | Path | None, threads: int) -> None:
        path = SHIPPED.get(str(weights or "int8")) or Path(str(weights))
        if path.is_dir():
            path = path / SHIPPED["int8"].name
        model = read_model(path)
        self.session = open_session(model, path, threads)
        if [(given.name, given.shape[1:]) for given in self.session.get_inputs()] != [("crops", [CROP_PIXELS] * 2 + [3])]:
            raise InputError(f"{path}: not a network from `hpenv pretrain`")
        # The int8 and fp32 files of one network share a hash, and so their policies.
        self.weights_hash = self.session.get_modelmeta().custom_metadata_map.get("weights_hash") or digest(model)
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

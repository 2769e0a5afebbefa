"""The trained network as the two ONNX files that trackers run."""

import tempfile
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from torch import Tensor, nn
from torch.nn import functional

from experiments.pretrain.network import PIXEL_SCALE, Embedding
from hpenv.arrays import Array
from hpenv.exporting import to_onnx
from hpenv.files import digest, replacing
from hpenv.trackers.cells import CELLS, CHANNELS
from hpenv.trackers.embedded import SHIPPED

FORMAT = 1


class _ChannelsLast(nn.Module):
    """The same function from and to channels-last arrays, which is how int8 kernels work."""

    def __init__(self, network: Embedding) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> Tensor:
        network = self.network
        fine = network.fine((crops.permute(0, 3, 1, 2).float() - 128) * PIXEL_SCALE)
        coarse = network.coarse_head(network.coarse(fine)).permute(0, 2, 3, 1)
        coarse = torch.cat([coarse, coarse], 3).reshape(-1, CELLS // 2, 1, CELLS * CHANNELS)
        features = network.fine_head(fine).permute(0, 2, 3, 1).reshape(-1, CELLS // 2, 2, CELLS * CHANNELS) + coarse
        return functional.normalize(features.reshape(-1, CELLS, CELLS, CHANNELS), dim=3)


class _Calibration(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Array) -> None:
        self.batches = iter({"crops": crop[None]} for crop in crops)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.batches, None)


def export_network(network: Embedding, crops: Array, folder: Path) -> None:
    """Write the fp32 and int8 files. `crops` calibrate the activations' ranges."""
    model = to_onnx(_ChannelsLast(network), {"crops": torch.from_numpy(crops[:2])}, ["features"])
    metadata = {"format": str(FORMAT), "weights_hash": digest(*(t.raw_data for t in model.graph.initializer))}
    with tempfile.TemporaryDirectory() as scratch:
        quantised = Path(scratch) / "int8.onnx"
        quantize_static(
            onnx.ModelProto.FromString(model.SerializeToString()),
            quantised,
            _Calibration(crops),
            quant_format=QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu"],
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, full-range weights overflow 16-bit sums
            extra_options={"CalibMovingAverage": True},
        )
        models = {"fp32": model, "int8": onnx.load(quantised)}
    for precision, finished in models.items():
        onnx.helper.set_model_props(finished, metadata)
        with replacing(folder / SHIPPED[precision].name) as partial:
            onnx.save(finished, partial)

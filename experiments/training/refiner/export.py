"""The trained refiner as the two int8 ONNX files that `dcf++` runs."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from hpenv.arrays import Array
from hpenv.experiments.training.refiner.network import PIXEL_MEAN, PIXEL_SCALE, Memory, Refiner
from hpenv.experiments.training.refiner.scenes import CROPS
from hpenv.exporting import to_onnx
from hpenv.files import digest, replacing
from hpenv.trackers.common.refiner import FILES, FORMAT


class _Template(nn.Module):
    def __init__(self, network: Refiner) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> Memory:
        return self.network.memoriser(*self.network.encoder(crops.permute(0, 3, 1, 2)))


class _Search(_Template):
    def forward(self, crops: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        estimate, _ = self.network.head(*self.network.encoder(crops.permute(0, 3, 1, 2)), Memory(*memory))
        return estimate.sides, estimate.log_errors.exp(), estimate.presence.sigmoid(), estimate.overlap.sigmoid()


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs: dict[str, Tensor]) -> None:
        rows = zip(*(tensor.split(1) for tensor in inputs.values()), strict=True)
        self._rows = ({name: part.numpy() for name, part in zip(inputs, row, strict=True)} for row in rows)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._rows, None)


def _quantised(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    model = to_onnx(module.eval(), {name: tensor[:2] for name, tensor in inputs.items()}, outputs)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        logging.disable(logging.WARNING)  # it warns of every tensor that holds a shape
        stack.callback(logging.disable, logging.NOTSET)
        quantization.quant_pre_process(model, folded := Path(folder) / "folded.onnx", skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            path := Path(folder) / "int8.onnx",
            _Samples(inputs),
            quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "Resize"],
            per_channel=True,
            reduce_range=True,  # so that processors without VNNI cannot overflow
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )
        return onnx.load(path)


def _taking_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """The first layer's integers are the pixels themselves, so the node that would compute them can go."""
    graph = model.graph
    (pixels,) = next(node.output for node in graph.node if "crops" in node.input)
    first = next(node for node in graph.node if pixels in node.input)
    for constant in graph.initializer:
        if constant.name in first.input[1:]:
            value = np.float32(PIXEL_SCALE) if constant.name == first.input[1] else np.uint8(PIXEL_MEAN)
            constant.CopyFrom(onnx.numpy_helper.from_array(np.array(value), constant.name))
    first.CopyFrom(onnx.helper.make_node("Identity", first.input[:1], first.output))
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    del graph.value_info[:]
    return model


@torch.no_grad()
def export_refiner(network: Refiner, crops: Tensor, folder: Path) -> None:
    """`crops` are a training batch as the network takes it. They calibrate the ranges of the int8 activations."""
    network.eval().encoder.backbone.stem.conv.weight[:, 3] = 0
    templates, searches = crops.permute(0, 2, 3, 1).chunk(CROPS)[:2]
    memory = _Template(network)(templates)._asdict()
    models = {
        "template": _quantised(_Template(network), {"crops": templates}, list(memory)),
        "search": _quantised(
            _Search(network), {"crops": searches} | memory, ["sides", "errors", "presence", "overlap"]
        ),
    }
    weights_hash = digest(*(weight.detach().numpy().tobytes() for weight in network.parameters()))
    for part, model in models.items():
        onnx.helper.set_model_props(_taking_bytes(model), {"format": str(FORMAT), "weights_hash": weights_hash})
        with replacing(folder / FILES[part]) as partial:
            onnx.save(model, partial)

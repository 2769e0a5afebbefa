"""From a torch module to ONNX. Imported only by code that trains or converts."""

import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from gymnasium import Space
from torch import Tensor, nn


def to_onnx(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    """The module in evaluation mode, for any batch size."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a hundredth of its successor's time.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def export_policy(module: nn.Module, observation_space: Space[Any], path: Path) -> None:
    """Write a module that maps a batch of observations to actions: what an agent's `export` must do."""
    assert observation_space.shape
    onnx.save(to_onnx(module, {"observation": torch.zeros(2, *observation_space.shape)}, ["action"]), path)

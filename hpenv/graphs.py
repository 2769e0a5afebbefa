"""Edits to ONNX graphs."""

import onnx


def with_free_sides(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let a convolutional model take images of any height and width. Changes `model`."""
    del model.graph.value_info[:]
    for tensor in (model.graph.input[0], model.graph.output[0]):
        for axis in (2, 3):
            tensor.type.tensor_type.shape.dim[axis].dim_param = f"{tensor.name}_{axis}"
    return model

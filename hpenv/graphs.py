"""Edits to ONNX graphs."""

import onnx


def with_free_sides(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let a convolutional model take images of any height and width. Changes `model`."""
    del model.graph.value_info[:]
    for tensor in (model.graph.input[0], model.graph.output[0]):
        for axis in (2, 3):
            tensor.type.tensor_type.shape.dim[axis].dim_param = f"{tensor.name}_{axis}"
    return model


def with_grid(head: onnx.ModelProto, old: int, new: int) -> onnx.ModelProto:
    """Let a head that was exported for an `old` x `old` grid take a `new` x `new` one. Changes `head`.

    Its outputs may be smaller than its input, and stay smaller by as many cells.
    """
    graph = head.graph
    del graph.value_info[:]
    resized: dict[int, int] = {}
    for tensor in (graph.input[1], *graph.output):
        for side in tensor.type.tensor_type.shape.dim[2:]:
            before, after = side.dim_value or old, (side.dim_value or old) + new - old
            resized |= {before: after, before**2: after**2}
            side.dim_value = after
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for constant in (tensor for tensor in graph.initializer if tensor.name in shapes):
        shape = onnx.numpy_helper.to_array(constant).copy()
        shape[2:] = [resized.get(side, side) for side in shape[2:]]
        constant.CopyFrom(onnx.numpy_helper.from_array(shape, constant.name))
    return head

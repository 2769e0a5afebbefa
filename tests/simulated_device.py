"""A second device on a machine with none. Like a GPU's, its tensors mix with no others and have no NumPy view."""

import weakref
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode, _pop_mode_temporarily
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

NAME = "cpu:1"  # libraries take it for the CPU, and so call no driver
aten = torch.ops.aten
_CROSSING = (aten.copy_.default, aten.index.Tensor)  # torch lets these take a tensor from the host


class _Placement:
    def __init__(self):
        self.storages, self.products = weakref.WeakSet(), 0

    def holds(self, value):
        with torch._C.DisableTorchFunction():
            return isinstance(value, torch.Tensor) and value.untyped_storage() in self.storages

    def put(self, tensor, there):
        with torch._C.DisableTorchFunction():
            (self.storages.add if there else self.storages.discard)(tensor.untyped_storage())
        return tensor


class _Moves(TorchFunctionMode):
    def __init__(self, placement):
        super().__init__()
        self.placement = placement

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, holds = kwargs or {}, self.placement.holds
        if function == torch.Tensor.device.__get__ and holds(args[0]):
            return torch.device(NAME)
        if function is torch.Tensor.numpy and holds(args[0]):
            raise TypeError("a device's tensor has no NumPy view")
        wanted = "cpu" if function is torch.Tensor.cpu else kwargs.get("device")
        if function is torch.Tensor.to and len(args) > 1 and not isinstance(args[1], torch.dtype):
            wanted = (NAME if holds(args[1]) else "cpu") if isinstance(args[1], torch.Tensor) else args[1]
        result = function(*args, **kwargs)
        if wanted is None or not isinstance(result, torch.Tensor) or holds(result) == (str(wanted) == NAME):
            return result
        return self.placement.put(result.clone(), str(wanted) == NAME)


class _Operations(TorchDispatchMode):
    def __init__(self, placement):
        super().__init__()
        self.placement = placement

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        there = [self.placement.holds(tensor) for tensor in tensors]
        strays = [tensor for tensor, held in zip(tensors, there, strict=True) if not held and tensor.ndim]
        crossing = operation is aten.copy_.default or (operation in _CROSSING and there[0])
        if any(there) and strays and not crossing:
            raise RuntimeError(f"{operation} got tensors on two devices")
        result = operation(*args, **(kwargs or {}))
        if any(there) and operation is not aten.copy_.default:
            self.placement.products += operation in (aten.mm.default, aten.addmm.default, aten.bmm.default)
            for value in tree_leaves(result):
                if isinstance(value, torch.Tensor):
                    self.placement.put(value, True)
        return result


@contextmanager
def simulated_device():
    placement, export = _Placement(), torch.onnx.export

    def exporting(module, *arguments, **options):
        """The tracer cannot work under these modes, and needs a module on the host anyway."""
        assert not any(map(placement.holds, [*module.parameters(), *module.buffers()]))
        with _disable_current_modes(), _pop_mode_temporarily():
            return export(module, *arguments, **options)

    with patch("torch.onnx.export", exporting), _Moves(placement), _Operations(placement):
        yield placement

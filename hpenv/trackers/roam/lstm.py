"""The coordinate-wise LSTM: one small network, run for every weight with that weight's own memory."""

import torch
from torch import Tensor, nn

HIDDEN = 20
LAYERS = 2


class CoordinateLstm(nn.Module):
    """Three times as fast as `nn.LSTM` at this shape: each gate's values lie together, and tanh is a sigmoid.

    tanh(x) = 2 sigmoid(2x) - 1, so its memory is half of the usual hidden state and twice the usual cell.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size + HIDDEN, 4 * HIDDEN) for size in [inputs] + [HIDDEN] * (LAYERS - 1))
        for layer in self.layers:
            nn.init.normal_(layer.get_parameter("weight"), std=0.3)

    def forward(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """(inputs, weights) to (HIDDEN, weights). `memory` is each layer's hidden state, then its cell."""
        remembered, parts = [], memory.unbind()
        for layer, hidden, cell in zip(self.layers, parts[::2], parts[1::2], strict=True):
            assert isinstance(layer, nn.Linear)
            gates = torch.addmm(layer.bias[:, None], layer.weight, torch.cat([inputs, hidden])).sigmoid_()
            admit, keep, candidate, emit = gates.chunk(4)
            cell = torch.addcmul(keep * cell, admit, candidate - 0.5, value=4)
            inputs = emit * (cell.sigmoid() - 0.5)
            remembered += [inputs, cell]
        return inputs, torch.stack(remembered)


def blank_memory(weights: Tensor) -> Tensor:
    return weights.new_zeros(2 * LAYERS, HIDDEN, len(weights))

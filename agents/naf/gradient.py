"""The gradient of NAF's loss. For the fast networks it is by hand: autograd would cost more than the sums."""

import torch
from torch import Tensor, nn

from agents.naf.networks import QFunction


class ByAutograd:
    def __init__(self, q: QFunction) -> None:
        self.q = q

    def __call__(
        self, states: Tensor, actions: Tensor, targets: Tensor, frozen_mu: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Q, and its mean squared error's gradient as one vector: for mu unless that is frozen, for V, and for L."""
        q = self.q(states, actions, self.q.mu(states) if frozen_mu is None else frozen_mu)
        networks = (self.q.mu, self.q.value, self.q.factor)[frozen_mu is not None :]
        weights = [weight for network in networks for weight in network.parameters()]
        gradients = torch.autograd.grad(nn.functional.mse_loss(q, targets), weights)
        return q.detach(), torch.cat([part.reshape(-1) for part in gradients])


class _Perceptron:
    """A view of a network's linear layers, which have ReLU between them."""

    def __init__(self, network: nn.Module) -> None:
        linear = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        self.layers = [(layer.weight.detach(), layer.weight.detach().T, layer.bias.detach()) for layer in linear]

    def forward(self, values: Tensor) -> Tensor:
        self.inputs: list[Tensor] = []
        for _, transposed, bias in self.layers:
            self.inputs.append(values.relu_() if self.inputs else values)
            values = torch.mm(values, transposed).add_(bias)
        return values

    def backward(self, slopes: Tensor) -> list[Tensor]:
        gradients: list[Tensor] = []
        for number in reversed(range(len(self.layers))):
            gradients[:0] = torch.mm(slopes.t(), self.inputs[number]).view(-1), slopes.sum(0)
            if number:
                slopes = torch.mm(slopes, self.layers[number][0]).mul_(self.inputs[number].sign())
        return gradients


class ByHand(ByAutograd):
    def __init__(self, q: QFunction) -> None:
        super().__init__(q)
        self.mu, self.value, self.factor = map(_Perceptron, (q.mu, q.value, q.factor))

    def __call__(
        self, states: Tensor, actions: Tensor, targets: Tensor, frozen_mu: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        mu = self.mu.forward(states).tanh_() if frozen_mu is None else frozen_mu
        entries, gap = self.factor.forward(states), (actions - mu).unsqueeze(2)
        q, lower, projected = self.q.combine(self.value.forward(states), entries, gap)

        to_q = (q - targets).mul_(2 / len(q)).unsqueeze(1)
        to_projected = (projected * -to_q).unsqueeze(1)
        to_entries = torch.mm((gap * to_projected).flatten(1), self.q.placement.t())
        to_entries.lerp_(to_entries * entries.sigmoid(), self.q.diagonal)
        gradients = self.value.backward(to_q) + self.factor.backward(to_entries)
        if frozen_mu is None:
            gradients[:0] = self.mu.backward((lower * to_projected).sum(2) * (mu * mu - 1))
        return q, torch.cat(gradients)

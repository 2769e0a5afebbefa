"""How a branch learns: one step from meta-learned weights on the first frame, then the LSTM's steps."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hpenv.trackers.roam.backbones import Sizes
from hpenv.trackers.roam.lstm import HIDDEN, CoordinateLstm, blank_memory
from hpenv.trackers.roam.model import Branch, Loss, Regression, Response

STEPS = 2  # at each update
GRADIENT_RANGE = 10.0  # magnitudes below exp(-10) are read linearly


class Progress(NamedTuple):
    """A branch on one video."""

    weights: Tensor
    log_rates: Tensor  # the last step's
    memory: Tensor  # the LSTM's


def value_and_gradient(loss: Loss, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Both are constants to the meta-gradient: these are the dashed paths of the supplement's figure 1."""
    with torch.enable_grad():
        value = loss(constant := weights.detach().requires_grad_())
        return value.detach(), torch.autograd.grad(value, constant)[0]


def descend(loss: Loss, weights: Tensor, rate: float, steps: int) -> Tensor:
    """Plain SGD, the baseline."""
    for _ in range(steps):
        weights = weights - rate * value_and_gradient(loss, weights)[1]
    return weights


class LogRates(nn.Module):
    """A meta-learned logarithm for each weight. It is a sum: what weights share is learned from far fewer clips."""

    def __init__(self, branch: Branch) -> None:
        super().__init__()
        reduction, taps = branch.shapes
        edge = (branch.taps / 0.55) ** 4  # it starts low outside the target
        self.common = nn.Parameter(torch.tensor(-10.0))
        self.own = nn.Parameter(torch.zeros(sum(branch.counts)))
        self.by_row = nn.Parameter(torch.zeros(reduction[0], 1))
        self.by_channel = nn.Parameter(torch.zeros(*taps[:2], 1, 1))
        self.by_tap = nn.Parameter((-edge - edge[:, None]).repeat(taps[0], 1, 1, 1))
        self._features = reduction[1]

    def forward(self) -> Tensor:
        shared = self.by_row.repeat_interleave(self._features), (self.by_channel + self.by_tap).flatten()
        return torch.cat(shared) + self.own + self.common


class Learner(nn.Module):
    def __init__(self, branch: Branch) -> None:
        super().__init__()
        self.branch = branch
        self.reduction, self.filter = (nn.Parameter(torch.zeros(shape)) for shape in branch.shapes)
        self.first_rates, self.rate_bias = LogRates(branch), LogRates(branch)
        self.lstm = CoordinateLstm(5)
        self.head = nn.Parameter(torch.zeros(HIDDEN))

    def begin(self, loss: Loss) -> Progress:
        """The first frame's step. The meta-gradient passes through its gradient: second order."""
        weights = torch.cat([self.reduction.flatten(), self.filter.flatten()])
        if torch.is_grad_enabled():
            gradient = torch.autograd.grad(loss(weights), weights, create_graph=True)[0]
        else:
            gradient = value_and_gradient(loss, weights)[1]
        return self.afresh(weights - self.first_rates().exp() * gradient)

    def afresh(self, weights: Tensor) -> Progress:
        """These weights, with an optimizer that remembers nothing."""
        return Progress(weights, self.first_rates(), blank_memory(weights))

    def step(self, progress: Progress, loss: Loss, strength: float = 1.0) -> Progress:
        """One step, at the rates that the LSTM gives: the same network for each weight, with its own memory."""
        value, gradient = value_and_gradient(loss, progress.weights)
        bias = self.rate_bias()
        inputs = [
            (progress.log_rates - bias).detach() / 2,
            gradient.abs().log().clamp(min=-GRADIENT_RANGE) / 2,
            (gradient * math.exp(GRADIENT_RANGE)).clamp(-1, 1),
            torch.asinh(100 * progress.weights.detach()) / 2,
            (value + 0.1).log().expand_as(gradient) - 1,
        ]
        outputs, memory = self.lstm(torch.stack(inputs), progress.memory)
        log_rates = nn.functional.logsigmoid(4 * self.head @ outputs + bias)
        change = strength * log_rates.exp() * gradient
        # No loss can fall below zero, so a step that promises to take away more than all of it must overshoot.
        change = change / (change @ gradient / (value + 1e-6)).clamp(min=1)
        return Progress(progress.weights - change, log_rates, memory)

    def update(self, progress: Progress, loss: Loss, strength: float = 1.0) -> Progress:
        for _ in range(STEPS):
            progress = self.step(progress, loss, strength)
        return progress


def make_learners(sizes: Sizes) -> nn.ModuleDict:
    """Untrained. The branches share nothing, so `roam` is `roam++` without the second."""
    return nn.ModuleDict({"response": Learner(Response(sizes)), "regression": Learner(Regression(sizes))})

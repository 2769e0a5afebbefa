"""A ring buffer of transitions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpenv.arrays import Array


class Replay:
    def __init__(self, capacity: int, device: str = "cpu") -> None:
        self.capacity, self.device, self.added = capacity, device, 0
        self.columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, **batch: Array) -> None:
        rows = (self.added + np.arange(len(batch["states"]))) % self.capacity
        for name, values in batch.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), np.float32)
            self.columns[name][rows] = values
        self.added += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(self), size=count)
        return {
            name: torch.as_tensor(values.take(rows, 0), device=self.device) for name, values in self.columns.items()
        }

    def state(self) -> dict[str, Any]:
        columns = {name: torch.from_numpy(values[: len(self)]) for name, values in self.columns.items()}
        return {"added": self.added, "columns": columns}

    def restore(self, state: dict[str, Any]) -> None:
        self.added = 0
        if state["columns"]:
            self.add(**{name: values.numpy() for name, values in state["columns"].items()})
        self.added = state["added"]

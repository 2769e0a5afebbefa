"""ROAM with one part taken away."""

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.base import Look, State
from hpenv.trackers.roam.plus import RoamPlusPlus
from hpenv.trackers.roam.tracker import Roam


class NoSmoothing(Roam):
    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        is_rate = [setting.name == "scale_rate" for setting in self.hyperparameters]
        return super().commit(state, look, np.where(is_rate, 1.0, hyperparameters))


class OneScale(Roam):
    def zooms(self, scale_step: Array) -> Array:
        return np.ones((len(scale_step), 1))  # equal peaks keep the size


class NoResizing(RoamPlusPlus):
    def filter_extent(self, extent: Array) -> Array:
        return np.full_like(extent, self.backbone.sizes.target_cells)


ABLATIONS = {
    "roam, no scale smoothing": NoSmoothing,
    "roam, no multi-scale": OneScale,
    "roam++, no filter resizing": NoResizing,
}

"""Our trackers inside the got10k toolkit."""

from pathlib import Path
from typing import Any

import numpy as np
from got10k.trackers import Tracker

from hpenv.arrays import Array
from hpenv.deployed import load_tracker
from hpenv.policies import default_tracker
from hpenv.trackers import weights_hash


class Got10kTracker(Tracker):
    """Takes `load_tracker`'s arguments. got10k reuses results by name, so the name holds the hashes."""

    def __init__(
        self, tracker: str | None = None, policy: str | Path = "best", weights: str | Path | None = None
    ) -> None:
        tracker = tracker or default_tracker(policy)
        self.deployed = load_tracker(tracker, policy, weights)
        hashes = weights_hash(self.deployed.controller.tracker)[:6] + self.deployed.policy.identity[:6]
        super().__init__(f"hpenv-{tracker.rpartition(':')[2]}-{hashes}", is_deterministic=True)

    def init(self, image: Any, box: Any) -> None:
        self.deployed.init(image, box)

    def update(self, image: Any) -> Array:
        return np.array(self.deployed.update(image))

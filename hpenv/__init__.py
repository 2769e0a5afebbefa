"""Tracker hyperparameter control as a reinforcement-learning problem. Importing registers the environments."""

import gymnasium

from hpenv.deployed import load_tracker
from hpenv.errors import InputError
from hpenv.steering import LIVE_ID, PAPER_ID
from hpenv.trackers.base import Hyperparameter

__all__ = ["Hyperparameter", "InputError", "load_tracker"]

for _id in (PAPER_ID, LIVE_ID):
    gymnasium.register(
        _id,
        entry_point="hpenv.envs.single:SiamHPEnv",
        vector_entry_point="hpenv.envs.vector:SiamHPVectorEnv",
        kwargs={"live": _id == LIVE_ID},
    )

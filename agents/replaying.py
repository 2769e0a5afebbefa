"""What the agents share that copy an episode's state and play it again under other actions."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from hpenv.agents.base import BaseAgent
from hpenv.agents.experience import env_attribute
from hpenv.agents.extractors import feature_shape, make_extractor
from hpenv.envs.episodes import Episodes, begin
from hpenv.errors import InputError


class ReplayingAgent(BaseAgent):
    def starting_point(self) -> tuple[nn.Module, int, Tensor]:
        """What its policy is built from: the feature extractor, the number of features, and the tuned action."""
        if self.config is None:
            name = type(self).__name__
            raise InputError(f"{name} replays the tracker's state, so it runs on hpenv's environments only")
        space = self.envs.single_observation_space
        extractor, tuned = make_extractor(space), torch.as_tensor(env_attribute(self.envs, "tuned_action"))
        return extractor, feature_shape(extractor, space.shape)[0], tuned

    def new_episode(self) -> Episodes:
        """Without a twin, whose share of the reward would be the same for every copy."""
        return replace(begin(self.config, self.rng, None, None), twin=None)

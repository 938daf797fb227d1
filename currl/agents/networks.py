"""Network parts for SB3 policies."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from currl.errors import CurrlError, check_integer


class SharedMlp(BaseFeaturesExtractor):
    """Dense layers that the policy and the value share. With `net_arch=[]` they are the whole network."""

    def __init__(
        self,
        observation_space: spaces.Space,
        layers: Sequence[int] = (64, 64),
        activation_fn: type[nn.Module] = nn.ReLU,
    ) -> None:
        if not isinstance(layers, Sequence) or not layers:
            raise CurrlError(f"layers must list at least one width, such as [64, 64], not {layers!r}.")
        widths = [check_integer("A layer's width", width, low=1) for width in layers]
        super().__init__(observation_space, features_dim=widths[-1])
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([get_flattened_obs_dim(observation_space), *widths]):
            self.layers.extend([nn.Linear(inputs, outputs), activation_fn()])

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        if not isinstance(observations, dict):
            return self.layers(observations.flatten(1))
        keys = self._observation_space.keys()  # type: ignore[attr-defined]
        return self.layers(torch.cat([observations[key].flatten(1) for key in keys], dim=1))

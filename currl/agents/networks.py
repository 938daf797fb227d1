"""Network parts for SB3 policies."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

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
        widths = check_widths(layers)
        super().__init__(observation_space, features_dim=widths[-1])
        self.layers = _dense([get_flattened_obs_dim(observation_space), *widths], activation_fn)

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        if not isinstance(observations, dict):
            return self.layers(observations.flatten(1))
        keys = self._observation_space.keys()  # type: ignore[attr-defined]
        return self.layers(torch.cat([observations[key].flatten(1) for key in keys], dim=1))


class SharedCnn(BaseFeaturesExtractor):
    """Convolutions, each (maps, kernel, stride), and then dense layers. The defaults suit a 7×7 view."""

    def __init__(
        self,
        observation_space: spaces.Space,
        convolutions: Sequence[Sequence[int]] = ((16, 2, 1), (32, 2, 1), (64, 2, 1)),
        layers: Sequence[int] = (64,),
        activation_fn: type[nn.Module] = nn.ReLU,
    ) -> None:
        if not isinstance(observation_space, spaces.Box):
            raise CurrlError(
                f"Convolutions take a Box of (channels, height, width), not {observation_space}."
            )
        convolutions, shapes = fit_convolutions(observation_space.shape, convolutions)
        widths = [math.prod(shapes[-1]), *check_widths(layers)]
        super().__init__(observation_space, features_dim=widths[-1])
        self.cnn = nn.Sequential()
        for shape, (maps, kernel, stride) in zip(shapes, convolutions, strict=False):
            self.cnn.extend([nn.Conv2d(shape[0], maps, kernel, stride), activation_fn()])
        self.cnn.append(nn.Flatten())
        self.linear = _dense(widths, activation_fn)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.linear(self.cnn(observations))


def check_widths(layers: Any) -> list[int]:
    return [check_integer("A layer's width", each, 1) for each in _listed("layers", layers)]


def fit_convolutions(
    shape: tuple[int, ...], convolutions: Any
) -> tuple[list[tuple[int, int, int]], list[tuple[int, ...]]]:
    """The convolutions, checked, and the shapes of the input and of each one's output."""
    checked, shapes = [], [shape]
    for spec in _listed("convolutions", convolutions):
        if not isinstance(spec, Sequence) or len(spec) != 3:
            raise CurrlError(f"A convolution is [maps, kernel, stride], such as [12, 4, 2], not {spec!r}.")
        maps, kernel, stride = (check_integer("Each number of a convolution", each, 1) for each in spec)
        if len(shapes[-1]) != 3 or min(shapes[-1][1:]) < kernel:
            raise CurrlError(
                f"A {kernel}×{kernel} convolution does not fit a layer of shape {shapes[-1]}. It "
                "needs (channels, height, width): use smaller kernels, or no convolutions."
            )
        checked.append((maps, kernel, stride))
        shapes.append((maps, *((side - kernel) // stride + 1 for side in shapes[-1][1:])))
    return checked, shapes


def _listed(name: str, values: Any) -> Sequence:
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise CurrlError(f"{name} must be a list, not {values!r}.")
    return values


def _dense(widths: list[int], activation_fn: type[nn.Module]) -> nn.Sequential:
    stack = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        stack.extend([nn.Linear(inputs, outputs), activation_fn()])
    return stack

"""Reading an SB3 policy as a table of dense layers, where it is nothing more than that."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim, is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, MlpExtractor
from torch import nn

from currl.agents import tiles
from currl.agents.kernels import places as at
from currl.agents.networks import SharedMlp

# Beyond this the weights outgrow the cache, and torch's threads and blocked products are the better tool.
MAX_PARAMETERS = 1_000_000

_ACTIVATIONS: dict[type, int] = {nn.ReLU: tiles.RELU, nn.Tanh: tiles.TANH}
# Exact types, because a subclass may compute anything.
_KNOWN_MODULES = {
    *(ActorCriticPolicy, MultiInputActorCriticPolicy, MlpExtractor),
    *(FlattenExtractor, CombinedExtractor, SharedMlp),
    *(nn.Sequential, nn.ModuleDict, nn.Flatten, nn.Linear, *_ACTIVATIONS),
}


@dataclass
class DensePlan:
    """A network in the terms of `kernels`."""

    parameters: list[nn.Parameter]  # in the order of the flat storage
    layers: np.ndarray
    layout: np.ndarray
    categories: np.ndarray  # for each number in an observation: 0, or the length of its one-hot code
    sheet_rows: int


def is_plain(module: nn.Module) -> bool:
    """Whether nobody has changed what calling `module` does."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return not hooked and "forward" not in module.__dict__


def plan_dense(policy: ActorCriticPolicy) -> DensePlan | None:
    """The policy's plan, or None if the kernels would not compute exactly what torch does."""
    categories = _categories(policy.observation_space)
    if categories is None or not _is_dense(policy):
        return None
    gaussian = isinstance(policy.action_dist, DiagGaussianDistribution)
    first_output = at.ACTION + get_action_dim(policy.action_space)
    value = first_output + cast(nn.Linear, policy.action_net).out_features
    table = _LayerTable(value + 1, sum(max(1, each) for each in categories))

    actor = table.chain(_trunk(policy.pi_features_extractor), table.input)
    shared = policy.share_features_extractor
    critic = actor if shared else table.chain(_trunk(policy.vf_features_extractor), table.input)
    actor = table.chain(policy.mlp_extractor.policy_net, actor)
    critic = table.chain(policy.mlp_extractor.value_net, critic)
    if actor == critic:
        table.add([policy.action_net, policy.value_net], actor, first_output, tiles.IDENTITY)
    else:
        table.add([policy.action_net], actor, first_output, tiles.IDENTITY)
        table.add([policy.value_net], critic, value, tiles.IDENTITY)

    parameters = table.parameters + ([policy.log_std] if gaussian else [])
    if not table.fits or sorted(map(id, parameters)) != sorted(map(id, policy.parameters())):  # tied or extra
        return None
    layout = [first_output, value, table.size if gaussian else at.CATEGORICAL]
    return DensePlan(parameters, table.finish(), np.array(layout), np.array(categories), table.next_row)


def _is_dense(policy: ActorCriticPolicy) -> bool:
    modules, parameters = list(policy.modules()), list(policy.parameters())
    if not all(type(module) in _KNOWN_MODULES and is_plain(module) for module in modules):
        return False
    stacks = [list(module) for module in modules if isinstance(module, nn.Sequential)]
    return (
        type(policy.action_dist) in (CategoricalDistribution, DiagGaussianDistribution)
        and not {"evaluate_actions", "predict_values"} & policy.__dict__.keys()
        and type(policy.action_net) is type(policy.value_net) is nn.Linear
        and all(module.bias is not None for module in modules if isinstance(module, nn.Linear))
        and all(len(stack) % 2 == 0 for stack in stacks)
        and all(type(module) is nn.Linear for stack in stacks for module in stack[::2])
        and all(type(module) in _ACTIVATIONS for stack in stacks for module in stack[1::2])
        and all(each.is_cpu and each.dtype == torch.float32 for each in parameters)
        and sum(each.numel() for each in parameters) <= MAX_PARAMETERS
    )


def _categories(space: spaces.Space) -> list[int] | None:
    if isinstance(space, spaces.Dict):
        parts = [_categories(part) for part in space.values()]
        return None if None in parts else [each for part in parts for each in part or ()]
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    if isinstance(space, spaces.Box | spaces.MultiBinary) and not is_image_space(space):
        return [0] * math.prod(space.shape)
    return None


def _trunk(extractor: nn.Module) -> nn.Sequential:
    return extractor.layers if isinstance(extractor, SharedMlp) else nn.Sequential()


class _LayerTable:
    """Gives each layer its place in the storage and in the sheet. A source is (row, width, activation)."""

    def __init__(self, first_input: int, inputs: int) -> None:
        self.input = (first_input, inputs, at.NO_SLOPE)
        self.next_row = first_input + inputs
        self.parameters: list[nn.Parameter] = []
        self.size = 0
        self.fits = True  # the kernels check no bounds
        self._rows: list[list[int]] = []

    def chain(self, stack: nn.Sequential, source: tuple[int, int, int]) -> tuple[int, int, int]:
        modules: list = list(stack)
        for linear, function in zip(modules[::2], modules[1::2], strict=True):
            activation = _ACTIVATIONS[type(function)]
            self.add([linear], source, self.next_row, activation)
            source = (self.next_row, linear.out_features, activation)
            self.next_row += linear.out_features
        return source

    def add(self, linears: list, source: tuple[int, int, int], target: int, activation: int) -> None:
        """One layer, from `linears` that read the same source, stacked."""
        row, inputs, source_activation = source
        outputs = sum(linear.out_features for linear in linears)
        self.fits &= all(linear.weight.shape == (linear.out_features, inputs) for linear in linears)
        self.parameters += [linear.weight for linear in linears] + [linear.bias for linear in linears]
        biases = self.size + outputs * inputs
        self._rows.append([self.size, biases, inputs, outputs, row, target, activation, source_activation, 0])
        self.size = biases + outputs

    def finish(self) -> np.ndarray:
        layers = np.array(self._rows)
        for index, layer in enumerate(layers):  # backwards, a later reader of the same source comes first
            layer[at.ADDS] = layer[at.SOURCE] in layers[index + 1 :, at.SOURCE]
        return layers

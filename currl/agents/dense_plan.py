"""Reading an SB3 policy as a table of dense layers, where it is nothing more than that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from currl.agents import inspection
from currl.agents.inspection import ACTIVATIONS
from currl.agents.kernels import places as at
from currl.agents.kernels.vectors import IDENTITY
from currl.agents.networks import SharedMlp

# Beyond this the weights outgrow the cache, and the wide engine's blocked products are the better tool.
MAX_PARAMETERS = 1_000_000

Source = tuple[int, int, int]  # its first row in the sheet, its width and its activation


@dataclass
class DensePlan:
    """A network in the terms of `kernels.dense`."""

    parameters: list[nn.Parameter]  # in the order of the flat storage
    layout: np.ndarray
    layers: np.ndarray
    categories: np.ndarray
    sheet_rows: int


def plan_dense(policy: ActorCriticPolicy) -> DensePlan | None:
    """The policy's plan, or None if the kernels would not compute exactly what torch does."""
    if not _is_dense(policy):
        return None
    parts = inspection.parts_of(policy.observation_space).values()
    categories = [each for part in parts for each in inspection.categories(part) or ()]
    first_output, value = inspection.output_rows(policy)
    table = LayerTable(value + 1, sum(max(1, each) for each in categories))

    actor = table.chain(_trunk(policy.pi_features_extractor), table.input)
    shared = policy.share_features_extractor
    critic = actor if shared else table.chain(_trunk(policy.vf_features_extractor), table.input)
    actor = table.chain(policy.mlp_extractor.policy_net, actor)
    critic = table.chain(policy.mlp_extractor.value_net, critic)
    if actor == critic:
        table.add([policy.action_net, policy.value_net], actor, first_output, IDENTITY)
    else:
        table.add([policy.action_net], actor, first_output, IDENTITY)
        table.add([policy.value_net], critic, value, IDENTITY)

    plan = table.plan(policy, categories)
    fits = table.fits and (policy.action_net.out_features, policy.value_net.out_features) == (
        value - first_output,
        1,
    )
    return plan if fits and inspection.are_all_of(plan.parameters, policy) else None


def _is_dense(policy: ActorCriticPolicy) -> bool:
    stacks = [list(module) for module in policy.modules() if isinstance(module, nn.Sequential)]
    return (
        inspection.is_standard(policy, MAX_PARAMETERS)
        and all(type(module) in inspection.KNOWN_MODULES for module in policy.modules())
        and not any(map(is_image_space, inspection.parts_of(policy.observation_space).values()))
        and all(len(stack) % 2 == 0 for stack in stacks)
        and all(type(module) is nn.Linear for stack in stacks for module in stack[::2])
        and all(type(module) in ACTIVATIONS for stack in stacks for module in stack[1::2])
    )


def _trunk(extractor: nn.Module) -> nn.Sequential:
    return extractor.layers if isinstance(extractor, SharedMlp) else nn.Sequential()


class LayerTable:
    """Gives each layer its place in the storage and in the sheet."""

    def __init__(self, first_input: int, inputs: int) -> None:
        self.input = (first_input, inputs, at.NO_SLOPE)
        self.next_row = first_input + inputs
        self.fits = True  # the kernels check no bounds
        self._parameters: list[nn.Parameter] = []
        self._size = 0
        self._rows: list[list[int]] = []

    def chain(self, stack: nn.Sequential, source: Source) -> Source:
        modules: list = list(stack)
        for linear, function in zip(modules[::2], modules[1::2], strict=True):
            activation = ACTIVATIONS[type(function)]
            self.add([linear], source, self.next_row, activation)
            source = (self.next_row, linear.out_features, activation)
            self.next_row += linear.out_features
        return source

    def add(self, linears: list, source: Source, target: int, activation: int) -> None:
        """One layer, from `linears` that read the same source, stacked."""
        row, inputs, source_activation = source
        outputs = sum(linear.out_features for linear in linears)
        self.fits &= all(linear.weight.shape == (linear.out_features, inputs) for linear in linears)
        self._parameters += [linear.weight for linear in linears] + [linear.bias for linear in linears]
        biases = self._size + outputs * inputs
        self._rows.append(
            [self._size, biases, inputs, outputs, row, target, activation, source_activation, 0]
        )
        self._size = biases + outputs

    def plan(self, policy: ActorCriticPolicy, categories: list[int]) -> DensePlan:
        layers = np.array(self._rows)
        for index, layer in enumerate(layers):  # backwards, a later reader of the same source comes first
            layer[at.ADDS] = layer[at.SOURCE] in layers[index + 1 :, at.SOURCE]
        parameters, layout = inspection.with_deviation(policy, self._parameters)
        return DensePlan(parameters, layout, layers, np.array(categories), self.next_row)

"""Whether an SB3 policy is made only of parts that the kernels compute exactly as torch does."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import policies, torch_layers
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution
from stable_baselines3.common.preprocessing import get_action_dim
from torch import nn

from currl.agents.kernels import places as at
from currl.agents.kernels.vectors import RELU, TANH
from currl.agents.lstm import CnnLstmPolicy, LstmPolicy
from currl.agents.networks import SharedMlp

ACTIVATIONS: dict[type, int] = {nn.ReLU: RELU, nn.Tanh: TANH}
# Exact types, because a subclass may compute anything.
KNOWN_MODULES = {
    *(policies.ActorCriticPolicy, policies.ActorCriticCnnPolicy, policies.MultiInputActorCriticPolicy),
    *(torch_layers.FlattenExtractor, torch_layers.CombinedExtractor, torch_layers.MlpExtractor),
    *(LstmPolicy, CnnLstmPolicy, SharedMlp),
    *(nn.Sequential, nn.ModuleDict, nn.Flatten, nn.Linear, nn.Conv2d, *ACTIVATIONS),
}


def is_plain(module: nn.Module) -> bool:
    """Whether nobody has changed what calling `module` does."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return not hooked and "forward" not in module.__dict__


def fits_in_kernels(parameters: Sequence[nn.Parameter], most: int) -> bool:
    on_cpu = all(each.is_cpu and each.dtype == torch.float32 for each in parameters)
    return on_cpu and sum(each.numel() for each in parameters) <= most


def only_calls_members(module: nn.Module) -> bool:
    """Whether `forward` names nothing but the module's own members, as in `return self.b(self.a(x))`.

    Such a function sees no flag, global or generator, so what it does once it does always.
    """
    forward = type(module).forward
    if not inspect.isfunction(forward) or type(module).__call__ is not nn.Module.__call__:
        return False
    code = forward.__code__
    is_closed = not (code.co_freevars or forward.__defaults__ or forward.__kwdefaults__)
    return (
        is_closed
        and not any(map(inspect.iscode, code.co_consts))
        and set(code.co_names) <= module._modules.keys()
    )


def is_standard(policy: policies.ActorCriticPolicy, most_parameters: int) -> bool:
    """Modules of other types can be in it only as extractors, and only if they merely call their members."""
    modules = list(policy.modules())
    return (
        all(is_plain(each) and (type(each) in KNOWN_MODULES or only_calls_members(each)) for each in modules)
        and type(policy) in KNOWN_MODULES
        and type(policy.mlp_extractor) is torch_layers.MlpExtractor
        and type(policy.action_dist) in (CategoricalDistribution, DiagGaussianDistribution)
        and not {"evaluate_actions", "predict_values"} & policy.__dict__.keys()
        and type(policy.action_net) is type(policy.value_net) is nn.Linear
        and all(module.bias is not None for module in modules if isinstance(module, nn.Linear | nn.Conv2d))
        and all(categories(part) is not None for part in parts_of(policy.observation_space).values())
        and fits_in_kernels(list(policy.parameters()), most_parameters)
    )


def are_all_of(parameters: Sequence[nn.Parameter], policy: nn.Module) -> bool:
    """False if the policy has others besides, or uses one twice."""
    return sorted(map(id, parameters)) == sorted(map(id, policy.parameters()))


def parts_of(space: spaces.Space) -> dict[Any, spaces.Space]:
    """A Dict's spaces by key, or else the space itself under None."""
    return dict(space.items()) if isinstance(space, spaces.Dict) else {None: space}


def categories(space: spaces.Space) -> list[int] | None:
    """For each number in an observation: 0, or the length of its one-hot code."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [0] * math.prod(space.shape) if isinstance(space, spaces.Box | spaces.MultiBinary) else None


def output_rows(policy: policies.ActorCriticPolicy) -> tuple[int, int]:
    """The sheet's rows for the first logit or mean, and for the value."""
    first = at.ACTION + get_action_dim(policy.action_space)
    return first, first + spaces.flatdim(policy.action_space)


def with_deviation(policy: Any, layers: list[nn.Parameter]) -> tuple[list[nn.Parameter], np.ndarray]:
    """The layers' parameters followed by a Gaussian policy's log_std, and the kernels' `layout`."""
    if not isinstance(policy.action_space, spaces.Box):
        return layers, np.array([*output_rows(policy), at.CATEGORICAL])
    return [*layers, policy.log_std], np.array([*output_rows(policy), sum(each.numel() for each in layers)])

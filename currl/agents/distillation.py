"""Policy distillation (Rusu et al., 2015), and online elastic weight consolidation (Schwarz et al., 2018)."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from currl.agents.adam import EagerAdam
from currl.agents.engine import count_rows
from currl.agents.progressive import ProgressivePolicy
from currl.batched import copy_observations, select_rows, stack_observations
from currl.errors import CurrlError, check_integer, check_number
from currl.state import Stateful
from currl.tasks import Region, RegionSpec
from currl.wrappers.callback import find_teacher_wrapper
from currl.wrappers.global_randomness import own_randomness
from currl.wrappers.model_policy import ModelPolicy
from currl.wrappers.playing import Playground

_BATCHED_ENVS, _OUTSIDE_ENVS = 512, 8
_KEPT_BYTES = 2**28
_BLOCK = 4096  # observations in one forward pass


@dataclass(frozen=True)
class Demonstration:
    """What an expert saw, and its action distribution there. A copy: the expert is free to change."""

    observations: Any  # (n, ...), as the policy takes them
    targets: Tensor  # (n, actions) log-probabilities, or (n, 2, actions) means and deviations

    @classmethod
    @torch.no_grad()
    def of(cls, expert: ActorCriticPolicy, observations: Any) -> Demonstration:
        expert.set_training_mode(False)
        n = count_rows(observations)
        blocks = [select_rows(observations, slice(start, start + _BLOCK)) for start in range(0, n, _BLOCK)]
        return cls(observations, torch.cat([_parameters(expert, block) for block in blocks]))


@dataclass(frozen=True)
class Episodes:
    scores: np.ndarray
    observations: Any  # what the policy was shown, thinned evenly past a quarter of a gigabyte
    steps: int

    def sample(self, n: int) -> Any:
        """At most n of the observations, from NumPy's global generator."""
        return select_rows(self.observations, np.random.permutation(count_rows(self.observations))[:n])


def _parts(observations: Any) -> list:
    return list(observations.values()) if isinstance(observations, dict) else [observations]


def play(model: Any, tasks: Region | RegionSpec, episodes: int = 512, seed: int = 0) -> Episodes:
    """The model on `tasks`, in fresh copies of its environment. Neither it nor its teacher changes."""
    wrapper = None if model.get_env() is None else find_teacher_wrapper(model.get_env())
    if wrapper is None:
        raise CurrlError("To play tasks, the model needs an environment from currl.make_vec_env.")
    space, episodes = wrapper.feed.space, check_integer("episodes", episodes, 1, 1_000_000)
    n_envs = min(episodes, _BATCHED_ENVS if hasattr(wrapper, "batch") else _OUTSIDE_ENVS)
    region = tasks if isinstance(tasks, Region) else Region(space, tasks)
    chosen, seen = region.sample(episodes, np.random.default_rng(seed)), []
    with own_randomness(seed), contextlib.closing(Playground(wrapper.recipe, space, n_envs)) as playground:
        policy, clock, stride = ModelPolicy(model, seed), 0, 1

        def watched(observations: Any, starts: np.ndarray) -> np.ndarray:
            nonlocal clock, stride
            if clock % stride == 0:
                seen.append(copy_observations(policy.prepared(observations)))
                if len(seen) > 1 and len(seen) * sum(part.nbytes for part in _parts(seen[0])) > _KEPT_BYTES:
                    del seen[1::2]
                    stride *= 2
            clock += 1
            return policy(observations, starts)

        played = playground.play(chosen, watched, seed)
    return Episodes(played.scores, stack_observations(seen, np.concatenate), played.steps)


def demonstrate(model: Any, tasks: RegionSpec, episodes: int = 512, seed: int = 0) -> Demonstration:
    return Demonstration.of(model.policy, play(model, tasks, episodes, seed).observations)


def distil(
    student: ActorCriticPolicy,
    demonstrations: Sequence[Demonstration],
    updates: int = 2000,
    batch_size: int = 256,
    learning_rate: float = 5e-3,
    temperature: float = 1.0,
    penalty: Callable[[], Tensor] | None = None,
) -> float:
    """Minimise KL(expert ‖ student), with an equal share of each batch from each demonstration.

    It trains the student's unfrozen parameters, but not its value. A `temperature` below 1 sharpens the
    experts. The learning rate falls linearly to 0. Returns the mean KL of the last tenth of the updates.
    """
    check_integer("updates", updates, 1)
    check_number("learning_rate", learning_rate, 0)
    check_number("temperature", temperature, 1e-6)
    student.set_training_mode(False)
    _check_fit(student, demonstrations)
    observations = stack_observations([each.observations for each in demonstrations], np.concatenate)
    if isinstance(student, ProgressivePolicy):
        student.calibrate(obs_as_tensor(observations, student.device))
    targets = torch.cat([each.targets for each in demonstrations]).to(student.device)
    if targets.ndim == 2:
        targets = (targets / temperature).log_softmax(1)
    else:
        targets[:, 1] *= temperature**0.5
    sizes = torch.tensor([len(each.targets) for each in demonstrations])
    starts, share = sizes.cumsum(0) - sizes, -(-check_integer("batch_size", batch_size, 1) // len(sizes))
    trained = [parameter for parameter in student.parameters() if parameter.requires_grad]
    optimizer, losses = EagerAdam(trained, lr=learning_rate, fused=True), []
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - update / updates)
        rows = (starts + torch.randint(2**62, (share, len(sizes))) % sizes).ravel()
        loss = _divergence(
            targets[rows], _parameters(student, select_rows(observations, rows.numpy()))
        ).mean()
        student.zero_grad()
        (loss if penalty is None else loss + penalty()).backward()
        optimizer.step()
        losses.append(loss.item())
    student.zero_grad()
    return float(np.mean(losses[-max(updates // 10, 1) :]))


def _parameters(policy: ActorCriticPolicy, observations: Any) -> Tensor:
    """The action distribution at each observation, laid out as a demonstration's targets."""
    if not isinstance(policy.action_space, spaces.Discrete | spaces.Box) or policy.use_sde:
        raise CurrlError(
            f"Distillation takes Discrete or Box actions without gSDE, not {policy.action_space}."
        )
    found: Any = policy.get_distribution(obs_as_tensor(observations, policy.device)).distribution
    return torch.stack([found.loc, found.scale], dim=1) if isinstance(found, Normal) else found.logits


def _divergence(expert: Tensor, student: Tensor) -> Tensor:
    if expert.ndim == 2:
        return (expert.exp() * (expert - student)).sum(1)
    return kl_divergence(Normal(expert[:, 0], expert[:, 1]), Normal(student[:, 0], student[:, 1])).sum(1)


def _check_fit(student: ActorCriticPolicy, demonstrations: Sequence[Demonstration]) -> None:
    if not isinstance(demonstrations, Sequence) or not demonstrations:
        raise CurrlError("distil takes a list of at least one demonstration.")
    for each in demonstrations:
        first = select_rows(each.observations, slice(1))
        if not isinstance(first, dict) and first[0].size != np.prod(student.observation_space.shape or ()):
            raise CurrlError(
                f"An expert saw shape {first.shape[1:]}; the student sees {student.observation_space}."
            )
        if _parameters(student, first).shape[1:] != each.targets.shape[1:]:
            raise CurrlError(
                f"An expert's actions are not the student's, {student.action_space}. Distil it apart."
            )


class OnlineEwc(Stateful):
    """Holds parameters near where they were, each by its Fisher information on earlier tasks."""

    state_fields = ("fisher", "anchor")

    def __init__(self, strength: float, decay: float) -> None:
        self.strength, self.decay = check_number("ewc", strength, 0), check_number("ewc_decay", decay, 0, 1)
        self.fisher: Tensor | None = None  # flat, as is the anchor
        self.anchor: Tensor | None = None

    def penalty(self, parameters: Sequence[nn.Parameter]) -> Tensor:
        """(λ/2) Σ γF (θ − θ*)²."""
        flat = nn.utils.parameters_to_vector(parameters)
        if self.fisher is None or self.anchor is None:
            return flat.new_zeros(())
        return self.strength * self.decay / 2 * self.fisher.to(flat) @ (flat - self.anchor.to(flat)) ** 2

    def consolidate(
        self, policy: ActorCriticPolicy, parameters: Sequence[nn.Parameter], observations: Any
    ) -> None:
        """F ← γF + this task's, which is scaled to sum to 1 so that every task weighs the same."""
        self.anchor = nn.utils.parameters_to_vector(parameters).detach()
        fisher = torch.zeros_like(self.anchor)
        tensors = obs_as_tensor(observations, policy.device)
        for row in range(count_rows(tensors)):
            distribution = policy.get_distribution(select_rows(tensors, slice(row, row + 1)))
            log_prob = distribution.log_prob(distribution.sample().detach())
            slopes = torch.autograd.grad(log_prob.sum(), parameters, materialize_grads=True)
            fisher += nn.utils.parameters_to_vector(slopes) ** 2  # squared one sample at a time
        fisher /= fisher.sum().clamp(min=1e-30)
        self.fisher = fisher if self.fisher is None else self.decay * self.fisher.to(fisher) + fisher

"""A progressive network as an SB3 policy, for currl's PPO and for stock PPO and A2C."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution, make_proba_distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space, preprocess_obs
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_normalize
from torch import Tensor, nn

from currl.agents.adam import EagerAdam
from currl.agents.columns import ProgressiveNetwork
from currl.errors import CurrlError, check_integer

if TYPE_CHECKING:
    from currl.agents.engine import Engine

# The paper's network for Atari.
_PICTURE_CONVOLUTIONS, _PICTURE_LAYERS, _LEAST_PICTURE_SIDE = ((12, 8, 4), (12, 4, 2), (12, 3, 1)), (256,), 36
_FIRST_ACTION_GAIN = 0.01  # SB3's: a new column acts almost uniformly


class _Actions(nn.Module):
    """A column's action space. It is kept as JSON in a tensor, so that a state dict says all."""

    def __init__(self, space: spaces.Space, log_std: float) -> None:
        super().__init__()
        self.space = space
        self.register_buffer("description", torch.tensor(list(_describe(space).encode()), dtype=torch.uint8))
        #: How many numbers decide an action: logits, or means.
        self.size = spaces.flatdim(space)
        if isinstance(space, spaces.Box):
            self.log_std = nn.Parameter(torch.full((self.size,), float(log_std)))


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Box):
        return json.dumps(["Box", space.low.tolist(), space.high.tolist(), space.dtype.name])
    if isinstance(space, spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete):
        sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n
        return json.dumps([type(space).__name__, np.asarray(sizes).tolist()])
    raise CurrlError(f"A column's actions are Discrete, MultiDiscrete, MultiBinary or Box, not {space}.")


def _described(description: Tensor) -> spaces.Space:
    kind, *arguments = json.loads(bytes(description.tolist()))
    if kind == "Box":
        low, high, dtype = arguments
        return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
    return {each.__name__: each for each in (spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)}[
        kind
    ](*arguments)


class ProgressivePolicy(ActorCriticPolicy):
    """Each column is a ReLU trunk with one head for the actions and the value.

    `net_arch` lists the dense widths. The other new arguments are those of `ProgressiveNetwork`; with
    `normalize_observations` each column has running moments of its own. Large images get the paper's network.
    """

    head_only: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Any,
        net_arch: Sequence[int] | None = None,
        convolutions: Sequence[Sequence[int]] | None = None,
        lateral: str = "linear",
        alpha: float = 1.0,
        normalize_observations: bool = False,
        log_std_init: float = 0.0,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = EagerAdam,
        optimizer_kwargs: dict[str, Any] | None = None,
        use_sde: bool = False,
    ) -> None:
        if use_sde:
            raise CurrlError("A progressive policy has no gSDE. Leave use_sde out.")
        shape = observation_space.shape or ()
        if convolutions is None:
            is_picture = is_image_space(observation_space) and min(shape[1:]) >= _LEAST_PICTURE_SIDE
            convolutions = _PICTURE_CONVOLUTIONS if is_picture else ()
        if net_arch is None:
            net_arch = _PICTURE_LAYERS if convolutions is _PICTURE_CONVOLUTIONS else (64, 64)
        if optimizer_kwargs is None and issubclass(optimizer_class, torch.optim.Adam):
            optimizer_kwargs = {"eps": 1e-5}  # SB3's default
        inherited: dict[str, Any] = {
            "log_std_init": log_std_init,
            "normalize_images": normalize_images,
            "optimizer_class": optimizer_class,
            "optimizer_kwargs": optimizer_kwargs,
        }
        super().__init__(observation_space, action_space, lr_schedule, **inherited)
        self._options: dict[str, Any] = inherited | {
            "net_arch": net_arch,
            "convolutions": convolutions,
            "lateral": lateral,
            "alpha": alpha,
            "normalize_observations": normalize_observations,
        }
        self._first_rate = lr_schedule(1)
        self.register_buffer("head_only", torch.tensor(False))
        self.actions: Any = nn.ModuleList([_Actions(action_space, log_std_init)])
        self.network = ProgressiveNetwork(
            shape
            if shape and isinstance(observation_space, spaces.Box)
            else get_flattened_obs_dim(observation_space),
            spaces.flatdim(action_space) + 1,
            *(net_arch, convolutions, lateral, alpha, normalize_observations),
        )
        self._start_newest()

    def _build(self, lr_schedule: Any) -> None:
        """SB3's layers are left out."""

    @property
    def n_columns(self) -> int:
        return len(self.actions)

    @property
    def log_std(self) -> Tensor:  # type: ignore[override]
        return self.actions[self.column].log_std

    def add_column(self, action_space: spaces.Space | None = None) -> None:
        """Freeze the columns so far, and add one. For a model's new actions, use `add_column(model, env)`."""
        actions = _Actions(self.action_space if action_space is None else action_space, self.log_std_init)
        self.actions.requires_grad_(False).append(actions.to(self.device))
        self.network.add_column(actions.size + 1)
        self._start_newest()

    def restart_column(self) -> None:
        """Replace the newest column, which must not be the only one, by an untrained one."""
        if self.n_columns == 1:
            raise CurrlError("The only column cannot be restarted. Build a new policy.")
        del self.actions[-1], self.network.columns[-1]
        self.add_column()

    def train_head_only(self) -> None:
        """Freeze the newest column's hidden layers and normaliser."""
        self.head_only.fill_(True)
        column = self.network.columns[-1]
        column.freeze()
        column.head.requires_grad_(True)
        self._new_optimizer()

    @contextlib.contextmanager
    def serving(self, column: int) -> Iterator[Self]:
        """Within the block, `column` acts. Otherwise the newest does."""
        before, count = self.column, self.n_columns
        self._select(check_integer("column", column, -count, count - 1) % count)
        try:
            yield self
        finally:
            self._select(before)

    def _select(self, column: int) -> None:
        self.column = column
        self.action_space = self.actions[column].space
        self.action_dist = make_proba_distribution(self.action_space)

    def _start_newest(self) -> None:
        self.network.columns[-1].head.weight.data[:-1] *= _FIRST_ACTION_GAIN
        self.head_only.fill_(False)
        self._select(self.n_columns - 1)
        self._new_optimizer()

    def _new_optimizer(self) -> None:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        options = {"lr": self._first_rate, **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(trained, **options)

    def inputs(self, obs: Any) -> Tensor:
        """Observations as the network takes them."""
        prepared = preprocess_obs(obs, self.observation_space, self.normalize_images)
        if isinstance(prepared, dict):
            keys = self.observation_space.keys()  # type: ignore[attr-defined]
            return torch.cat([prepared[key].reshape(len(prepared[key]), -1) for key in keys], dim=1)
        return prepared.reshape(-1, *self.network.shapes[0])

    def calibrate(self, obs: Any) -> None:
        """Set the serving column's normaliser from `obs`, unless it has seen any observations."""
        normaliser = self.network.columns[self.column].normaliser
        if self.network.normalize and not normaliser.count:
            normaliser.observe(self.inputs(obs))

    def outputs(self, obs: Any) -> Tensor:
        """(n, actions + 1): the serving column's logits or means, then its value."""
        return self.network(self.inputs(obs), self.column)

    def distribution_of(self, outputs: Tensor) -> Distribution:
        deviation = [self.log_std] if isinstance(self.action_space, spaces.Box) else []
        return self.action_dist.proba_distribution(outputs[:, :-1], *deviation)

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.outputs(obs)
        distribution = self.distribution_of(outputs)
        actions = distribution.get_actions(deterministic)
        return (
            actions.reshape(-1, *self.action_space.shape or ()),
            outputs[:, -1:],
            distribution.log_prob(actions),
        )

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        if self.training and self.column < self.n_columns - 1:
            raise CurrlError(f"Column {self.column} is frozen. Call learn() outside the `serving` block.")
        outputs = self.outputs(obs)
        distribution = self.distribution_of(outputs)
        return outputs[:, -1:], distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any) -> Distribution:
        return self.distribution_of(self.outputs(obs))

    def predict_values(self, obs: Any) -> Tensor:
        return self.outputs(obs)[:, -1:]

    def make_engine(self) -> Engine:
        from currl.agents.column_engine import column_engine  # stock SB3 has no need of numba

        return column_engine(self)

    def blank(self, state_dict: Mapping[str, Tensor]) -> ProgressivePolicy:
        """An untrained policy with this one's layers, and the columns that `state_dict` has."""
        first, *others = _saved_spaces(state_dict) or [self.action_space]
        policy = ProgressivePolicy(self.observation_space, first, lambda _: self._first_rate, **self._options)
        for space in others:
            policy.add_column(space)
        return policy

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Takes on the saved columns, however many. A state that does not fit changes nothing."""
        if not _saved_spaces(state_dict):
            return super().load_state_dict(state_dict, strict, assign)
        loaded = self.blank(state_dict).to(self.device).train(self.training)
        result = nn.Module.load_state_dict(loaded, state_dict, strict, assign)
        self.actions, self.network, self.head_only = loaded.actions, loaded.network, loaded.head_only
        self._select(self.n_columns - 1)
        if self.head_only:
            self.train_head_only()
        self._new_optimizer()
        return result

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own_spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return {**own_spaces, "lr_schedule": self._dummy_schedule, **self._options}


def _saved_spaces(state_dict: Mapping[str, Tensor]) -> list[spaces.Space]:
    found: list[spaces.Space] = []
    while (key := f"actions.{len(found)}.description") in state_dict:
        found.append(_described(state_dict[key]))
    return found


def progressive_policy(model: Any) -> ProgressivePolicy:
    """The model's policy, once it is sure that freezing a column keeps what that column does."""
    if not isinstance(model.policy, ProgressivePolicy):
        raise CurrlError(
            "This model has no columns. Build it with currl.agents.ProgressivePolicy as its policy."
        )
    _refuse_shared_normaliser(model.get_vec_normalize_env())
    return model.policy


def _refuse_shared_normaliser(shared: VecNormalize | None) -> None:
    if shared is not None and shared.norm_obs and shared.training:
        raise CurrlError(
            "VecNormalize would go on changing what frozen columns see. Give it norm_obs=False, and the "
            "policy normalize_observations=True."
        )


def add_column(model: Any, env: Any = None) -> None:
    """Freeze the model's columns and add one. `env` is the next task's, and may have other actions."""
    policy = progressive_policy(model)
    if env is not None:
        env = model._wrap_env(env, model.verbose)
        if env.observation_space != model.observation_space:
            raise CurrlError(
                f"All columns read one observation: {model.observation_space}, not {env.observation_space}. "
                "Pad or resize it with a wrapper."
            )
        _refuse_shared_normaliser(unwrap_vec_normalize(env))
        _describe(env.action_space)  # which refuses other kinds, before the model changes
        model.action_space, model.n_envs = env.action_space, env.num_envs
        model.set_env(env)
        model.rollout_buffer = model.rollout_buffer_class(
            *(model.n_steps, model.observation_space, model.action_space),
            **{name: getattr(model, name) for name in ("device", "gamma", "gae_lambda", "n_envs")},
            **model.rollout_buffer_kwargs,
        )
    policy.add_column(model.action_space)

"""Mix & Match (Czarnecki et al., 2018): a curriculum over agents, from a simple one to a complex one.

Departure: α follows a schedule, not population-based training.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor, nn
from torch.distributions import Categorical

from currl.agents.engine import Engine, TorchEngine
from currl.agents.networks import SharedMlp
from currl.agents.ppo import PPO
from currl.batched import Observations
from currl.errors import CurrlError, check_integer, check_number, whole

_NEVER = -1e9  # the logit of an action that the simple agent lacks; −∞ would give NaN slopes


class MixMatchPolicy(ActorCriticPolicy):
    """An ordinary SB3 policy, the complex agent, with a simple one beside it.

    Training acts with (1 − α) simple + α complex, where α rises from 0 to 1 over `mix_steps`, and adds
    `match` × (1 − α) × KL(simple ‖ complex) to the loss. `predict` and evaluation use the complex one.
    """

    alpha: Tensor

    def __init__(
        self,
        *args: Any,
        simple_layers: Sequence[int] = (32,),
        simple_actions: Sequence[int] | None = None,
        mix_steps: int = 100_000,
        match: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(self.action_space, spaces.Discrete):
            raise CurrlError(
                f"Mix & Match mixes Discrete actions, not {self.action_space}. Use another learner."
            )
        n = int(self.action_space.n)
        if simple_actions is not None and not (isinstance(simple_actions, Sequence) and simple_actions):
            raise CurrlError(f"simple_actions lists some actions, such as [0, 1], not {simple_actions!r}.")
        self.simple_layers = simple_layers
        self.simple_actions = [
            check_integer("A simple action", each, 0, n - 1) for each in simple_actions or range(n)
        ]
        self.mix_steps, self.match = (
            check_integer("mix_steps", whole(mix_steps), 1),
            check_number("match", match, 0),
        )
        trunk = SharedMlp(self.observation_space, simple_layers)
        trunk.apply(lambda module: self.init_weights(module, math.sqrt(2)))
        self.simple = nn.Sequential(trunk, nn.Linear(trunk.features_dim, n))
        self.simple_value = nn.Linear(trunk.features_dim, 1)
        self.init_weights(self.simple[1], 0.01)
        self.init_weights(self.simple_value, 1)
        lacks = torch.full((n,), _NEVER).index_fill(0, torch.tensor(self.simple_actions), 0)
        self.register_buffer("lacks", lacks)
        self.register_buffer("alpha", torch.zeros(()))
        options = {"lr": self.optimizer.defaults["lr"], **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _mixed(self, obs: Any) -> tuple[Categorical, Tensor, Tensor]:
        """The mixture, its value and the matching loss."""
        features: Any = self.extract_features(obs)
        actor, critic = (features, features) if self.share_features_extractor else features
        complex_logs = self.action_net(self.mlp_extractor.forward_actor(actor)).log_softmax(1)
        values = self.value_net(self.mlp_extractor.forward_critic(critic))
        if (alpha := self.alpha.item()) == 1:
            return Categorical(logits=complex_logs, validate_args=False), values, values.new_zeros(())
        hidden = self.simple[0](preprocess_obs(obs, self.observation_space, self.normalize_images))
        simple_logs = (self.simple[1](hidden) + self.lacks).log_softmax(1)
        mixed = torch.logaddexp(
            simple_logs + math.log(1 - alpha), complex_logs + (math.log(alpha) if alpha else _NEVER)
        )
        taught = simple_logs.detach()  # the simple agent teaches, and is not held back in turn
        divergence = (taught.exp() * (taught - complex_logs)).sum(1).mean()
        # Both trunks learn from the value's error. The complex agent's is whole by the time it is alone.
        values = values + (1 - alpha) * self.simple_value(hidden)
        return Categorical(logits=mixed, validate_args=False), values, self.match * (1 - alpha) * divergence

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        mixture, values, _ = self._mixed(obs)
        actions = mixture.mode if deterministic else mixture.sample()
        return actions, values, mixture.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        mixture, values, matching = self._mixed(obs)
        return _WithLoss.apply(values, matching), mixture.log_prob(actions), mixture.entropy()

    def predict_values(self, obs: Any) -> Tensor:
        return self._mixed(obs)[1]

    def make_engine(self) -> Engine:
        return _MixMatchEngine(self)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name) for name in ("simple_layers", "simple_actions", "mix_steps", "match")
        }
        return super()._get_constructor_parameters() | own


class _WithLoss(torch.autograd.Function):
    """Passes `values` on, and adds `loss` to whatever loss is made of them. So SB3's update serves."""

    @staticmethod
    def forward(context: Any, values: Tensor, loss: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, Tensor]:
        return slopes[0], slopes[0].new_ones(())


class _MixMatchEngine(TorchEngine):
    @torch.no_grad()
    def sample(self, observations: Observations, rng: np.random.Generator) -> np.ndarray:
        complex_agent: Any = self.policy.get_distribution(obs_as_tensor(observations, self.policy.device))
        logits = complex_agent.distribution.logits.cpu().numpy()
        return (logits + rng.gumbel(size=logits.shape)).argmax(1)


class _CnnPolicy(MixMatchPolicy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": NatureCNN, **kwargs})


class _MultiInputPolicy(MixMatchPolicy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": CombinedExtractor, **kwargs})


class MixMatch(PPO):
    """currl's PPO on a `MixMatchPolicy`, whose options go in `policy_kwargs`."""

    policy: MixMatchPolicy
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MixMatchPolicy,
        "CnnPolicy": _CnnPolicy,
        "MultiInputPolicy": _MultiInputPolicy,
    }

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        """α holds through a rollout and its update, as PPO's ratios need."""
        self.policy.alpha.fill_(min(self.num_timesteps / self.policy.mix_steps, 1))
        return super().collect_rollouts(*args, **kwargs)

    def train(self) -> None:
        super().train()
        self.logger.record("train/alpha", self.policy.alpha.item())

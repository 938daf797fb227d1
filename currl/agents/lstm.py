"""A policy with memory: shared dense layers, one LSTM layer, then SB3's heads."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor, NatureCNN
from torch import nn

from currl.agents.engine import Engine, count_rows
from currl.agents.networks import SharedMlp
from currl.errors import CurrlError, check_integer

MAX_HIDDEN_SIZE = 512
MAX_SEQUENCE_STEPS = 1024


class LstmPolicy(ActorCriticPolicy):
    """`MlpLstmPolicy` and `MultiInputLstmPolicy` of `currl.agents.PPO`. Policy and value share the LSTM.

    A memory is (n, 2 × lstm_hidden_size): the outputs, then the cells. Gradients flow back through at most
    `sequence_steps` steps. Training runs in `RecurrentEngine`; this torch form serves `predict`.
    """

    def __init__(
        self, *args: Any, lstm_hidden_size: int = 64, sequence_steps: int = 128, **kwargs: Any
    ) -> None:
        self.lstm_hidden_size = check_integer("lstm_hidden_size", lstm_hidden_size, 1, MAX_HIDDEN_SIZE)
        self.sequence_steps = check_integer("sequence_steps", sequence_steps, 1, MAX_SEQUENCE_STEPS)
        if "features_extractor_class" not in kwargs:
            kwargs["features_extractor_class"] = SharedMlp
            kwargs.setdefault("features_extractor_kwargs", {"layers": [64]})
        super().__init__(*args, **{"net_arch": [], **kwargs})

    def _build_mlp_extractor(self) -> None:
        size = self.lstm_hidden_size
        # torch's LSTM with its two matrices side by side. The gates are input, forget, candidate, output.
        self.gates = nn.Linear(self.features_dim + size, 4 * size)
        with torch.no_grad():
            for block in self.gates.weight.split(size) if self.ortho_init else ():
                block.copy_(nn.init.orthogonal_(torch.empty_like(block)))
            self.gates.bias.zero_()[size : 2 * size] = 1  # a new network remembers
        self.mlp_extractor = MlpExtractor(size, self.net_arch, self.activation_fn, self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"lstm_hidden_size": self.lstm_hidden_size, "sequence_steps": self.sequence_steps}
        return super()._get_constructor_parameters() | own

    def step(self, observations: Any, memory: torch.Tensor, starts: torch.Tensor) -> tuple[Any, Any, Any]:
        """The actions' distribution, the (n,) values and the next memory. `starts` clears rows first."""
        output, cell = (memory * (1 - starts.float())[:, None]).chunk(2, dim=1)
        features: Any = self.extract_features(observations)
        admit, keep, candidate, show = self.gates(torch.cat([features, output], dim=1)).chunk(4, dim=1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        output = show.sigmoid() * cell.tanh()
        actor, critic = self.mlp_extractor(output)
        values = self.value_net(critic).flatten()
        return self._get_action_dist_from_latent(actor), values, torch.cat([output, cell], dim=1)

    @torch.no_grad()
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """As in sb3-contrib: pass the returned state back in, with a flag for each episode that starts."""
        tensors, is_batch = self.obs_to_tensor(observation)
        n = count_rows(tensors)
        memory = torch.zeros(n, 2 * self.lstm_hidden_size) if state is None else torch.as_tensor(state[0])
        starts = torch.zeros(n) if episode_start is None else torch.as_tensor(episode_start).reshape(n)
        distribution, _, memory = self.step(tensors, memory, starts)
        space = self.action_space
        actions = distribution.get_actions(deterministic).numpy().reshape(n, *space.shape or ())
        if isinstance(space, spaces.Box):
            actions = np.clip(actions, space.low, space.high)
        return actions if is_batch else actions.squeeze(axis=0), (memory.numpy(),)

    def make_engine(self) -> Engine:
        from currl.agents.recurrent import RecurrentEngine

        return RecurrentEngine(self)

    def _needs_memory(self, *args: Any, **kwargs: Any) -> Any:
        raise CurrlError(
            "An LstmPolicy needs its memory. Train it with currl.agents.PPO, and act with "
            "predict(observation, state, episode_start)."
        )

    forward = evaluate_actions = get_distribution = predict_values = _needs_memory


class CnnLstmPolicy(LstmPolicy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": NatureCNN, **kwargs})

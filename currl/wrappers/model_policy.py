"""Driving an SB3 model from outside `learn()`: its actions and its resets."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

from currl.errors import CurrlError


class ModelPolicy:
    """Samples the model's actions, showing it raw observations as its training wrappers would."""

    def __init__(self, model: BaseAlgorithm, seed: int) -> None:
        self.model: Any = model
        self._engine = getattr(model, "engine", None)  # of currl's PPO, which checks it at every look
        self.rng = np.random.default_rng(seed)
        self.memory: Any = None
        self._transforms: list[Any] = []
        layer = model.get_env()
        while isinstance(layer, VecEnvWrapper):
            if isinstance(layer, VecNormalize):
                self._transforms.insert(0, layer.normalize_obs)
            elif isinstance(layer, VecTransposeImage):
                self._transforms.insert(0, layer.transpose_observations)
            elif not isinstance(layer, VecMonitor | VecCheckNan):
                raise CurrlError(
                    f"Tasks cannot be played on the side beneath {type(layer).__name__}. Use the Gymnasium "
                    "wrapper that does the same inside the environment's factory, or use currl.agents.PPO."
                )
            layer = layer.venv

    def prepared(self, observations: Any) -> Any:
        for transform in self._transforms:
            observations = transform(observations)
        return observations

    def __call__(self, observations: Any, starts: np.ndarray) -> np.ndarray:
        observations = self.prepared(observations)
        if self._engine is not None:
            actions, self.memory = self._engine.sample_with_memory(
                observations, self.memory, starts, self.rng
            )
            return self.model.bound_actions(actions)
        # The policy's own predict: DQN's adds exploration, which is no part of what was learnt.
        actions, self.memory = self.model.policy.predict(
            observations, self.memory, starts, deterministic=False
        )
        return actions


def reset_training_env(model: Any) -> None:
    """Start new episodes in the model's own environment, and show it their first observations."""
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.env.num_envs, bool)
    if (normaliser := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normaliser.get_original_obs()

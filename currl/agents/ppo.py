"""Proximal policy optimisation (Schulman et al., 2017), as Stable-Baselines3 computes it.

Departures from SB3: the compiled engines sample actions from a NumPy generator, gSDE's noise is drawn after
`on_rollout_start`, time-outs are bootstrapped in the buffer when the rollout ends, and a callback with
`watches_steps = False` hears of each rollout's first step only.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from currl.agents.adam import EagerAdam
from currl.agents.adapter import vector_adapter
from currl.agents.dense import DenseEngine
from currl.agents.dense_plan import plan_dense
from currl.agents.engine import Engine
from currl.agents.hooks import StepHooks
from currl.agents.lstm import CnnLstmPolicy, LstmPolicy
from currl.agents.rollout import LEARNER, Rollout


class PPO(stable_baselines3.PPO):
    """SB3's PPO, with the same arguments, callbacks, logs and saved files, and a faster way to run them.

    `players` maps a task's `player` to the model that plays and trains on it.
    """

    policy_aliases: ClassVar[dict[str, Any]] = {
        **stable_baselines3.PPO.policy_aliases,
        **dict.fromkeys(("MlpLstmPolicy", "MultiInputLstmPolicy"), LstmPolicy),
        "CnnLstmPolicy": CnnLstmPolicy,
    }

    players: dict[int, PPO]

    def _setup_model(self) -> None:
        self.players = {}
        self._engine: Engine | None = None
        self._rollout: Rollout | None = None
        given = self.policy_kwargs
        default_optimizer = (
            "optimizer_class" not in given and self.policy_class in self.policy_aliases.values()
        )
        if default_optimizer:
            options = given.get("optimizer_kwargs")
            options = {"eps": 1e-5} if options is None else options  # SB3's default, for torch's Adam only
            self.policy_kwargs = {**given, "optimizer_class": EagerAdam, "optimizer_kwargs": options}
        try:
            super()._setup_model()
        finally:
            self.policy_kwargs = given
        if default_optimizer:
            self.policy.optimizer_class = torch.optim.Adam  # `policy.save` pickles this
        if isinstance(self.policy, LstmPolicy):
            self._engine = self._make_engine()  # which refuses what it cannot train

    @property
    def engine(self) -> Engine:
        """The engine for the policy as it now stands."""
        while self._engine is None or not self._engine.attach(self.policy):
            self._engine = self._make_engine()
        return self._engine

    def _make_engine(self) -> Engine:
        policy = self.policy
        if hasattr(type(policy), "make_engine"):
            return policy.make_engine()  # type: ignore[operator]
        if (dense := plan_dense(policy)) is not None:
            return DenseEngine(policy, dense)
        from currl.agents.wide import wide_engine  # its kernels take time to declare

        return wide_engine(policy)

    def bound_actions(self, actions: np.ndarray) -> np.ndarray:
        """Bring the policy's actions into the action space."""
        space = self.action_space
        if not isinstance(space, spaces.Box):
            return actions
        if self.policy.squash_output:
            return self.policy.unscale_action(actions)
        return np.minimum(np.maximum(actions, space.low), space.high)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        # Callbacks read this function's variables, so they keep SB3's names and types.
        self._rollout = None
        rollout_buffer.reset()
        hooks = StepHooks(callback)
        callback.on_rollout_start()
        rollout = Rollout(self, env, rollout_buffer)

        for n_steps in range(n_rollout_steps):
            decision, clipped_actions = rollout.act(n_steps, self._last_obs)  # type: ignore[arg-type]
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += rollout.count(n_steps)
            if hooks.watchers or n_steps == 0:
                rollout.read_endings()
                obs_tensor = self._as_tensor(self._last_obs)
                actions = decision[0]
                values, log_probs = self._as_tensor(decision[1][:, None]), self._as_tensor(decision[2])
                if not hooks.on_step(n_steps, locals()):
                    hooks.catch_up(n_steps)
                    return False
            self._last_episode_starts = rollout.record(n_steps, decision, rewards, dones, infos)
            self._last_obs = new_obs  # type: ignore[assignment]

        values = self._as_tensor(rollout.finish(new_obs, self._last_episode_starts)[:, None])  # type: ignore[arg-type]
        n_steps = n_rollout_steps
        self._rollout = rollout
        hooks.catch_up(n_steps - 1)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        """Update the learner, and each player, on its own steps of the last rollout."""
        rollout, buffer = self._rollout, self.rollout_buffer
        if rollout is None:  # the caller filled the buffer
            self.engine.update(self, buffer, None)
            return
        for number, player in sorted(rollout.models.items()):
            mask = rollout.mask(number)
            if number != LEARNER:
                player.num_timesteps += int(np.count_nonzero(rollout.played(number)))
                player._current_progress_remaining = self._current_progress_remaining
                player._logger = Logger(folder=None, output_formats=[])
            if mask.any():
                player.engine.update(player, buffer, None if mask.all() else mask)
            if number != LEARNER:
                for tag, value in player.logger.name_to_value.items():
                    excluded = player.logger.name_to_excluded[tag]
                    self.logger.record(tag.replace("train/", f"player_{number}/"), value, excluded)

    def _as_tensor(self, arrays: Any) -> Any:
        if isinstance(arrays, dict):
            return {key: self._as_tensor(array) for key, array in arrays.items()}
        tensor = torch.from_numpy(arrays)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        feed = None if self.env is None else getattr(self.env.unwrapped, "feed", None)
        if feed is not None:
            feed.learner_routes = True
        return super()._setup_learn(*args, **kwargs)

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        env = vector_adapter(env) if isinstance(env, VectorEnv) else env
        return stable_baselines3.PPO._wrap_env(env, verbose, monitor_wrapper)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "players", "_engine", "_rollout"]

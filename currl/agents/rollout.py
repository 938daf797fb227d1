"""What one rollout keeps track of beside SB3's buffer: who plays, what ended, and which steps count."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.vec_env import VecEnv

from currl.agents import kernels
from currl.agents.engine import Actor, Decision
from currl.batched import Endings, LazyInfos, Observations, select_rows, stack_observations
from currl.errors import CurrlError

if TYPE_CHECKING:
    from currl.agents.ppo import PPO

LEARNER = 0
_ALL = slice(None)


class Rollout:
    """Made afresh after each `on_rollout_start`, so that a checkpoint taken there misses nothing."""

    def __init__(self, model: PPO, env: VecEnv, buffer: RolloutBuffer) -> None:
        self._model, self._buffer = model, buffer
        self._stock_buffer = type(buffer) in (RolloutBuffer, DictRolloutBuffer)
        self._base_env = env.unwrapped
        self._feed = getattr(self._base_env, "feed", None)
        self._rng = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))
        self.models = {LEARNER: model}  # those that have played
        self.actors: dict[int, Actor] = {LEARNER: model.engine.for_rollout(buffer, model)}
        shape = (buffer.buffer_size, buffer.n_envs)
        self._players = np.zeros(shape, np.int64)
        self._trained = np.ones(shape, bool)
        self._idle = np.zeros(shape, bool)  # steps that only reset their environment
        self._idle_rows: Any = ()
        self._timeouts: list[tuple[int, np.ndarray, Observations]] = []  # step, rows, last observations
        self._unread: list[tuple[int, Endings]] = []

    def act(self, step: int, observations: Observations) -> tuple[Decision, np.ndarray]:
        """Each row's decision by its player, and the actions as the environment takes them."""
        if self._stock_buffer:  # now, because the environment may write the next ones into the same array
            _store(self._buffer.observations, step, observations)
        others: list[int] = []
        if self._feed is not None and self._feed.has_marks:
            playing = self._feed.playing
            self._trained[step], self._players[step] = playing.train, playing.player
            if self._players[step].any():
                others = [each for each in np.unique(self._players[step]).tolist() if each != LEARNER]
        decision, bounded = self._decide(LEARNER, step, observations, _ALL)
        for player in others:
            rows = np.flatnonzero(self._players[step] == player)
            theirs, bounded[rows] = self._decide(player, step, select_rows(observations, rows), rows)
            for field, part in zip(decision, theirs, strict=True):
                field[rows] = part
        return decision, bounded

    def count(self, step: int) -> int:
        """Note which rows the last step only reset. Returns how many it played."""
        self._idle_rows = getattr(self._base_env, "reset_only", ())
        if len(self._idle_rows):
            self._idle[step][self._idle_rows] = True
        return self._buffer.n_envs - len(self._idle_rows)

    def record(self, step: int, decision: Decision, rewards: Any, dones: Any, infos: Any) -> np.ndarray:
        """Store a step. Returns which rows start an episode on the next one."""
        model, buffer = self._model, self._buffer
        actions, values, log_probs = decision
        if self._stock_buffer:
            buffer.actions[step] = actions.reshape(buffer.actions.shape[1:])
            buffer.rewards[step], buffer.episode_starts[step] = rewards, model._last_episode_starts
            buffer.values[step], buffer.log_probs[step] = values, log_probs
            buffer.pos, buffer.full = step + 1, step + 1 == buffer.buffer_size
        else:
            tensors = torch.from_numpy(values[:, None]), torch.from_numpy(log_probs)
            buffer.add(model._last_obs, actions, rewards, model._last_episode_starts, *tensors)  # type: ignore[arg-type]
        if not isinstance(infos, LazyInfos) or infos.built:
            self.read_endings()
            self._read_dicts(step, dones, infos)
        elif infos.endings is not None:
            self._unread.append((step, infos.endings))
        return dones | self._idle[step] if len(self._idle_rows) else dones

    def finish(self, observations: Observations, starts: np.ndarray) -> np.ndarray:
        """Bootstrap the time-outs and estimate advantages. Returns the values of `observations`."""
        buffer = self._buffer
        self.read_endings()
        if self._timeouts:
            steps = np.concatenate([np.full(len(rows), step) for step, rows, _ in self._timeouts])
            rows = np.concatenate([rows for _, rows, _ in self._timeouts])
            last = stack_observations([each for _, _, each in self._timeouts], np.concatenate)
            for player, model in self.models.items():
                if (own := self._players[steps, rows] == player).any():
                    values = self.actors[player].values_after(select_rows(last, own), steps[own], rows[own])
                    buffer.rewards[steps[own], rows[own]] += model.gamma * values

        # An episode has one player, so each player's estimates are right wherever it played.
        last_values = self.actors[LEARNER].finish(observations, starts)
        if self._stock_buffer:
            buffer.advantages = self._advantages(last_values, starts, buffer.gamma, buffer.gae_lambda)
            buffer.returns = buffer.advantages + buffer.values
        else:
            buffer.compute_returns_and_advantage(torch.from_numpy(last_values[:, None]), starts)
        for player, model in self.models.items():
            if player != LEARNER:
                values = self.actors[player].finish(observations, starts)
                theirs = self._advantages(values, starts, model.gamma, model.gae_lambda)
                self._replace_advantages(self._players == player, theirs)
        if self._idle.any():
            self._replace_advantages(self._idle, 0)
        return last_values

    def read_endings(self) -> None:
        """Bring the model's recent episodes up to date. One pass over many steps is far cheaper than many."""
        unread, self._unread = self._unread, []
        if not unread:
            return
        model: Any = self._model
        for step, endings in unread:
            if np.count_nonzero(timed_out := endings.timed_out):
                self._timeouts.append(
                    (step, endings.rows[timed_out], select_rows(endings.observations, timed_out))
                )
        seconds = (time.time_ns() - model.start_time) / 1e9
        episodes = zip(self._recent(unread, "returns"), self._recent(unread, "lengths"), strict=True)
        model.ep_info_buffer.extend([{"r": total, "l": length, "t": seconds} for total, length in episodes])
        model.ep_success_buffer.extend(self._recent(unread, "successes"))

    def played(self, player: int) -> np.ndarray:
        """(n_steps, n_envs): the steps that `player` played."""
        return (self._players == player) & ~self._idle

    def mask(self, player: int) -> np.ndarray:
        """(n_steps, n_envs): the steps that `player` trains on."""
        return self.played(player) & self._trained

    def _decide(
        self, player: int, step: int, observations: Observations, rows: Any
    ) -> tuple[Decision, np.ndarray]:
        first = step == 0
        if player not in self.models:
            first = True
            self._admit(player)
        model = self.models[player]
        if model.use_sde and (first or (model.sde_sample_freq > 0 and step % model.sde_sample_freq == 0)):
            model.policy.reset_noise(self._buffer.n_envs)
        starts: Any = self._model._last_episode_starts
        decision = self.actors[player].act(observations, self._rng, step, rows, starts)
        return decision, model.bound_actions(decision[0])

    def _admit(self, player: int) -> None:
        learner = self._model
        model = learner.players.get(player)
        if model is None:
            raise CurrlError(
                f"A task names player {player}, but model.players has the keys {sorted(learner.players)}. "
                f"Set model.players[{player}] to another currl.agents.PPO before learn()."
            )
        same_spaces = all(
            getattr(model, space, None) == getattr(learner, space)
            for space in ("observation_space", "action_space")
        )
        if not same_spaces or not hasattr(model, "engine") or model is learner:
            raise CurrlError(
                f"model.players[{player}] must be another currl.agents.PPO with the learner's spaces."
            )
        self.models[player], self.actors[player] = model, model.engine.for_rollout(self._buffer, model)

    def _recent(self, unread: list[tuple[int, Endings]], field: str) -> list:
        """The field's values for the learner's last episodes, as many as the model's window holds."""
        window, parts = self._model._stats_window_size, []
        for step, endings in unread:
            if (values := getattr(endings, field)) is not None:
                own = len(self.models) == 1
                parts.append(values if own else values[self._players[step, endings.rows] == LEARNER])
        return np.concatenate(parts)[-window:].tolist() if parts else []

    def _read_dicts(self, step: int, dones: np.ndarray, infos: Any) -> None:
        rows = [
            row
            for row in dones.nonzero()[0].tolist()
            if infos[row].get("TimeLimit.truncated") and infos[row].get("terminal_observation") is not None
        ]
        if rows:
            last = stack_observations([infos[row]["terminal_observation"] for row in rows])
            self._timeouts.append((step, np.array(rows), last))
        if len(self.models) > 1:
            own = np.flatnonzero(self._players[step] == LEARNER)
            infos, dones = [infos[row] for row in own], dones[own]
        self._model._update_info_buffer(infos, dones)

    def _advantages(
        self, last_values: np.ndarray, starts: np.ndarray, gamma: float, lam: float
    ) -> np.ndarray:
        buffer = self._buffer
        advantages = np.empty_like(buffer.values)
        steps = buffer.rewards, buffer.values, buffer.episode_starts
        ends = np.ascontiguousarray(last_values, np.float32), starts.astype(np.float32)
        kernels.estimate_advantages(*steps, *ends, float(gamma), float(lam), advantages)
        return advantages

    def _replace_advantages(self, where: np.ndarray, advantages: Any) -> None:
        np.copyto(self._buffer.advantages, advantages, where=where)
        self._buffer.returns = np.where(
            where, self._buffer.advantages + self._buffer.values, self._buffer.returns
        )


def _store(stored: Any, step: int, observations: Any) -> None:
    if isinstance(stored, dict):
        for key, part in stored.items():
            _store(part, step, observations[key])
    else:
        stored[step] = observations.reshape(stored.shape[1:])

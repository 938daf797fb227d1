"""Plays a teacher's marked tasks beside a learner that cannot mask or route them."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from currl.errors import CurrlError
from currl.tasks import Tasks
from currl.wrappers.feed import TaskFeed
from currl.wrappers.learner_signals import LEARNER_SIGNALS
from currl.wrappers.model_policy import ModelPolicy, reset_training_env
from currl.wrappers.playing import Playground
from currl.wrappers.recipe import EnvRecipe

MAX_SIDE_ENVS = 64


class SidePlayer:
    """Made when training starts. It scores the feed's marked tasks in separate environments.

    Their steps count in the learner's `num_timesteps`.
    """

    def __init__(
        self,
        feed: TaskFeed,
        recipe: EnvRecipe | None,
        model: BaseAlgorithm,
        players: dict[int, BaseAlgorithm],
    ) -> None:
        self.feed = feed
        self.recipe = recipe
        self.model = model
        self.players = {0: model, **players}
        self._playgrounds: dict[int, Playground] = {}
        self._attach()

    def _attach(self) -> None:
        """SB3 resets before it starts its callbacks, which may have begun episodes on marked tasks."""
        self.feed.side_player = self
        if self.feed.withdraw_marked():
            reset_training_env(self.model)

    def __call__(self, tasks: Tasks) -> None:
        for player in np.unique(tasks.player).tolist():
            if player not in self.players:
                raise CurrlError(
                    f"A task names player {player}. Pass TeacherCallback(players={{{player}: model}})."
                )
            theirs = tasks[tasks.player == player]
            if theirs.train.any():
                raise CurrlError(
                    f"Player {player} must train on its tasks, which only currl.agents.PPO can arrange. "
                    "Use it, and put the other players in its `players`."
                )
            self._play(theirs, self.players[player])

    def _play(self, tasks: Tasks, model: Any) -> None:
        feed = self.feed
        seed = int(np.random.default_rng(tasks.ids.clip(0)).integers(2**31))
        policy = ModelPolicy(model, seed)
        needs = [*feed.wrapper_needs, *(["trajectory"] if feed.held.names else [])]
        playground = self._playground(len(tasks), tuple(dict.fromkeys(needs)))
        steps: list[Any] = []
        ids = playground.venv.feed.playing.ids
        first_id = playground.venv.teacher.issued

        def record(_: Any, rewards: np.ndarray, dones: np.ndarray, infos: Any) -> None:
            timed_out = [done and infos[row]["TimeLimit.truncated"] for row, done in enumerate(dones)]
            steps.append((ids, rewards, np.array(timed_out)))

        def act(observations: Any, starts: np.ndarray) -> np.ndarray:
            nonlocal ids
            ids = playground.venv.feed.playing.ids - first_id
            return policy(observations, starts)

        played = playground.play(tasks, act, seed, record if feed.held.names else None)
        signals = {name: played.signals[name] for name in feed.wrapper_needs}
        if feed.held.names:
            owners, rewards, timed_out = (
                np.stack(each) for each in zip(*steps, strict=True)
            )  # (steps, n_envs)
            estimates = [
                _advantages_and_values(policy, trajectory, rewards[owners == i], timed_out[owners == i][-1])
                for i, trajectory in enumerate(played.signals["trajectory"])
            ]
            for name in feed.held.names:
                signals[name] = [LEARNER_SIGNALS[name](*each).mean() for each in estimates]
        self.model.num_timesteps += played.steps
        feed.teacher.extra_steps += played.steps
        feed.tell(tasks, played.scores, signals)

    def _playground(self, n_tasks: int, needs: tuple[str, ...]) -> Playground:
        if self.recipe is None:
            raise CurrlError("This teacher needs more environments: give TeacherEnv an id or a factory.")
        n_envs = min(1 << (max(n_tasks // 4, 1).bit_length() - 1), MAX_SIDE_ENVS)  # so that few stand idle
        if n_envs not in self._playgrounds:
            self._playgrounds[n_envs] = Playground(self.recipe, self.feed.space, n_envs, needs)
        return self._playgrounds[n_envs]

    def close(self) -> None:
        for playground in self._playgrounds.values():
            playground.close()


def _advantages_and_values(
    policy: ModelPolicy, trajectory: Any, rewards: np.ndarray, timed_out: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Generalised advantage estimates for one whole episode, as the learner's buffer would hold them."""
    from scipy.signal import lfilter

    model: Any = policy.model
    with torch.no_grad():
        inputs = model.policy.obs_to_tensor(policy.prepared(trajectory))[0]
        memory: tuple[Any, ...] = ()
        if hasattr(model.policy, "lstm_hidden_state_shape"):  # sb3-contrib's RecurrentPPO
            blank = torch.zeros(model.policy.lstm_hidden_state_shape, device=model.device)
            memory = (blank, blank), torch.zeros(len(rewards) + 1, device=model.device)
        values = model.policy.predict_values(inputs, *memory).cpu().numpy().ravel()  # (length + 1,)
    if (normaliser := model.get_vec_normalize_env()) is not None:
        rewards = normaliser.normalize_reward(rewards)
    values[-1] *= timed_out
    errors = rewards + model.gamma * values[1:] - values[:-1]
    return lfilter([1], [1, -model.gamma * model.gae_lambda], errors[::-1])[::-1], values[:-1]

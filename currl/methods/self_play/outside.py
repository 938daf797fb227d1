"""Self-play on any Gymnasium environment that can save, restore and compare its states."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers import TimeLimit

from currl.envs.arena import Arena, StepResult
from currl.methods.self_play.protocol import checked_state, state_methods
from currl.state import State
from currl.tasks import Tasks
from currl.teachers.baselines import Uniform
from currl.teachers.self_play import SelfPlay
from currl.wrappers.apply import layers
from currl.wrappers.receiver import EPISODE_KEY, TaskReceiver, _layer_state
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import Scorer

DEFAULT_MAX_STEPS = 500  # without a time limit; with one, each player can use all of it


class OutsideArena(Arena):
    """Bob sees the flattened observation, then the goal's, 1 for a game, and the share of its steps spent.

    In `hidden_share` of his games all that is 0, as in an ordinary episode, and he must search for the goal.
    Otherwise only target episodes would train what he does with an empty goal. A saved state is the
    observation followed by what `get_state` gave.
    """

    state_fields = ("scorer", "rng", "_goals", "_clocks", "_scores")
    observations: np.ndarray

    def __init__(self, recipe: EnvRecipe, teacher: SelfPlay, n_envs: int) -> None:
        plain = Uniform(teacher.space)
        with recipe.trial_copy(teacher.space) as trial:
            self._own_space = trial.observation_space
            self._example = checked_state(trial, teacher.games.sample(1, np.random.default_rng(0)))
            limits = [layer._max_episode_steps for layer in layers(trial) if isinstance(layer, TimeLimit)]
        recipe.check(plain)
        self._envs = [recipe.receiver_factory(plain)() for _ in range(n_envs)]
        self._methods: list[Any] = [None] * n_envs  # looked up at each reset, which may swap the environment
        self._seeds: list[int | None] = [None] * n_envs
        self.max_steps = teacher.max_steps or (2 * min(limits) if limits else DEFAULT_MAX_STEPS)
        self.scorer = Scorer(recipe.score)
        self.rng, self._hidden_share = np.random.default_rng(), teacher.hidden_share
        self.action_space = self._envs[0].action_space

        flat: Any = spaces.flatten_space(self._own_space)
        self._width = width = flat.shape[0]
        self._is_flat = self._own_space.shape == flat.shape and isinstance(self._own_space, spaces.Box)
        low, high = np.r_[flat.low, flat.low.clip(None, 0), 0, 0], np.r_[flat.high, flat.high.clip(0), 1, 1]
        self.observation_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.observations = np.zeros((n_envs, 2 * width + 2), np.float32)
        self._goals: list[np.ndarray | None] = [None] * n_envs  # None in an ordinary episode
        self._clocks = np.zeros(n_envs, np.int64)
        self._scores = np.zeros(n_envs)

    def _flat(self, observation: Any) -> Any:
        return observation if self._is_flat else spaces.flatten(self._own_space, observation)

    def _own_state(self, saved: np.ndarray) -> np.ndarray:
        return saved[self._width :].astype(self._example.dtype).reshape(self._example.shape)

    def seed(self, seed: int | None) -> None:
        self.rng = np.random.default_rng(seed)
        self._seeds = [None if seed is None else seed + row for row in range(len(self._envs))]

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        self.observations[rows] = 0
        for row, task in zip(rows.tolist(), tasks.table, strict=True):
            env = self._envs[row]
            env.receive(task.copy())
            self.observations[row, : self._width] = self._flat(env.reset(seed=self._seeds[row])[0])
            self._methods[row] = state_methods(env)
            self._seeds[row] = self._goals[row] = None

    def save(self, rows: np.ndarray) -> np.ndarray:
        saved = np.empty((len(rows), self._width + self._example.size))
        saved[:, : self._width] = self.observations[rows, : self._width]
        for i, row in enumerate(rows.tolist()):
            saved[i, self._width :] = np.ravel(self._methods[row]["get_state"]())
        return saved

    def pose(self, rows: np.ndarray, starts: np.ndarray, goals: np.ndarray, clocks: np.ndarray) -> None:
        width = self._width
        for row, start, goal in zip(rows.tolist(), starts, goals, strict=True):
            self.observations[row, :width] = self._flat(
                self._methods[row]["set_state"](self._own_state(start))
            )
            self._goals[row] = self._own_state(goal)
        self._clocks[rows] = clocks
        self.observations[rows, width:] = np.c_[goals[:, :width], np.ones(len(rows)), clocks / self.max_steps]
        hidden = (clocks > 0) & (self.rng.random(len(rows)) < self._hidden_share)  # Alice's clock is at 0
        self.observations[rows[hidden], width:] = 0

    def already_won(self, starts: np.ndarray, goals: np.ndarray) -> np.ndarray:
        pairs = zip(self._methods, map(self._own_state, starts), map(self._own_state, goals), strict=False)
        return np.array([bool(methods["same_state"](start, goal)) for methods, start, goal in pairs], bool)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        n, seen = len(rows), []
        rewards, (terminated, truncated, met) = np.zeros(n, np.float32), np.zeros((3, n), bool)
        for i, (row, action) in enumerate(zip(rows.tolist(), actions, strict=True)):
            observation, rewards[i], terminated[i], truncated[i], info = self._envs[row].step(action)
            seen.append(self._flat(observation))
            if (goal := self._goals[row]) is not None:
                methods = self._methods[row]
                met[i] = methods["same_state"](methods["get_state"](), goal)
            elif episode := info.get(EPISODE_KEY):
                self._scores[row] = self._score(row, episode)
        self.observations[rows, : self._width] = seen
        self._clocks[rows] += 1
        self.observations[:, -1] = self.observations[:, -2] * self._clocks / self.max_steps
        return rewards, terminated, truncated, met

    def _score(self, row: int, episode: Any) -> float:
        env: Any = self._envs[row]
        task = env.space.plain(env.next_task.tolist())
        return self.scorer(episode.last_info(task), episode.raw_return)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self._scores.take(rows)

    def with_empty_goal(self, observations: Any) -> Any:
        if not self._is_flat:
            rows = iterate(batch_space(self._own_space), observations)
            observations = np.array([self._flat(row) for row in rows])
        return super().with_empty_goal(observations)

    def render(self, row: int) -> np.ndarray:
        return self._envs[row].render()  # type: ignore[return-value]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state_dict(self) -> State:
        episodes = [
            methods and _running_episode(env, methods["get_state"])
            for env, methods in zip(self._envs, self._methods, strict=True)
        ]
        return {**super().state_dict(), "episodes": episodes, "seeds": list(self._seeds)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: state[name] for name in state.keys() - {"episodes", "seeds"}})
        self._seeds = list(state["seeds"])
        for row, (env, episode) in enumerate(zip(self._envs, state["episodes"], strict=True)):
            if episode is not None:
                env.load_episode_state(episode)
                self._methods[row] = state_methods(env)
                self._methods[row]["set_state"](episode["simulator"].copy())


def _running_episode(env: TaskReceiver, get_state: Callable[[], Any]) -> State:
    """As `TaskReceiver.episode_state` gives it, with `get_state` standing in for `state_dict`."""
    return {
        "progress": [env.next_task, env.next_task, env._return, env._length, None],
        "generator": env.unwrapped.np_random.bit_generator.state,
        "layers": [_layer_state(layer) for layer in layers(env.env)],
        "simulator": np.array(get_state()),
    }

"""Any environment as rows that are reset one by one, with flat observations and real scores."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from currl.batched import BatchedEnv, stack_observations
from currl.envs import make_batched
from currl.errors import CurrlError
from currl.state import State, Stateful
from currl.tasks import Tasks, TaskSpace
from currl.wrappers.apply import env_builder
from currl.wrappers.receiver import EPISODE_KEY, TaskReceiver, detached
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import Scorer

StepResult = tuple[np.ndarray, np.ndarray, np.ndarray]  # rewards, terminated, truncated


def flattened(space: Space, rows: Any) -> np.ndarray:
    """(n, width) float32: categories become one-hot, and bytes run from 0 to 1. It may be a view."""
    if isinstance(space, spaces.Dict):
        return np.hstack([flattened(part, rows[key]) for key, part in space.items()])
    if isinstance(space, spaces.Discrete):
        return (np.reshape(rows, (-1, 1)) == space.start + np.arange(space.n)).astype(np.float32)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise CurrlError(f"Skills need Box or Discrete spaces, or Dicts of them, not {space}. Flatten it.")
    table = np.asarray(rows, np.float32).reshape(len(rows), -1)
    return table / np.float32(255) if space.dtype == np.uint8 else table


class World(Stateful, ABC):
    """`returns` and `scores` are the real ones: of the running episode, and of the last one to end."""

    state_fields: ClassVar[tuple[str, ...]] = ("scorer", "returns", "scores")

    observation_space: Space
    action_space: Space
    is_exact = True  # false after loading a state without its running episodes

    def __init__(self, recipe: EnvRecipe, n_envs: int) -> None:
        self.n_envs, self.scorer = n_envs, Scorer(recipe.score)
        self.returns, self.scores = np.zeros(n_envs), np.zeros(n_envs)

    @abstractmethod
    def seed(self, seed: int | None) -> None: ...

    @abstractmethod
    def reset(self, rows: np.ndarray, tasks: Tasks) -> None: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> StepResult: ...

    @abstractmethod
    def states(self) -> np.ndarray:
        """Every row's flattened observation, valid until the next reset or step."""

    @abstractmethod
    def render(self, row: int) -> np.ndarray: ...

    def close(self) -> None:
        pass


def make_world(recipe: EnvRecipe, space: TaskSpace, n_envs: int) -> World:
    if recipe.apply == "options" and not callable(recipe.score):
        batch = make_batched(recipe.env, n_envs, **recipe.env_kwargs)
        if batch is not None:
            return BatchedWorld(recipe, batch)
    return SerialWorld(recipe, space, n_envs)


class BatchedWorld(World):
    state_fields = ("batch",)

    def __init__(self, recipe: EnvRecipe, batch: BatchedEnv) -> None:
        super().__init__(recipe, batch.n_envs)
        self.batch = batch
        self.observation_space, self.action_space = batch.observation_space, batch.action_space

    def seed(self, seed: int | None) -> None:
        self.batch.seed(seed)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        self.batch.reset(rows, tasks)
        self.returns[rows] = 0

    def step(self, actions: np.ndarray) -> StepResult:
        rewards, terminated, truncated = self.batch.step(actions)
        self.returns += rewards
        if len(rows := (terminated | truncated).nonzero()[0]):
            self.scores[rows] = self.scorer(self.batch.info(rows), self.returns[rows])
        return rewards, terminated, truncated

    def states(self) -> np.ndarray:
        return flattened(self.observation_space, self.batch.observations)

    def render(self, row: int) -> np.ndarray:
        return self.batch.render(row)


class SerialWorld(World):
    """Gymnasium environments, stepped in this process."""

    state_fields = ("_seen", "_seeds")

    def __init__(self, recipe: EnvRecipe, space: TaskSpace, n_envs: int) -> None:
        super().__init__(recipe, n_envs)
        build = env_builder(recipe.env, space, recipe.apply, **recipe.env_kwargs)
        self._envs = [TaskReceiver(build, space, recipe.apply) for _ in range(n_envs)]
        self.observation_space, self.action_space = self._envs[0].spaces_as_built
        self._seen: list[Any] = [None] * n_envs
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        self._seeds = [None if seed is None else seed + row for row in range(self.n_envs)]

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        for row, task in zip(rows.tolist(), tasks.table, strict=True):
            self._envs[row].receive(task)
            self._see(row, self._envs[row].reset(seed=self._seeds[row])[0])
            self._seeds[row] = None
        self.returns[rows] = 0

    def step(self, actions: np.ndarray) -> StepResult:
        rewards, (terminated, truncated) = np.empty(self.n_envs, np.float32), np.empty((2, self.n_envs), bool)
        for row, env in enumerate(self._envs):
            seen, rewards[row], terminated[row], truncated[row], info = env.step(actions[row])
            self._see(row, seen)
            if episode := info.get(EPISODE_KEY):
                task = env.space.plain(env.next_task.tolist())  # type: ignore[union-attr]
                self.scores[row] = self.scorer(episode.last_info(task), episode.raw_return)
        self.returns += rewards
        return rewards, terminated, truncated

    def _see(self, row: int, observation: Any) -> None:
        self._seen[row] = detached([observation])[0]

    def states(self) -> np.ndarray:
        return flattened(self.observation_space, stack_observations(self._seen))

    def render(self, row: int) -> np.ndarray:
        return np.asarray(self._envs[row].render())

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state_dict(self) -> State:
        return {**super().state_dict(), "episodes": [env.episode_state() for env in self._envs]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name != "episodes"})
        self.is_exact = None not in state["episodes"]
        for env, episode in zip(self._envs, state["episodes"], strict=True) if self.is_exact else ():
            env.load_episode_state(episode)

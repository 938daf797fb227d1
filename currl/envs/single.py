"""The Gymnasium form of a batched environment."""

from typing import Any

import gymnasium
import numpy as np

from currl.batched import BatchedEnv, copy_observations, select_rows
from currl.errors import CurrlError, unknown
from currl.state import State
from currl.tasks import Region

_ONLY_ROW = np.zeros(1, np.int64)


class SingleEnv(gymnasium.Env):
    """A batch of one. `reset(options={"task": {...}})` sets an episode's task.

    Dimensions that the task leaves out come from `default_task()`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, batch: BatchedEnv, render_mode: str | None = None) -> None:
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.batch = batch
        batch.seed(None)
        self.render_mode = render_mode
        self.observation_space = batch.observation_space
        self.action_space = batch.action_space
        self.task_space = batch.task_space
        self.target = batch.target
        self._actions = np.zeros((1, *(self.action_space.shape or ())), self.action_space.dtype)

    def default_task(self) -> dict[str, Any]:
        """The task of a reset that names none: by default, one drawn from the target."""
        return Region(self.task_space, self.target).sample(1, self.np_random)[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        task = dict((options or {}).get("task", {}))
        if task.keys() != self.task_space.dimensions.keys():
            task = {**self.default_task(), **task}
        if seed is not None:
            self.batch.seed(seed)  # so that this plays what a batch's row with that seed plays
        elif self.np_random_seed == -1:  # Gymnasium's mark for a generator that was assigned to np_random
            self.batch.seed(int(self.np_random.integers(2**62)))
        self.batch.reset(_ONLY_ROW, self.task_space.tasks([task]))
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._actions[0] = action
        rewards, terminations, truncations = self.batch.step(self._actions)
        terminated, truncated = terminations.item(), truncations.item()
        info = {}
        if terminated or truncated:
            info = {key: values.tolist()[0] for key, values in self.batch.info(_ONLY_ROW).items()}
        return self._observation(), rewards.item(), terminated, truncated, info

    def _observation(self) -> Any:
        return copy_observations(select_rows(self.batch.observations, 0))

    def render(self) -> Any:
        if self.render_mode is None:
            raise CurrlError("To render, make the environment with render_mode='rgb_array'.")
        return self.batch.render(0)

    def state_dict(self) -> State:
        return self.batch.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.batch.load_state_dict(state)

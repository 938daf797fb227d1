"""A teacher around a batched environment, as an SB3 vector environment."""

import functools
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from currl.batched import (
    BatchedEnv,
    Endings,
    Info,
    LazyInfos,
    copy_observations,
    select_rows,
    stack_observations,
)
from currl.state import State, Stateful
from currl.tasks import Tasks
from currl.wrappers.feed import TaskFeed
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import read_info
from currl.wrappers.teacher_vec_env import TeacherVecEnv


class BatchedVecEnv(Stateful, TeacherVecEnv):
    """A step costs the same few array operations for any number of environments."""

    state_fields = ("feed", "batch", "_clock", "_first_steps", "_returns", "_history")

    def __init__(self, batch: BatchedEnv, feed: TaskFeed, recipe: EnvRecipe) -> None:
        self.batch = batch
        self._clock = 0
        self._first_steps = np.zeros(batch.n_envs, np.int64)
        self._returns = np.zeros(batch.n_envs)
        self._history: deque[Any] = deque()  # for trajectories: observations since the oldest episode began
        self._records = "trajectory" in feed.wrapper_needs
        self._born = time.monotonic()
        super().__init__(feed, recipe, batch.observation_space, batch.action_space)

    def reset(self) -> Any:
        if self._seeds[0] is not None:
            self.batch.seed(self._seeds[0])
            self._reset_seeds()
        self._start_all()
        self._begin(self.feed.all_rows)
        return copy_observations(self.batch.observations)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        self.feed.before_step()
        if self._records:
            self._history.append(copy_observations(self.batch.observations))
        rewards, terminated, truncated = self.batch.step(self._actions)
        self._clock += 1
        self._returns += rewards
        dones = terminated | truncated
        rows = dones.nonzero()[0]
        if len(rows):
            infos = self._end_episodes(rows, ~terminated.take(rows))
        else:
            infos = LazyInfos(self.num_envs, None, self._running_infos)
        return copy_observations(self.batch.observations), rewards, dones, infos

    def _end_episodes(self, rows: np.ndarray, timed_out: np.ndarray) -> LazyInfos:
        feed = self.feed
        columns = self.batch.info(rows)
        endings = Endings(
            rows,
            select_rows(self.batch.observations, rows),
            timed_out,
            self._returns.take(rows),
            self._clock - self._first_steps.take(rows),
            columns.get("is_success"),
        )
        tasks = Tasks(feed.space, feed.playing.table.take(rows, axis=0))
        try:
            if callable(feed.scorer.score):
                scores = [feed.scorer.score(info) for info in self._last_infos(endings, columns, tasks)]
            else:
                scores = feed.scorer(columns, endings.returns)
            signals = {name: self._signal(name, endings, columns) for name in feed.wrapper_needs}
            feed.finish(rows, scores, signals)
            feed.advance(rows)
        except Exception:
            feed.lose_track()
            raise
        feed.held.restart(rows)
        self._begin(rows)
        return LazyInfos(self.num_envs, endings, functools.partial(self._infos, endings, columns, tasks))

    def _begin(self, rows: np.ndarray) -> None:
        self.batch.reset(rows, Tasks(self.feed.space, self.feed.playing.table.take(rows, axis=0)))
        self._returns[rows] = 0
        self._first_steps[rows] = self._clock
        if self._records:
            for _ in range(len(self._history) - (self._clock - self._first_steps.min())):
                self._history.popleft()

    def _signal(self, name: str, endings: Endings, columns: dict[str, np.ndarray]) -> Any:
        if name == "trajectory":
            history = list(self._history)
            return [
                stack_observations(
                    [select_rows(each, row) for each in (*history[-length:], self.batch.observations)]
                )
                for row, length in zip(endings.rows, endings.lengths, strict=True)
            ]
        offered = {"length": endings.lengths, "return": endings.returns, **columns}
        return read_info(offered, name, "signal that the teacher needs")

    def _running_infos(self) -> list[Info]:
        return [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]

    def _last_infos(self, endings: Endings, columns: dict[str, np.ndarray], tasks: Tasks) -> list[Info]:
        elapsed = time.monotonic() - self._born
        return [
            {
                **{key: values[i] if values.ndim > 1 else values.item(i) for key, values in columns.items()},
                "episode": {"r": endings.returns.item(i), "l": endings.lengths.item(i), "t": elapsed},
                "TimeLimit.truncated": endings.timed_out.item(i),
                "terminal_observation": select_rows(endings.observations, i),
                "task": task,
            }
            for i, task in enumerate(tasks)
        ]

    def _infos(self, endings: Endings, columns: dict[str, np.ndarray], tasks: Tasks) -> list[Info]:
        infos = self._running_infos()
        for row, info in zip(endings.rows, self._last_infos(endings, columns, tasks), strict=True):
            infos[row] = info
        return infos

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self.feed.started:
            self._reset_seeds()  # or a later reset would bring the run's first episodes round again

    def close(self) -> None:
        pass

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [self.batch.render(row) for row in range(self.num_envs)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        value = "rgb_array" if attr_name == "render_mode" else getattr(self.batch, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError(
            "Batched rows have no attributes. Pass vec_env_cls=DummyVecEnv to set some."
        )

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

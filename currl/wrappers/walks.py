"""Random walks in an outside environment, for a `Start` dimension."""

from typing import Any

import gymnasium
import numpy as np

from currl.errors import CurrlError
from currl.wrappers.apply import EnvSource, build_env


class RandomWalk:
    """Takes random actions in its own copy of `env`, which is an id or a factory.

    That environment begins at `options["task"][name]`, and each step's `info["state"]` gives its state in the
    same form. A walk goes on past the end of an episode, since the first walks begin at the goal.
    """

    def __init__(self, env: EnvSource, name: str = "start", env_kwargs: dict[str, Any] | None = None) -> None:
        self.source, self.name, self.env_kwargs = env, name, env_kwargs or {}
        self._env: gymnasium.Env | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_env": None}  # a task space travels to the workers, which never walk

    def __call__(self, states: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        if self._env is None:
            self._env = build_env(self.source, **self.env_kwargs)
        seed = int(rng.integers(2**31))
        self._env.action_space.seed(seed)
        return np.array([self._walk(self._env, state, steps, seed + i) for i, state in enumerate(states)])

    def _walk(self, env: gymnasium.Env, state: np.ndarray, steps: int, seed: int) -> np.ndarray:
        env.reset(seed=seed, options={"task": {self.name: state.copy()}})
        for _ in range(steps):
            info = env.step(env.action_space.sample())[4]
        if "state" not in info:
            raise CurrlError(
                f"{type(env.unwrapped).__name__} does not say what state it is in. Make step() return it as "
                f"info['state'], in the form that reset() reads from options['task'][{self.name!r}]."
            )
        return np.array(info["state"])

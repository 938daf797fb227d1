"""An SB3 learner, trained and evaluated on a `Problem`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.logger import KVWriter, Logger

from currl.methods import METHODS
from currl.methods.learners import make_learner
from currl.methods.method import Method
from currl.problem import Training, two_seeds
from currl.state import State
from currl.tasks import Tasks
from currl.wrappers.callback import TeacherLink, check_learner_signals
from currl.wrappers.checkpoint import BetweenRollouts
from currl.wrappers.global_randomness import own_randomness
from currl.wrappers.model_policy import ModelPolicy
from currl.wrappers.model_state import load_model_state, model_state
from currl.wrappers.playing import Playground
from currl.wrappers.teacher_log import TeacherLog

if TYPE_CHECKING:
    from currl.methods.problem import Problem

_BATCHED_EVALUATION_ENVS = 512
_OUTSIDE_EVALUATION_ENVS = 8


class AgentTraining(Training):
    state_fields = ("method", "log")
    problem: Problem

    def __init__(self, problem: Problem, seed: int | tuple[int, ...]) -> None:
        self.problem = problem
        teacher_seed, learner_seed = two_seeds(seed)
        method_class = METHODS.get(problem.teacher, Method)
        self.method = method_class(problem, teacher_seed, **problem.teacher_options.get(problem.teacher, {}))
        self.teacher = self.method.teacher
        self.log = TeacherLog(self.teacher)
        settings = self.method.learner_settings()
        self.env = self.method.training_env(settings["n_envs"])
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.env.close)  # it may have worker processes
            self.model: Any = make_learner(problem.learner, self.env, learner_seed, settings)
            check_learner_signals(self.env.feed, self.model)
            self._scalars = _LatestScalars()
            self.model.set_logger(Logger(None, [self._scalars]))
            self._between, self.link = BetweenRollouts(), TeacherLink(self.log)
            self._callbacks = [self._between, self.link, *self.method.join(self.model)]
            on_error.pop_all()
        self._playgrounds: dict[int, Playground] = {}

    @property
    def steps(self) -> int:
        return self.model.num_timesteps

    def run(self, total_steps: int, pause: Callable[[], None] = lambda: None) -> None:
        self._between.pause = pause
        remaining = total_steps - self.steps
        self.model.learn(remaining, self._callbacks, log_interval=None, reset_num_timesteps=False)

    def evaluate(self, tasks: Tasks, seed: int) -> tuple[np.ndarray, int]:
        n_envs = min(
            len(tasks), _BATCHED_EVALUATION_ENVS if self.method.is_batched else _OUTSIDE_EVALUATION_ENVS
        )
        with own_randomness(seed):
            if n_envs not in self._playgrounds:
                self._playgrounds[n_envs] = self.method.playground(n_envs)
            played = self.method.play(self._playgrounds[n_envs], tasks, ModelPolicy(self.model, seed), seed)
        return played.scores, played.steps

    def export(self, folder: Path) -> None:
        self.model.save(folder / "model.zip")
        normaliser = self.model.get_vec_normalize_env()
        if normaliser is not None and normaliser.norm_obs:
            normaliser.save(folder / "vecnormalize.pkl")

    def scalars(self) -> dict[str, float]:
        if self.model.ep_info_buffer is not None:
            self.model.dump_logs()
        return self._scalars.values

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        with own_randomness(0):
            drawn = self.problem.pictures(self, final) if self.problem.pictures else {}
            return drawn | self.method.pictures(final)

    def close(self) -> None:
        self.env.close()
        for playground in self._playgrounds.values():
            playground.close()

    def state_dict(self) -> State:
        return {"model": model_state(self.model), **super().state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name != "model"})
        load_model_state(self.model, state["model"])
        self._between.resume_from(state["model"])


class _LatestScalars(KVWriter):
    def __init__(self) -> None:
        self.values: dict[str, float] = {}

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        self.values = {
            tag: float(value)
            for tag, value in key_values.items()
            if isinstance(value, Real) and "tensorboard" not in key_excluded[tag] and tag != "time/fps"
        }

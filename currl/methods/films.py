"""A film of a learner at play, for any batched environment that can be rendered."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import numpy as np

from currl.batched import BatchedEnv
from currl.tasks import Tasks
from currl.wrappers.batched_vec_env import BatchedVecEnv
from currl.wrappers.model_policy import ModelPolicy
from currl.wrappers.playing import Policy

if TYPE_CHECKING:
    from currl.methods.training import AgentTraining

EPISODES = 3
MAX_EPISODE_STEPS = 2000
_ONLY_ROW = np.zeros(1, np.int64)


def agent_film(training: AgentTraining, final: bool) -> dict[str, np.ndarray]:
    """A `Problem`'s `pictures`: when the run ends, the learner on a few tasks of the target."""
    if not final:
        return {}
    with contextlib.closing(training.method.playground(1)) as playground:
        if not isinstance(playground.venv, BatchedVecEnv):
            return {}
        tasks = training.problem.evaluation_tasks(EPISODES, np.random.default_rng(0))
        return {"agent": film(playground.venv.batch, tasks, ModelPolicy(training.model, 0))}


def film(batch: BatchedEnv, tasks: Tasks, policy: Policy, frames_per_episode: int = 24) -> np.ndarray:
    """(frames, height, width, 3): an episode of each task on a batch of one. Long episodes are sped up."""
    frames = []
    for number in range(len(tasks)):
        batch.seed(number)
        batch.reset(_ONLY_ROW, tasks[number : number + 1])
        states, is_over = [batch.state_dict()], False  # a state is far cheaper to keep than a picture
        while not is_over and len(states) <= MAX_EPISODE_STEPS:
            _, terminated, truncated = batch.step(policy(batch.observations, np.array([len(states) == 1])))
            states.append(batch.state_dict())
            is_over = bool(terminated[0] or truncated[0])
        for step in np.unique(np.linspace(0, len(states) - 1, frames_per_episode).round().astype(int)):
            batch.load_state_dict(states[step])
            frames.append(batch.render(0))
    return np.stack(frames)

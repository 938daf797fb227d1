"""Syllabus 0.7's side of the figures, run by the interpreter that `--syllabus` names."""

import json
import queue
import sys
import warnings

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from syllabus.core import GymnasiumSyncWrapper, make_multiprocessing_curriculum
from syllabus.curricula import DomainRandomization, OnlineLearningProgress
from syllabus.task_space import DiscreteTaskSpace

from benchmarks.speed.cartpoles import SPACE, cartpole, stepper
from benchmarks.speed.clock import in_turns
from benchmarks.speed.teachers import coin_flips


class _Comparable(np.ndarray):
    def __ne__(self, other):  # Syllabus tests `distribution != []`, which current NumPy refuses
        return True if isinstance(other, list) else np.asarray(self) != other


class _LearningProgress(OnlineLearningProgress):
    def _sample_distribution(self):
        if self._stale_dist:  # the view is made once for each distribution, to add next to no cost
            self.comparable = super()._sample_distribution().view(_Comparable)
        return self.comparable


def teacher_costs(sizes, batches, seconds):
    # It recomputes its distribution only every 10,000 episodes; currl's table teachers do so at every tell.
    curricula = [_LearningProgress(DiscreteTaskSpace(size), update_interval=10_000) for size in sizes]

    def sample_and_update(curriculum, batch):
        scores = coin_flips(batch)

        def work():
            for task, score in zip(curriculum.sample(batch), next(scores).tolist(), strict=True):
                curriculum.update_task_progress(task, score)
                curriculum.update_on_episode(score, 1, task, score)

        return work

    works = [[sample_and_update(each, batch) for each in curricula] for batch in batches]
    return [
        [1e6 * each / batch for each in in_turns(row, seconds)]
        for batch, row in zip(batches, works, strict=True)
    ]


def wrapper_rates(n_envs, seconds):
    """Steps a second under its cheapest curriculum, and bare. CPU time leaves out its thread's sleeps.

    Simple queues with 16 tasks ahead beat its default queues and 32 ahead; 64 overfill its pipe.
    """
    tasks, space = list(SPACE.sample(10, 0)), DiscreteTaskSpace(10)

    class SetsTask(gymnasium.Wrapper):
        def reset(self, *, new_task, **kwargs):
            vars(self.unwrapped).update(tasks[new_task])
            return self.env.reset(**kwargs)

    curriculum = make_multiprocessing_curriculum(DomainRandomization(space), use_simple_queues=True)
    # It logs a timing for each episode into a pipe, which blocks for good once it is full.
    curriculum.components._task_time_queue = queue.SimpleQueue()

    def wrapped():
        return GymnasiumSyncWrapper(SetsTask(cartpole()), space, curriculum.components, buffer_size=16)

    try:
        steps = [stepper(DummyVecEnv([make] * n_envs), 1000) for make in (wrapped, cartpole)]
        return [n_envs / each for each in in_turns(steps, seconds)]
    finally:
        curriculum.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps({"teacher_costs": teacher_costs, "wrapper_rates": wrapper_rates}[name](*arguments)))

"""What a teacher costs eight CartPoles that take random actions, with a Monitor on every environment.

    python benchmarks/wrapper_overhead.py

Syllabus is measured too if this interpreter has syllabus-rl. The environments take short turns, so that a
change in the machine's load falls on them alike. Tasks stay near CartPole's defaults: gentler ones would
make episodes longer, and flatter the teacher.
"""

import argparse
import importlib.util
import queue
import statistics
import time
import warnings

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import currl
from currl.wrappers.serial import SerialVecEnv

N_ENVS = 8
TURN = 500  # vector steps: about 180 episodes, so every turn includes a fit of `auto`
WARM_UP_TURNS = 25  # `auto` fits more often during its first 4,000 episodes
SPACE = currl.TaskSpace(gravity=currl.Float(9.3, 10.3), force_mag=currl.Float(9.5, 10.5))


def cartpole():
    return Monitor(gymnasium.make("CartPole-v1"))


def taught(name, make=currl.make_vec_env, **options):
    return make(cartpole, currl.make_teacher(name, SPACE, seed=0), N_ENVS, apply="attributes", **options)


def rates(envs, turns, warm_up=WARM_UP_TURNS):
    """Steps a CPU second, for each turn of each environment."""
    rng = np.random.default_rng(0)
    measured = {name: [] for name in envs}
    for env in envs.values():
        env.reset()
    for turn in range(warm_up + turns):
        actions = list(rng.integers(2, size=(TURN, N_ENVS)))
        for name, env in envs.items():
            start = time.process_time()
            for each in actions:
                env.step(each)
            if turn >= warm_up:
                measured[name].append(TURN * N_ENVS / (time.process_time() - start))
    return measured


def report(measured, name, *baselines):
    rate = statistics.harmonic_mean(measured[name])  # all steps over all time
    shares = [f"{rate / statistics.harmonic_mean(measured[each]):6.1%} of {each}" for each in baselines]
    print(f"{name:42} {rate:9,.0f} steps/s  {', '.join(shares)}", flush=True)


def measure_currl(turns):
    dummy, serial, sync = "bare DummyVecEnv", "bare SerialVecEnv", "bare SyncVectorEnv"
    arms = {
        dummy: (DummyVecEnv([cartpole] * N_ENVS), ()),
        serial: (SerialVecEnv([cartpole] * N_ENVS), (dummy,)),
        sync: (SyncVectorEnv([cartpole] * N_ENVS), ()),
        "make_vec_env, auto": (taught("auto"), (dummy, serial)),
        "make_vec_env, uniform": (taught("uniform"), (dummy, serial)),
        "make_vec_env on DummyVecEnv, auto": (taught("auto", vec_env_cls=DummyVecEnv), (dummy,)),
        "make_vector_env, auto": (taught("auto", currl.make_vector_env), (sync,)),
    }
    measured = rates({name: env for name, (env, _) in arms.items()}, turns)
    for name, (_, baselines) in arms.items():
        report(measured, name, *baselines)


def measure_syllabus(turns):
    """Its cheapest curriculum, uniform over ten tasks. CPU time leaves out its update thread's sleeps."""
    from syllabus.core import GymnasiumSyncWrapper, make_multiprocessing_curriculum
    from syllabus.curricula import DomainRandomization
    from syllabus.task_space import DiscreteTaskSpace

    tasks, space = list(SPACE.sample(10, 0)), DiscreteTaskSpace(10)

    class SetsTask(gymnasium.Wrapper):
        def reset(self, *, new_task, **kwargs):
            vars(self.unwrapped).update(tasks[new_task])
            return self.env.reset(**kwargs)

    warnings.filterwarnings("ignore", "Buffer size")
    for simple_queues, buffer_size in ((False, 16), (True, 16), (True, 32)):  # 64 ahead overfill its pipe
        curriculum = make_multiprocessing_curriculum(
            DomainRandomization(space), use_simple_queues=simple_queues
        )
        # It logs a timing for each episode into a pipe, which blocks for good once it is full.
        curriculum.components._task_time_queue = queue.SimpleQueue()

        def make(components=curriculum.components, buffer_size=buffer_size):
            return GymnasiumSyncWrapper(SetsTask(cartpole()), space, components, buffer_size=buffer_size)

        name = f"Syllabus, {'simple' if simple_queues else 'default'} queues, {buffer_size} tasks ahead"
        dummy = "bare DummyVecEnv"
        try:
            envs = {name: DummyVecEnv([make] * N_ENVS), dummy: DummyVecEnv([cartpole] * N_ENVS)}
            report(rates(envs, turns, warm_up=1), name, dummy)
        finally:
            curriculum.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=60)
    turns = parser.parse_args().turns
    measure_currl(turns)
    if importlib.util.find_spec("syllabus"):
        measure_syllabus(max(turns // 6, 1))
    else:
        print("Syllabus was not measured: install syllabus-rl.")


if __name__ == "__main__":
    main()

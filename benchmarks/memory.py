"""Whether memory stays flat over 10 million episodes, with feedback and without. Needs Linux.

    python benchmarks/memory.py

Episodes last one step, so that nearly all the work is the teacher's, the wrapper's and the log's. Without
feedback, every episode is abandoned by a reset. Growth is counted from the end of the first tenth.
"""

import argparse
import gc
import os
import pickle
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

import currl
from currl.batched import BatchedEnv
from currl.envs import register_batched
from currl.envs.single import SingleEnv
from currl.wrappers.teacher_log import TeacherLog

SPACE = currl.TaskSpace(level=currl.Int(0, 99), dark=currl.Choice([False, True]))
TEACHERS = "auto,uniform,learnability,tscl-window,exp3s,combined"
LOG_PERIODS = 2000


class Coins(BatchedEnv):
    """One toss an episode, won less often at higher levels."""

    task_space = SPACE
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, n_envs):
        self.n_envs = n_envs
        self.observations = np.zeros((n_envs, 1), np.float32)
        self.seed(None)

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self, rows, tasks):
        self.observations[rows, 0] = tasks["level"] / 100

    def step(self, actions):
        won = self.rng.random(self.n_envs) > self.observations[:, 0]
        return won.astype(np.float32), np.ones(self.n_envs, bool), np.zeros(self.n_envs, bool)


class SingleCoin(SingleEnv):
    def __init__(self):
        super().__init__(Coins(1))


class OutsideCoin(gymnasium.Env):
    observation_space, action_space = Coins.observation_space, Coins.action_space

    def __init__(self, level=0, dark=False):
        self.level, self.dark = level, dark

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.level / 100]), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.np_random.random() > self.level / 100), True, False, {}


def usage(env):
    """Resident megabytes, Python's allocated blocks, and kilobytes of saved state."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    resident = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    return resident, sys.getallocatedblocks(), len(pickle.dumps(env.state_dict())) / 1e3


def measure(label, env, episodes, feedback):
    log = TeacherLog(env.teacher)
    env.feed.listener = log.hear
    actions, calls = np.zeros(env.num_envs, np.int64), -(-episodes // env.num_envs)
    start = time.process_time()
    env.reset()
    for call in range(1, calls + 1):
        if feedback:
            env.step(actions)
        else:
            env.reset()
        if call % max(calls // LOG_PERIODS, 1) == 0:
            log.write(None, call)
        if call == max(calls // 10, 1):
            early = usage(env)
    resident, blocks, state = np.subtract(usage(env), early)
    print(
        f"{label:34} {env.teacher.issued:>11,} {env.teacher.told:>11,} {early[0]:7.1f} {resident:+7.1f} "
        f"{blocks:+7,.0f} {early[2]:9.1f} {state:+7.1f} {time.process_time() - start:6.1f}",
        flush=True,
    )
    env.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=10_000_000)
    parser.add_argument("--outside-episodes", type=int, default=300_000)
    parser.add_argument("--teachers", default=TEACHERS)
    arguments = parser.parse_args()
    register_batched("Coins-v0", f"{__name__}:SingleCoin", f"{__name__}:Coins")
    print(f"{'':34}      issued        told      MB  growth  blocks  state kB  growth  CPU s")
    for feedback, ending in ((True, ""), (False, ", no feedback")):
        for name in arguments.teachers.split(","):
            env = currl.make_vec_env("Coins-v0", currl.make_teacher(name, SPACE, seed=0), 1000, seed=0)
            measure(f"batched, {name}{ending}", env, arguments.episodes, feedback)
        for apply in ("attributes", "kwargs"):
            env = currl.make_vec_env(OutsideCoin, currl.make_teacher("auto", SPACE, seed=0), 8, apply, seed=0)
            measure(f"{apply}, auto{ending}", env, arguments.outside_episodes, feedback)


if __name__ == "__main__":
    main()

"""An environment that reports its task, a teacher that keeps a ledger, and a driver for every wrapper."""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import currl

SPACE = currl.TaskSpace(level=currl.Int(0, 10**6))
# Forking spares each worker the import of torch.
FORKED = functools.partial(SubprocVecEnv, start_method="fork")
SB3_LAYOUTS = {"serial": None, "dummy": DummyVecEnv, "subproc": FORKED}
VECTOR_LAYOUTS = [f"{kind}-{mode.value}" for kind in ("sync", "async") for mode in AutoresetMode]
LAYOUTS = ["single", *SB3_LAYOUTS, *VECTOR_LAYOUTS]


def length_of(level):
    return 1 + level % 4


class Echo(gymnasium.Env):
    """Observes (level, time, noise), and pays the level at the last step. Odd levels end by truncation."""

    observation_space = spaces.Box(0, 10**6, (3,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, level=0):
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if options and "task" in options:
            self.level = options["task"]["level"]
        self.time = 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.level, self.time, self.np_random.random()], np.float32)

    def step(self, action):
        self.time += 1
        done, odd = self.time == length_of(self.level), self.level % 2 == 1
        info = {"played": self.level} if done else {}
        return self.observe(), float(done * self.level), done and not odd, done and odd, info


class Ledger(currl.Teacher):
    """Task number i has level i. `heard` has a dict for each score, in the order told."""

    state_fields = ("heard",)

    def __init__(self, space=SPACE, needs=(), marks=None):
        super().__init__(space, seed=0)
        self.needs = needs
        self.marks = marks  # from the ids to the keywords of `Tasks.marked`
        self.heard = []

    def propose(self, n):
        ids = self.issued + np.arange(n)
        (dimension,) = self.space.dimensions.values()
        tasks = self.space.from_codes(ids[:, None] % dimension.size)
        return tasks.marked(**self.marks(ids)) if self.marks else tasks

    def observe(self, tasks, scores, **signals):
        for row, task in enumerate(tasks):
            marks = {"train": bool(tasks.train[row]), "player": int(tasks.player[row])}
            extra = {name: values[row] for name, values in signals.items()}
            self.heard.append(
                {"id": int(tasks.ids[row]), "score": float(scores[row]), **task, **marks, **extra}
            )


class Driver:
    """Steps any layout with action 0. `step` returns the last infos of the episodes that ended."""

    def __init__(self, layout, env, teacher, n_envs=3, **options):
        self.layout = layout
        self.n_envs = 1 if layout == "single" else n_envs
        if layout == "single":
            self.env = currl.TeacherEnv(env, teacher, **options)
        elif layout in SB3_LAYOUTS:
            self.env = currl.make_vec_env(env, teacher, n_envs, vec_env_cls=SB3_LAYOUTS[layout], **options)
        else:
            kind, mode = layout.split("-")
            options |= {"context": "fork"} if kind == "async" else {}
            self.env = currl.make_vector_env(
                env, teacher, n_envs, vectorization_mode=kind, autoreset_mode=AutoresetMode(mode), **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.env.close()

    def reset(self, seed=None):
        if self.layout in SB3_LAYOUTS:
            if seed is not None:
                self.env.seed(seed)
            self.observations = self.env.reset()
        else:
            self.observations = self.env.reset(seed=seed)[0]
        return self.observations

    def step(self):
        if self.layout == "single":
            self.observations, _, terminated, truncated, info = self.env.step(0)
            if terminated or truncated:
                self.reset()
            return [info] * (terminated or truncated)
        result = self.env.step(np.zeros(self.n_envs, np.int64))
        self.observations, infos = result[0], result[-1]
        if self.layout in SB3_LAYOUTS:
            return [infos[row] for row in np.flatnonzero(result[2])]
        dones = result[2] | result[3]
        if dones.any() and self.layout.endswith("Disabled"):
            self.observations = self.env.reset(options={"reset_mask": dones.copy()})[0]
        infos = infos.get("final_info", infos)
        keys = [key for key in infos if f"_{key}" in infos and not isinstance(infos[key], dict)]
        return [
            {key: infos[key][row] for key in keys if infos[f"_{key}"][row]} for row in np.flatnonzero(dones)
        ]

    def run(self, steps):
        return [info for _ in range(steps) for info in self.step()]

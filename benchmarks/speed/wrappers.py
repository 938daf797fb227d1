"""What each wrapper of outside environments costs, and what the callback costs."""

import functools
import tempfile

import numpy as np
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

import currl
from benchmarks.speed.cartpoles import SPACE, cartpole, stepper
from benchmarks.speed.clock import forked, in_turns, once, syllabus
from benchmarks.speed.environments import single_stepper
from benchmarks.speed.teachers import warm_up
from currl.wrappers.serial import SerialVecEnv

SIZES = (8, 80, 800)  # environments
TURN_SECONDS = 0.05
DUMMY, SERIAL, SYNC = "`DummyVecEnv`", "`SerialVecEnv`", "`SyncVectorEnv`"


def bare(vector_class, n_envs):
    return stepper(vector_class([cartpole] * n_envs), 30 * n_envs)


def taught(make, teacher, n_envs, **options):
    teacher = currl.make_teacher(teacher, SPACE, seed=0)
    return stepper(make(cartpole, teacher, n_envs, apply="attributes", **options))


#: By name: what makes a step of n environments, and the bare stack that it is built on.
STACKS = {
    DUMMY: (functools.partial(bare, DummyVecEnv), None),
    SERIAL: (functools.partial(bare, SerialVecEnv), None),
    SYNC: (functools.partial(bare, SyncVectorEnv), None),
    "`make_vec_env`, `auto`": (functools.partial(taught, currl.make_vec_env, "auto"), SERIAL),
    "`make_vec_env`, `uniform`": (functools.partial(taught, currl.make_vec_env, "uniform"), SERIAL),
    "`make_vec_env` on `DummyVecEnv`, `auto`": (
        functools.partial(taught, currl.make_vec_env, "auto", vec_env_cls=DummyVecEnv),
        DUMMY,
    ),
    "`make_vector_env`, `auto`": (functools.partial(taught, currl.make_vector_env, "auto"), SYNC),
}


def rates(n_envs, seconds):
    steps = [make(n_envs) for make, _ in STACKS.values()]
    return dict(zip(STACKS, np.divide(n_envs, in_turns(steps, seconds, turns=8)).tolist(), strict=True))


def single_rates(seconds):
    wrapped = currl.TeacherEnv(cartpole, currl.make_teacher("auto", SPACE, seed=0), "attributes")
    return [1 / each for each in in_turns([single_stepper(cartpole()), single_stepper(wrapped)], seconds, 12)]


def callback_seconds(steps):
    """CPU seconds of `learn` without a callback, with `TeacherCallback`, and with checkpoints too."""
    with tempfile.TemporaryDirectory() as folder:

        def learn(*callbacks):
            env = currl.make_vec_env(cartpole, currl.make_teacher("auto", SPACE, seed=0), 8, "attributes")
            model = currl.agents.PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, seed=0)
            model.set_logger(configure(folder, ["tensorboard"]))
            model.learn(steps, [make() for make in callbacks])

        def checkpoints():
            return currl.CheckpointCallback(tempfile.mkdtemp(dir=folder))

        arms = (), (currl.TeacherCallback,), (currl.TeacherCallback, checkpoints)
        return [once(functools.partial(learn, *callbacks)) for callbacks in arms]


def measure(report):
    seconds = TURN_SECONDS * report.effort
    warm_up("auto")
    measured, megabytes = zip(*(forked(rates, n_envs, seconds) for n_envs in SIZES), strict=True)
    heads = [f"{n_envs} environments" for n_envs in SIZES]
    report.table("CartPole steps a second, and the share of the bare stack's", "Stack", *heads, "Growth")
    for name, (_, base) in STACKS.items():
        cells = [_rate(each[name], base and each[base]) for each in measured]
        growth = base and report.growth(name, [1 / each[name] for each in measured])
        report.row(name if base else f"bare {name}", *cells, growth)
    if pair := syllabus(report, "wrapper_rates", SIZES[0], 4 * seconds):
        report.row("Syllabus 0.7 on `DummyVecEnv`, uniform", _rate(*pair), None, None, None)
    report.row("Peak MB, of all together", *megabytes, None)

    (bare_rate, rate), _ = forked(single_rates, seconds)
    report.table("One CartPole, in steps a second", "Stack", "Bare", "Wrapped")
    report.row("`TeacherEnv`, `auto`", bare_rate, _rate(rate, bare_rate))

    callback_seconds(1)  # loads the kernels and Matplotlib
    heads = "No callback", "`TeacherCallback`", "With `CheckpointCallback` too"
    report.table("Training on 8 CartPoles, in seconds", "Steps", *heads, "Peak MB")
    for steps in (2_000, 20_000, 200_000):
        row, peak = forked(callback_seconds, steps)
        report.row(f"{steps:,}", *row, peak)


def _rate(rate, base):
    return f"{round(rate, -3):,.0f}" + (f" ({rate / base:.0%})" if base else "")

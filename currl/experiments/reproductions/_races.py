"""The problems of the table of teachers, and one teacher's race to solve one of them."""

from dataclasses import dataclass

import numpy as np

from currl.experiments.problems import Env, load_problem
from currl.experiments.reproductions import example
from currl.experiments.training import training_on
from currl.methods.problem import Problem
from currl.students import STUDENTS, episodes_to_learn, make_student
from currl.tasks import Choice, Float, TaskSpace
from currl.teachers import TEACHERS, make_teacher

#: The teachers that choose among a problem's own tasks, for its own learner.
RIVALS = (
    *("uniform", "auto", "target", "staged", "naive", "mix", "combined"),
    *("tscl-online", "tscl-naive", "tscl-window", "tscl-sampling", "exp3s", "learnability"),
    *("alp-gmm", "adr", "goal-gan", "plr", "robust-plr", "sfl"),
)
BEST = "best tasks"  # a student's own, for reference
STUDENT_EPISODES = 200_000
_EVALUATION_GROWTH = 1.12  # so that early and late arrivals are timed with equal relative error
_FIRST_EVALUATION = 0.02  # of the limit

# The car's own engine and flag are the target. Its return is −1 a step.
mountain_car = Problem(
    "MountainCar-v0",
    space=TaskSpace(force=Float(0.001, 0.01, log=True), goal_position=Choice([-0.3, -0.1, 0.1, 0.3, 0.5])),
    apply="attributes",
    target={"force": 0.001, "goal_position": 0.5},
    threshold=-150,
    teacher_options={name: {"descending": ["force"]} for name in ("staged", "naive", "mix", "combined")},
    learner_options={
        "shared_layers": [64, 64],
        "normalize": "all",
        "n_steps": 128,
        "batch_size": 512,
        "n_epochs": 4,
        "learning_rate": 3e-3,
    },
)


@dataclass(frozen=True)
class Race:
    env: Env
    limit: int  # steps; a run that has not reached the problem's threshold by then is unsolved
    eval_episodes: int
    held_out: bool = False  # from the tuning of `auto`


RACES = {
    "key-door-light": Race("key-door-light", 10_000_000, 128),
    "point-maze": Race("point-maze", 8_000_000, 256),
    "point-mass-4": Race("point-mass-4", 6_000_000, 256),
    "cartpole": Race(example("cartpole"), 100_000, 32),
    "frozen-lake": Race(example("frozen_lake"), 150_000, 64),
    "minigrid-doorkey": Race(example("minigrid_doorkey"), 300_000, 32, held_out=True),
    "mountain-car": Race(mountain_car, 200_000, 16, held_out=True),
}


def step_limit(name: str) -> int:
    return STUDENT_EPISODES if name in STUDENTS else RACES[name].limit


def entrants(name: str) -> list[str]:
    """The teachers that apply to a problem or a student. Without a target, `target` would be `uniform`."""
    if name in STUDENTS:  # which have no learner to supply signals
        space, target = make_student(name).space, None
    else:
        problem = load_problem(RACES[name].env)
        space, target = problem.space, problem.target
    teachers = [
        teacher
        for teacher in RIVALS
        if not TEACHERS[teacher].cannot_serve(space)
        and (teacher != "target" or target is not None)
        and (name in RACES or not make_teacher(teacher, space).needs)
    ]
    return teachers if name in RACES else [*teachers, BEST]


def steps_to_solve(name: str, teacher: str, seed: int, limit: int) -> int | None:
    """All steps up to the first evaluation at the threshold, or a student's episodes. None past `limit`."""
    if name in STUDENTS:
        student = make_student(name, seed)
        if teacher == BEST:
            return episodes_to_learn(student, None, limit)
        # Its own stream: with one seed, the teacher's draws would be the student's luck.
        return episodes_to_learn(student, make_teacher(teacher, student.space, seed + 2**31), limit)
    race = RACES[name]
    with training_on(race.env, teacher=teacher, seed=seed) as training:
        problem, rng = training.problem, np.random.default_rng([seed, 1])
        next_steps = _FIRST_EVALUATION * limit

        def is_solved() -> bool:
            nonlocal next_steps
            if training.steps < min(next_steps, limit):
                return False
            next_steps = _EVALUATION_GROWTH * training.steps
            tasks = problem.evaluation_tasks(race.eval_episodes, rng)
            return training.evaluate(tasks, int(rng.integers(2**30)))[0].mean() >= problem.threshold

        return min(training.steps, limit) if training.run_until(is_solved, limit) or is_solved() else None

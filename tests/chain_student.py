"""The simulated chain of prerequisites, heard through three styles of feedback."""

import numpy as np

import currl
from currl.students import make_student

SPACE = make_student("chain").space
LEVELS = SPACE["level"].size


def episodes_to_master(name, seed, style="flags", batch=4, cap=60_000, **options):
    """Episodes until the last level's skill is 0.8, with scores of the given style."""
    student, teacher = make_student("chain", seed), currl.make_teacher(name, SPACE, seed=seed, **options)
    pool = SPACE.from_codes(np.arange(LEVELS)[:, None])
    unit = 50 if style == "evaluation" else 1  # examples that teach as much as one episode
    student.rate, student.fading = student.rate / unit, student.fading / unit
    while student.skill[-1] < 0.8 and teacher.issued < cap * unit:
        if style == "evaluation":
            student.practise(teacher.ask(1000)["level"])
            teacher.tell(pool, student.skill)
            continue
        tasks = teacher.ask(batch)
        scores = student.play(tasks)
        if style == "returns":
            scores = 800 * scores - 1000 + student.rng.normal(0, 10, batch)
        teacher.tell(tasks, scores)
    return teacher.issued // unit

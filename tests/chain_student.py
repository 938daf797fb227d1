"""A simulated learner with prerequisites and forgetting, whose best curriculum is known."""

import numpy as np

import currl

LEVELS = 20
SPACE = currl.TaskSpace(level=currl.Int(0, LEVELS - 1))


class ChainStudent:
    """Practice on a level helps as far as the level before is mastered. All skills fade slowly."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.skill = np.zeros(LEVELS)

    def practise(self, levels, rate=0.02):
        readiness = np.append(1, self.skill[:-1] ** 4)
        gain = 1 - (1 - rate * readiness) ** np.bincount(levels, minlength=LEVELS)
        self.skill += gain * (1 - self.skill)
        self.skill *= (1 - rate / 4000) ** len(levels)


def episodes_to_master(name, seed, style="flags", batch=4, cap=60_000, **options):
    """Episodes until the last level's skill is 0.8, with scores of the given style."""
    student, teacher = ChainStudent(seed), currl.make_teacher(name, SPACE, seed=seed, **options)
    pool = SPACE.from_codes(np.arange(LEVELS)[:, None])
    unit = 50 if style == "evaluation" else 1  # examples that teach as much as one episode
    while student.skill[-1] < 0.8 and teacher.issued < cap * unit:
        if style == "evaluation":
            student.practise(teacher.ask(1000)["level"], rate=0.02 / unit)
            teacher.tell(pool, student.skill)
            continue
        tasks = teacher.ask(batch)
        student.practise(tasks["level"])
        scores = student.rng.random(batch) < student.skill[tasks["level"]]
        if style == "returns":
            scores = 800 * scores - 1000 + student.rng.normal(0, 10, batch)
        teacher.tell(tasks, scores)
    return teacher.issued // unit

"""Thousands of episodes that each simulated student needs under each teacher's defaults: a median.

python benchmarks/students.py [--seeds 10] [--first-seed 0] [--teachers a,b] [--students a,b]
"""

import argparse

import numpy as np

import currl
from currl.students import STUDENTS, episodes_to_learn, make_student

TEACHERS = "best,uniform,auto,staged,learnability,tscl-window,exp3s,adr,alp-gmm"
CAP = 200_000


def cell(teacher: str, name: str, seeds: range) -> str:
    space = make_student(name).space
    if teacher != "best" and teacher not in currl.teacher_names(space):
        return ""
    counts: list[float] = []
    for seed in seeds:
        taught_by = None if teacher == "best" else currl.make_teacher(teacher, space, seed=seed)
        counts.append(episodes_to_learn(make_student(name, seed), taught_by, CAP) or np.inf)
        if counts.count(np.inf) >= len(seeds) / 2:  # the other seeds cannot change the median
            return f"over {CAP // 1000}"
    return f"{np.median(counts) / 1000:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--teachers", default=TEACHERS)
    parser.add_argument("--students", default=",".join(STUDENTS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    students = arguments.students.split(",")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(f"| Teacher | {' | '.join(students)} |\n|---|{'--:|' * len(students)}")
    for teacher in arguments.teachers.split(","):
        print(f"| {teacher} | {' | '.join(cell(teacher, name, seeds) for name in students)} |", flush=True)

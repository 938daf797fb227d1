"""Zaremba and Sutskever: an LSTM learns to run programs and to add, under four curricula."""

from dataclasses import replace
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import Curve, by_seed, learning_curve
from currl.experiments.reproductions._showing import percent, plot_mean, points_gained
from currl.supervised import programs
from currl.supervised.addition import Addition
from currl.supervised.sequences import SequenceProblem

ARMS = {"baseline": "target", "naive": "naive", "mix": "mix", "combined": "combined"}  # and their teachers
SEEDS, TEST_EXAMPLES, EVALUATIONS = 4, 1500, 6
_PROMOTION = {"promote_score": 0.95, "promote_steps": 7_500}
PROBLEMS: dict[str, SequenceProblem] = {
    "programs": replace(programs.problem, steps=153_600),
    "addition": Addition(
        target={"digits": 5},
        steps=76_800,
        teacher_options={"naive": _PROMOTION, "combined": _PROMOTION},
        learner_options={"half_life_steps": 50_000},
    ),
}
SCORES = {"programs": "characters right", "addition": "whole answers right"}


def run(name: str, arm: str, seed: int, problems: dict[str, SequenceProblem]) -> Curve:
    problem = replace(problems[name], teacher=ARMS[arm])
    tasks = problem.evaluation_tasks(min(TEST_EXAMPLES, problem.steps), np.random.default_rng(0))
    return learning_curve(problem, seed, tasks, problem.steps // EVALUATIONS)


def reproduce(setup: Setup) -> Outcome:
    problems = PROBLEMS
    if setup.quick:
        small = {"batch_size": 32, "round_batches": 2}
        problems = {name: replace(each, steps=128, learner_options=small) for name, each in problems.items()}
    seeds = setup.seeds(SEEDS, 2)
    runs = by_seed(run, product(problems, ARMS), seeds, problems)
    final = {
        name: {arm: np.array([curve.scores[-1] for curve in each]) for arm, each in arms.items()}
        for name, arms in runs.items()
    }
    scale = (
        f"{len(seeds)} seeds an arm; "
        + "; ".join(
            f"{name}: {each.steps:,} examples, target {each.target}" for name, each in problems.items()
        )
        + ". One LSTM layer of 64 units, where the paper trains two of 400 to convergence, on programs of "
        "length 6 and nesting 3 and on sums of 9 digits. A stage ends at 95% or at a time limit."
    )
    details = {
        name: {arm: {"final": percent(each, ".1f"), "by_seed": each} for arm, each in arms.items()}
        for name, arms in final.items()
    }
    claims = [
        Claim(f"{name.title()}: combined beats {other}", paper, *points_gained(arms["combined"], arms[other]))
        for name, arms in final.items()
        for other, paper in (("baseline", "yes"), ("naive", "always"), ("mix", "usually"))
    ]
    return Outcome(claims, _figure(runs), scale, details)


def _figure(runs: dict[str, dict[str, list[Curve]]]) -> Figure:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for axes, (name, arms) in zip(figure.subplots(1, 2), runs.items(), strict=True):
        for arm, curves in arms.items():
            scores = 100 * np.array([curve.scores for curve in curves])
            plot_mean(axes, np.divide(curves[0].steps, 1000), scores, arm)
        axes.set(title=f"{name.title()}: mean and 95% interval", xlabel="thousand examples")
        axes.set_ylabel(f"{SCORES[name]} on the target, %")
    figure.axes[0].legend(loc="lower right")
    return figure

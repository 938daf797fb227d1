"""Matiisen et al.: four bandits teach an LSTM decimal addition, against uniform and a manual curriculum."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import Curve, by_seed, trace
from currl.experiments.reproductions._showing import plot_seeds
from currl.experiments.statistics import mean_interval
from currl.experiments.training import training_on
from currl.supervised.addition import Addition
from currl.tasks import Int, TaskSpace

BANDITS = ("tscl-online", "tscl-naive", "tscl-window", "tscl-sampling")
ARMS = ("uniform", "manual", *BANDITS)
PICTURED = "tscl-sampling"
ACCURACY, MANUAL_PROMOTION = 0.99, 0.5
TEST_EXAMPLES = 1800
EVALUATIONS = 50


@dataclass(frozen=True)
class Setting:
    space: TaskSpace
    seeds: int
    most_steps: int
    learner_options: dict[str, Any]


def _square(digits: int) -> TaskSpace:
    return TaskSpace(left=Int(1, digits), right=Int(1, digits))


FULL = {
    "1D": Setting(TaskSpace(digits=Int(1, 9)), 4, 576_000, {"half_life_steps": 200_000}),
    "2D": Setting(_square(4), 3, 256_000, {"half_life_steps": 100_000}),
}
QUICK = {
    "1D": Setting(TaskSpace(digits=Int(1, 2)), 1, 384, {"round_batches": 2}),
    "2D": Setting(_square(2), 1, 384, {"round_batches": 2}),
}


@dataclass(kw_only=True)
class Record(Curve):
    shares: np.ndarray  # (evaluations, bins): where the first dimension's tasks fell since the last one


Runs = dict[str, list[Record]]  # by arm, then seed


def run(setting: Setting, arm: str, seed: int) -> Record:
    problem = Addition(
        space=setting.space,
        teacher="staged" if arm == "manual" else arm,
        steps=setting.most_steps,
        learner_options=setting.learner_options,
    )
    if arm == "manual":
        # Only the longest sums are held to the paper's 99%: on the earlier stages that takes far too long.
        *earlier, longest, everything = problem.manual_lessons()
        lessons = [*earlier, {"tasks": longest, "promote_score": ACCURACY}, everything]
        options = {"lessons": lessons, "rehearsal": 0.5, "promote_score": MANUAL_PROMOTION}
        problem.teacher_options = {"staged": options}
    tasks = problem.every_task(min(TEST_EXAMPLES, setting.most_steps) // len(problem.every_task()))
    shares = []
    with training_on(problem, seed=seed) as training:

        def score() -> np.ndarray:
            training.log.write(None, training.steps)  # which ends a period of its history
            shares.append(training.log.history.shares_and_scores(0)[0][:, -1])
            return training.evaluate(tasks, EVALUATION_SEED)[0]

        curve = trace(training, problem.steps, problem.steps // EVALUATIONS, score, ACCURACY)
    return Record(**vars(curve), shares=np.array(shares))


def reproduce(setup: Setup) -> Outcome:
    settings = QUICK if setup.quick else FULL
    runs = {
        name: by_seed(partial(run, each), zip(ARMS), setup.seeds(each.seeds))
        for name, each in settings.items()
    }
    scale = "; ".join(
        f"{name}: {each.space}, {each.seeds} seeds, at most {each.most_steps:,} examples"
        for name, each in settings.items()
    )
    scale += (
        ". The paper has up to 9 digits in both. One LSTM of 64 units reads the operands in columns, in "
        "place of two of 128 on text. The bandits hear training scores, and use no validation set."
    )
    details = {
        name: {
            arm: {
                "steps": _steps(each),
                "solved": [_solved(curve) for curve in each],
                "final_accuracy": [curve.scores[-1] for curve in each],
                "cpu_seconds": sum(curve.cpu_seconds for curve in each),
            }
            for arm, each in arms.items()
        }
        for name, arms in runs.items()
    }
    return Outcome(
        [claim for name in runs for claim in _claims(name, runs[name])], _figure(runs), scale, details
    )


def _solved(curve: Curve) -> bool:
    return curve.steps_to(ACCURACY) is not None


def _steps(curves: list[Record]) -> np.ndarray:
    """Until solved. An unsolved run counts as the limit, which flatters it."""
    return np.array([curve.steps[-1] for curve in curves])


def _claims(name: str, runs: Runs) -> list[Claim]:
    def compared(claim: str, paper: str, arm: str, other: str, most: float | None = None) -> Claim:
        """The ratio of steps, paired by seed, is at most `most`. Without that, its interval is below 1."""
        ratio, low, high = np.exp(mean_interval(np.log(_steps(runs[arm]) / _steps(runs[other]))))
        unsolved = {each: sum(not _solved(curve) for curve in runs[each]) for each in (arm, other)}
        notes = "".join(f"; {each} unsolved on {n} of {len(runs[arm])}" for each, n in unsolved.items() if n)
        measured = f"{arm}: {ratio:.2f} of {other}'s steps ({low:.2f} to {high:.2f}){notes}"
        holds = high < 1 if most is None else ratio <= most
        return Claim(f"{name}: {claim}", paper, measured, bool(holds and not unsolved[arm]))

    best = min(BANDITS, key=lambda arm: np.log(_steps(runs[arm])).mean())
    claims = [
        compared("the best bandit beats uniform", "yes", best, "uniform"),
        compared("the best bandit beats the manual curriculum", "matches or beats it", best, "manual"),
        compared("the manual curriculum beats uniform", "yes", "manual", "uniform"),
    ]
    if name == "1D":
        two_thirds = "the best bandit needs at most two thirds of uniform's steps"
        claims.insert(0, compared(two_thirds, "fewer steps", best, "uniform", 2 / 3))
    return claims


def _figure(runs: dict[str, Runs]) -> Figure:
    figure = Figure(figsize=(14, 8), layout="constrained")
    for (bars, errors, shares), (name, arms) in zip(figure.subplots(2, 3), runs.items(), strict=True):
        _plot_steps(bars, arms)
        bars.set(title=f"{name}: steps to {ACCURACY:.0%} (×: unsolved)", ylabel="thousand examples")
        wrong = {
            arm: [(each.steps, np.maximum(1 - np.array(each.scores), 1e-3)) for each in curves]
            for arm, curves in arms.items()
        }
        plot_seeds(errors, wrong, 1e3)
        errors.axhline(1 - ACCURACY, color="grey", linestyle=":")
        errors.set(title=f"{name}: wrong answers, each seed", xlabel="thousand examples", yscale="log")
        curve = arms[PICTURED][0]
        edges = np.r_[0, curve.steps] / 1000, np.arange(curve.shares.shape[1] + 1) + 0.5
        figure.colorbar(shares.pcolormesh(*edges, curve.shares.T, cmap="magma", vmin=0), ax=shares)
        shares.set(title=f"{name}: {PICTURED}'s shares, first seed", xlabel="thousand examples")
        shares.set(ylabel="digits of the left operand", yticks=edges[1][1:] - 0.5)
    figure.axes[1].legend(fontsize="small")
    return figure


def _plot_steps(axes: Axes, arms: Runs) -> None:
    for position, curves in enumerate(arms.values()):
        axes.bar(position, _steps(curves).mean() / 1000, color=f"C{position}", alpha=0.7)
        for curve in curves:
            axes.plot(position, curve.steps[-1] / 1000, "k." if _solved(curve) else "kx")
    axes.set_xticks(range(len(arms)), list(arms), rotation=25, ha="right")

"""What the two reproductions in the room share: discover, look, then fine-tune."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.reproductions import Claim
from currl.experiments.statistics import mean_interval
from currl.tasks import Tasks
from currl.wrappers.model_policy import ModelPolicy


@dataclass
class Curve:
    """Scores on the real reward, by the steps since it took over."""

    discovery_steps: int
    steps: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    def steps_to(self, level: float) -> int | None:
        return next((at for at, score in zip(self.steps, self.scores, strict=True) if score >= level), None)


class _Stop(Exception):
    pass


def train_until(training: Any, is_done: Callable[[], bool]) -> None:
    """`is_done` is asked before each rollout."""

    def pause() -> None:
        if is_done():
            raise _Stop

    with contextlib.suppress(_Stop):
        training.run(2**62, pause)


def fine_tune(training: Any, level: float, budget: int, episodes: int) -> Curve:
    """Train on the real reward until the score reaches `level` or `budget` steps are spent.

    It is scored before each rollout, and later whenever the steps have grown by a twentieth.
    """
    curve = Curve(training.steps)
    tasks = training.problem.evaluation_tasks(episodes, np.random.default_rng(EVALUATION_SEED))

    def is_done() -> bool:
        spent = training.steps - curve.discovery_steps
        if curve.steps and spent < 1.05 * curve.steps[-1]:
            return False
        curve.steps.append(spent)
        curve.scores.append(float(training.evaluate(tasks, EVALUATION_SEED + len(curve.steps))[0].mean()))
        return curve.scores[-1] >= level or spent >= budget

    if training.steps:
        training.model._last_obs = None  # drop the skills in flight, so that learn() begins on real tasks
    train_until(training, is_done)
    return curve


def play(training: Any, tasks: Tasks, random: bool = False) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each task's (steps, n, 2) positions and its last info, by the learner or by uniform actions."""
    batch, rows = training.method.playground(len(tasks)).venv.batch, np.arange(len(tasks))
    policy, positions = ModelPolicy(training.model, EVALUATION_SEED), []
    batch.reset(rows, tasks)
    is_over = np.zeros(len(rows), bool)
    while not is_over.any():  # all the room's episodes are equally long
        if random:
            actions = policy.rng.integers(batch.action_space.n, size=len(rows))
        else:
            actions = policy(batch.observations, is_over)
        is_over = batch.step(actions)[2]
        positions.append(batch.world.batch.positions)
    return np.array(positions), batch.info(rows)


def percent(values: Any) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(*mean_interval(values))


def thousands(values: Any) -> str:
    return "{:,.0f}k ({:,.0f} to {:,.0f})".format(*mean_interval(np.array(values) / 1000))


def arrivals(curves: list[Curve], level: float) -> str:
    steps = [each.steps_to(level) for each in curves]
    if None not in steps:
        return f"{thousands(steps)} steps"
    longest = max(each.steps[-1] for each in curves)
    return f"{len(steps) - steps.count(None)} of {len(steps)} runs within {longest / 1000:,.0f}k steps"


def claim_with_discovery(tuned: list[Curve], scratch: list[Curve], level: float) -> Claim:
    ratio = step_ratio(tuned, scratch, level, with_discovery=True)
    claim = "That takes fewer steps than from scratch even with discovery counted"
    return Claim(claim, "discovery is not counted", f"{ratio:.1f} times the steps", ratio < 1)


def step_ratio(ours: list[Curve], theirs: list[Curve], level: float, with_discovery: bool = False) -> float:
    """Of the mean steps to `level`. A run of theirs that never got there counts for the steps it had."""
    own = [np.inf if (at := each.steps_to(level)) is None else at for each in ours]
    extra = np.mean([each.discovery_steps for each in ours]) if with_discovery else 0
    return float((np.mean(own) + extra) / np.mean([max(each.steps[-1], 1) for each in theirs]))


def draw_curves(axes: Any, arms: dict[str, list[Curve]], level: float) -> None:
    for number, (arm, curves) in enumerate(arms.items()):
        for each in curves:
            label = arm if each is curves[0] else None
            axes.plot(
                np.array(each.steps) / 1000, each.scores, ".-", color=f"C{number}", lw=1, ms=3, label=label
            )
    axes.axhline(level, color="grey", linewidth=0.5)
    axes.set(xlabel="thousand steps on the real reward", ylabel="success, a line a seed", ylim=(-0.02, 1.02))
    axes.legend(frameon=False, loc="lower right")

"""What the two reproductions in the room share: discover, look, then fine-tune."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.reproductions import Claim
from currl.experiments.reproductions._running import Curve
from currl.experiments.reproductions._showing import arrivals, plot_seeds, steps_in
from currl.tasks import Tasks
from currl.wrappers.model_policy import ModelPolicy


@dataclass
class FineTuning(Curve):
    """Scores on the real reward, by the steps since it took over."""

    discovery_steps: int = 0


def fine_tune(training: Any, level: float, budget: int, episodes: int) -> FineTuning:
    """Train on the real reward until the score reaches `level` or `budget` steps are spent.

    It is scored before each rollout, and later whenever the steps have grown by a twentieth.
    """
    curve = FineTuning(discovery_steps=training.steps)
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
    training.run_until(is_done)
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


def both_arrivals(tuned: list[FineTuning], scratch: list[FineTuning], level: float) -> str:
    discovery = steps_in("k", [each.discovery_steps for each in tuned])
    return (
        f"{arrivals(tuned, level, 'k')}, after {discovery} of discovery; "
        f"from scratch {arrivals(scratch, level, 'k')}"
    )


def curve_details(tuned: list[FineTuning], scratch: list[FineTuning]) -> dict[str, Any]:
    keys = ("discovery_steps", "steps", "scores")
    arms = {"fine_tuned": tuned, "scratch": scratch}
    return {arm: [{key: getattr(each, key) for key in keys} for each in runs] for arm, runs in arms.items()}


def claim_with_discovery(tuned: list[FineTuning], scratch: list[FineTuning], level: float) -> Claim:
    ratio = step_ratio(tuned, scratch, level, with_discovery=True)
    claim = "That takes fewer steps than from scratch even with discovery counted"
    return Claim(claim, "discovery is not counted", f"{ratio:.1f} times the steps", ratio < 1)


def step_ratio(
    ours: list[FineTuning], theirs: list[FineTuning], level: float, with_discovery: bool = False
) -> float:
    """Of the mean steps to `level`. A run of theirs that never got there counts for the steps it had."""
    own = [np.inf if (at := each.steps_to(level)) is None else at for each in ours]
    extra = np.mean([each.discovery_steps for each in ours]) if with_discovery else 0
    return float((np.mean(own) + extra) / np.mean([max(each.steps[-1], 1) for each in theirs]))


def draw_curves(axes: Any, arms: dict[str, list[FineTuning]], level: float) -> None:
    plot_seeds(axes, {arm: [(each.steps, each.scores) for each in runs] for arm, runs in arms.items()}, 1e3)
    axes.axhline(level, color="grey", linewidth=0.5)
    axes.set(xlabel="thousand steps on the real reward", ylabel="success, a line a seed", ylim=(-0.02, 1.02))
    axes.legend(frameon=False, loc="lower right")

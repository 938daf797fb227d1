"""Goal GAN: generated goals against uniform ones, in the U-maze and on the 6-dimensional point mass."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from currl.envs import point_worlds
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import Curve, by_seed, trace
from currl.experiments.reproductions._showing import arrivals, exceeds, percent, plot_seeds
from currl.experiments.training import training_on
from currl.methods.point_pictures import coverage, draw_coverage, draw_proposals, label_handles
from currl.teachers.labelling import INTERMEDIATE

SEEDS = 5
MAZE, MASS = "point-maze", "point-mass-6"
GAN, UNIFORM, HER = "goal-gan", "uniform", "SAC with HER"
STEPS = {MAZE: 8_000_000, MASS: 10_000_000}
MILESTONE = {MAZE: 0.9, MASS: 0.8}  # a run on the mass ends when it gets there
EVALUATIONS = 20
HER_STEPS = 32_000
ARMS: dict[str, dict[str, Any]] = {
    GAN: {"teacher": GAN},
    UNIFORM: {"teacher": UNIFORM},
    "auto": {"teacher": "auto"},
    "replay only": {"teacher": GAN, "teacher_options": {GAN: {"replay_share": 1, "gan_updates": 1}}},
    "feasible goals": {"teacher": "target"},  # told which goals can be reached
    HER: {
        "teacher": UNIFORM,
        "learner": "sac-her",
        "learner_options": {"n_envs": 16, "learning_rate": 2e-3, "policy_kwargs": {"net_arch": [64, 64]}},
    },
}


@dataclass
class Record(Curve):
    """One run. Its scores are coverages."""

    success: Any = None  # on each feasible goal, at the end
    intermediate_share: float | None = None
    snapshots: Any = ()


Records = dict[str, dict[str, list[Record]]]  # by environment and arm; one a seed


def run(env: str, arm: str, seed: int, quick: bool) -> Record:
    steps = HER_STEPS if arm == HER else STEPS[env]
    evaluations = 1 if quick else 4 if arm == HER else EVALUATIONS
    settings = ARMS[arm]
    if quick:
        steps = 208 if arm == HER else 9_600
        one_rollout = {"n_envs": 48, "n_steps": 200, "batch_size": 1200}
        small = {"n_envs": 1, "learning_starts": 204} if arm == HER else one_rollout
        settings = settings | {
            "learner_options": settings.get("learner_options", {}) | small,
            "teacher_options": {GAN: {"round_tasks": 8}},
        }
    successes = []
    with training_on(env, seed=seed, **settings) as training:

        def score() -> np.ndarray:
            successes.append(coverage(training, episodes=4 if env == MAZE and not quick else 1))
            return successes[-1]

        curve = trace(
            training, steps, steps // evaluations, score, MILESTONE[MASS] if env == MASS else np.inf
        )
    share, snapshots = None, []
    if arm == GAN:
        counts = training.teacher.label_counts
        share, snapshots = counts[INTERMEDIATE] / counts.sum(), training.teacher.snapshots
    return Record(**vars(curve), success=successes[-1], intermediate_share=share, snapshots=snapshots)


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    arms = [GAN, UNIFORM, HER] if setup.quick else list(ARMS)
    records = by_seed(run, product(STEPS, arms), seeds, setup.quick)
    maze_steps, mass_steps, her_steps = (
        max(record.steps[-1] for record in records[env][arm])
        for env, arm in ((MAZE, GAN), (MASS, UNIFORM), (MAZE, HER))
    )
    scale = (
        f"Seeds: {len(seeds)}. PPO for {maze_steps:,} steps in the U-maze, and up to {mass_steps:,} on the "
        f"mass; SAC with HER for {her_steps:,}. The authors' scripts run TRPO for 20 to 30 million steps."
    )
    details = {env: {arm: _summary(env, runs) for arm, runs in by.items()} for env, by in records.items()}
    return Outcome(claims(records), _figure(records), scale, details)


def claims(records: Records) -> list[Claim]:
    maze, mass = records[MAZE], records[MASS]
    final = {arm: np.array([each.scores[-1] for each in runs]) for arm, runs in maze.items()}
    lead = final[GAN] - final[UNIFORM]
    ours, theirs = ([each.steps_to(MILESTONE[MASS]) for each in mass[arm]] for arm in (GAN, UNIFORM))
    # A run that never got there needs more steps than it had, which bounds the ratio from above.
    ratios = [
        (at or np.inf) / (other or run.steps[-1])
        for at, other, run in zip(ours, theirs, mass[UNIFORM], strict=True)
    ]
    shares = {env: [each.intermediate_share or 0 for each in by[GAN]] for env, by in records.items()}
    speeds = {env: _speeds(by[GAN]) / _speeds(by[UNIFORM]) for env, by in records.items()}
    return [
        Claim(
            "Goal GAN covers at least 90% of the U-maze's feasible goals",
            "learning curves only; no final figure",
            "; ".join(f"{arm} {percent(scores)}" for arm, scores in final.items()),
            bool(final[GAN].mean() >= MILESTONE[MAZE]),
        ),
        Claim(
            "In the U-maze, Goal GAN covers more than uniform goals in equal steps",
            "learns faster than uniform sampling",
            f"ahead by {percent(lead)}",
            exceeds(final[GAN], final[UNIFORM]),
        ),
        Claim(
            "On the 6-dimensional mass, Goal GAN covers 80% in at most half the steps of uniform goals",
            "the gain grows as fewer goals are feasible",
            "; ".join(f"{arm}: {arrivals(mass[arm], MILESTONE[MASS], 'M')}" for arm in (GAN, UNIFORM)),
            bool(np.mean(ratios) <= 0.5),
        ),
        Claim(
            "Between 10% and 30% of its goals are of intermediate difficulty",
            "about 20%",
            "; ".join(f"{env} {percent(each)}" for env, each in shares.items()),
            all(0.1 <= np.mean(each) <= 0.3 for each in shares.values()),
        ),
        Claim(
            "Training with Goal GAN keeps at least half the steps/s of uniform goals",
            "not reported",
            "; ".join(f"{env} {percent(each)}" for env, each in speeds.items()),
            all(each.mean() >= 0.5 for each in speeds.values()),
        ),
    ]


def _speeds(runs: list[Record]) -> np.ndarray:
    return np.array([each.steps[-1] / each.cpu_seconds for each in runs])


def _summary(env: str, runs: list[Record]) -> dict[str, Any]:
    return {
        "final_coverage": percent([each.scores[-1] for each in runs]),
        "milestone": f"{MILESTONE[env]:.0%} coverage: {arrivals(runs, MILESTONE[env], 'M')}",
        "steps_to_milestone": [each.steps_to(MILESTONE[env]) for each in runs],
        "intermediate_share": [each.intermediate_share for each in runs],
        "cpu_seconds": [each.cpu_seconds for each in runs],
        "steps": [each.steps for each in runs],
        "coverage": [each.scores for each in runs],
    }


def _figure(records: Records) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[4, 3])[:, 0]
    titles = {MAZE: "U-maze", MASS: "6-dimensional mass (a run ends at 80%)"}
    for axes, (env, arms) in zip(above.subplots(1, 2, sharey=True), records.items(), strict=True):
        plot_seeds(axes, {arm: [(run.steps, run.scores) for run in runs] for arm, runs in arms.items()}, 1e6)
        axes.set(title=titles[env], xlabel="million steps", ylabel="coverage, a line a seed", ylim=(0, 1))
    above.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    *panels, last = below.subplots(1, 5)
    first, world = records[MAZE][GAN][0], point_worlds.maze("u")
    draw_proposals(panels, world, first.snapshots, slice(0, 2))
    draw_coverage(last, world, first.success)
    below.legend(handles=label_handles(), loc="outside lower center", ncols=3, frameon=False)
    below.suptitle("Goal GAN's goals in the first seed's run, and what it learnt", fontsize=11)
    return figure

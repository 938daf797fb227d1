"""Goal GAN: generated goals against uniform ones, in the U-maze and on the 6-dimensional point mass."""

import contextlib
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from currl.envs import point_worlds
from currl.experiments.parallel import parallel_map
from currl.experiments.problems import load
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.statistics import mean_interval
from currl.experiments.training import started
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
class Record:
    """One run."""

    steps: list[int] = field(default_factory=list)
    coverage: list[float] = field(default_factory=list)
    cpu_seconds: float = 0.0  # of training alone
    success: np.ndarray = field(default_factory=lambda: np.zeros(0))  # on each feasible goal, at the end
    intermediate_share: float | None = None
    snapshots: list[dict[str, Any]] = field(default_factory=list)

    def steps_to(self, level: float) -> int | None:
        return next((at for at, score in zip(self.steps, self.coverage, strict=True) if score >= level), None)


Records = dict[str, dict[str, list[Record]]]  # by environment and arm; one a seed


class _Reached(Exception):
    pass


def run(env: str, arm: str, seed: int, quick: bool) -> Record:
    steps = HER_STEPS if arm == HER else STEPS[env]
    evaluations = 1 if quick else 4 if arm == HER else EVALUATIONS
    config, problem = load(env, seed=seed, **ARMS[arm])
    if quick:
        steps = 208 if arm == HER else 9_600
        one_rollout = {"n_envs": 48, "n_steps": 200, "batch_size": 1200}
        small = {"n_envs": 1, "learning_starts": 204} if arm == HER else one_rollout
        config = config.updated(learner_options=small, teacher_options={GAN: {"round_tasks": 8}})
    record = Record()
    training: Any
    with started(problem, config) as (_, training):

        def evaluate() -> None:
            began = time.process_time()
            record.success = coverage(training, episodes=4 if env == MAZE and not quick else 1)
            record.steps.append(training.steps)
            record.coverage.append(float(record.success.mean()))
            record.cpu_seconds -= time.process_time() - began

        def pause() -> None:
            if training.steps >= (len(record.steps) + 1) * steps / evaluations:
                evaluate()
                if env == MASS and record.coverage[-1] >= MILESTONE[MASS]:
                    raise _Reached

        start = time.process_time()
        with contextlib.suppress(_Reached):
            training.run(steps, pause)
            evaluate()
        record.cpu_seconds += time.process_time() - start
        if arm == GAN:
            counts = training.teacher.label_counts
            record.intermediate_share = counts[INTERMEDIATE] / counts.sum()
            record.snapshots = training.teacher.snapshots
    return record


def reproduce(setup: Setup) -> Outcome:
    seeds = range(setup.seed, setup.seed + (1 if setup.quick else SEEDS))
    arms = [GAN, UNIFORM, HER] if setup.quick else list(ARMS)
    # Arms take turns, so that a busy spell on the machine slows them alike.
    jobs = [(env, arm, seed, setup.quick) for seed in seeds for env in STEPS for arm in arms]
    records: Records = {env: {arm: [] for arm in arms} for env in STEPS}
    results = [run(*job) for job in jobs] if setup.quick else parallel_map(run, jobs)  # workers start slowly
    for (env, arm, *_), record in zip(jobs, results, strict=True):
        records[env][arm].append(record)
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
    final = {arm: np.array([each.coverage[-1] for each in runs]) for arm, runs in maze.items()}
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
            "; ".join(f"{arm} {_percent(scores)}" for arm, scores in final.items()),
            bool(final[GAN].mean() >= MILESTONE[MAZE]),
        ),
        Claim(
            "In the U-maze, Goal GAN covers more than uniform goals in equal steps",
            "learns faster than uniform sampling",
            f"ahead by {_percent(lead)}",
            bool(mean_interval(lead)[1] > 0),
        ),
        Claim(
            "On the 6-dimensional mass, Goal GAN covers 80% in at most half the steps of uniform goals",
            "the gain grows as fewer goals are feasible",
            f"{GAN}: {_arrivals(ours, mass[GAN])}; {UNIFORM}: {_arrivals(theirs, mass[UNIFORM])}",
            bool(np.mean(ratios) <= 0.5),
        ),
        Claim(
            "Between 10% and 30% of its goals are of intermediate difficulty",
            "about 20%",
            "; ".join(f"{env} {_percent(each)}" for env, each in shares.items()),
            all(0.1 <= np.mean(each) <= 0.3 for each in shares.values()),
        ),
        Claim(
            "Training with Goal GAN keeps at least half the steps/s of uniform goals",
            "not reported",
            "; ".join(f"{env} {_percent(each)}" for env, each in speeds.items()),
            all(each.mean() >= 0.5 for each in speeds.values()),
        ),
    ]


def _speeds(runs: list[Record]) -> np.ndarray:
    return np.array([each.steps[-1] / each.cpu_seconds for each in runs])


def _percent(values: Any) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(*mean_interval(values))


def _arrivals(steps: list[int | None], runs: list[Record]) -> str:
    if None not in steps:
        return "{:.1f}M steps ({:.1f} to {:.1f})".format(*mean_interval(np.array(steps) / 1e6))
    longest = max(each.steps[-1] for each in runs)
    return f"{len(steps) - steps.count(None)} of {len(steps)} runs within {longest:,} steps"


def _summary(env: str, runs: list[Record]) -> dict[str, Any]:
    arrivals = [each.steps_to(MILESTONE[env]) for each in runs]
    return {
        "final_coverage": _percent([each.coverage[-1] for each in runs]),
        "milestone": f"{MILESTONE[env]:.0%} coverage: {_arrivals(arrivals, runs)}",
        "steps_to_milestone": arrivals,
        "intermediate_share": [each.intermediate_share for each in runs],
        "cpu_seconds": [each.cpu_seconds for each in runs],
        "steps": [each.steps for each in runs],
        "coverage": [each.coverage for each in runs],
    }


def _figure(records: Records) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[4, 3])[:, 0]
    titles = {MAZE: "U-maze", MASS: "6-dimensional mass (a run ends at 80%)"}
    for axes, (env, arms) in zip(above.subplots(1, 2, sharey=True), records.items(), strict=True):
        for number, (arm, runs) in enumerate(arms.items()):
            for each in runs:
                curve = np.array(each.steps) / 1e6, each.coverage
                label = arm if each is runs[0] else None
                axes.plot(*curve, "." if arm == HER else "-", color=f"C{number}", linewidth=1, label=label)
        axes.set(title=titles[env], xlabel="million steps", ylabel="coverage, a line a seed", ylim=(0, 1))
    above.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    *panels, last = below.subplots(1, 5)
    first, world = records[MAZE][GAN][0], point_worlds.maze("u")
    draw_proposals(panels, world, first.snapshots, slice(0, 2))
    draw_coverage(last, world, first.success)
    below.legend(handles=label_handles(), loc="outside lower center", ncols=3, frameon=False)
    below.suptitle("Goal GAN's goals in the first seed's run, and what it learnt", fontsize=11)
    return figure

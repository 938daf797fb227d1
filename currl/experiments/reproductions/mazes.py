"""Level design on the 13×13 maze: five level teachers beside random levels, on JaxUED's held-out mazes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from currl.experiments import folder as names
from currl.experiments.arms import BASELINE
from currl.experiments.comparing import compare
from currl.experiments.comparison import Comparison, RunRecord
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.statistics import mean_interval
from currl.experiments.training import evaluate
from currl.experiments.verdict import BETTER, judge
from currl.methods.maze import problem
from currl.supervised.datasets import data_file

HELD_OUT = "held-out-mazes.json"
SEEDS, EPISODES_PER_MAZE = 5, 200
DEFAULT = "default"  # the arm that is `currl train maze`
COMPARED_STEPS = 20_000_000
TARGET, MOST_MINUTES = 0.72, 15
#: Mean solve rates with 60 walls, after 246M training steps (Coward et al., 2024).
JAXUED = {BASELINE: 0.69, "plr": 0.72, "accel": 0.72}
TEACHERS = ("plr", "robust-plr", "accel", "sfl", "paired")
QUICK_MAZES = {"corridor": [">...G"], "detour": [">#G", ".#.", "..."]}
QUICK_SETTINGS: dict[str, Any] = {
    "steps": 2048,
    "eval_episodes": 200,
    "learner_options": {"n_envs": 32, "policy_kwargs": {"lstm_hidden_size": 16}},
}


def reproduce(setup: Setup) -> Outcome:
    mazes = QUICK_MAZES if setup.quick else names.read_json(data_file(setup.data, HELD_OUT))
    problem.named_tasks(mazes)  # so that a bad layout is refused before any training

    def compared(name: str, teachers: Sequence[str], steps: int) -> Comparison:
        settings = QUICK_SETTINGS if setup.quick else {"steps": steps}
        seeds = len(setup.seeds(SEEDS))
        compare("maze", teachers, seeds, out=setup.out / name, seed=setup.seed, **settings)
        return Comparison.read(setup.out / name)

    default = compared("default", [problem.teacher], problem.steps)
    comparison = compared("teachers", TEACHERS, COMPARED_STEPS)
    return outcome(default, comparison, mazes, 10 if setup.quick else EPISODES_PER_MAZE)


def outcome(default: Comparison, comparison: Comparison, mazes: dict[str, Any], episodes: int) -> Outcome:
    """Score each run's final checkpoint on `mazes`."""
    runs = {DEFAULT: default.runs[problem.teacher]} | {
        name: comparison.runs[name] for name in (BASELINE, *TEACHERS)
    }
    arms = {name: _measure(each, mazes, episodes) for name, each in runs.items()}
    bands = {DEFAULT: default.bands[problem.teacher]} | comparison.bands
    scale = (
        f"{len(comparison.seeds)} seeds: {default.arms[0].config.steps:,} steps with the defaults, and "
        f"{comparison.arms[0].config.steps:,} with each teacher, those of scoring rollouts, of the "
        f"antagonist and of the builder included. {episodes} episodes on each of {len(mazes)} mazes, from "
        "the final checkpoint, with sampled actions. JaxUED has 10 seeds of 246M training steps, a larger "
        "network and seven actions, of which four do nothing. Intervals are Student's, at 95%. Leads are "
        "paired by seed, and judged at 5% risk over all five."
    )
    details = {"default_teacher": problem.teacher, "mazes": list(mazes), "arms": arms}
    return Outcome(claims(arms), _figure(bands, arms, list(mazes)), scale, details)


def _measure(runs: list[RunRecord], mazes: dict[str, Any], episodes: int) -> dict[str, np.ndarray]:
    """One entry a seed."""
    scored = [evaluate(run.folder, tasks=mazes, episodes=episodes) for run in runs]
    results: list[Any] = [run.result for run in runs]
    return {
        "held_out": np.array([each["score"] for each in scored]),
        "by_maze": np.array([[maze["score"] for maze in each["tasks"]] for each in scored]),
        "validation": np.array([each["score"] for each in results]),
        "steps": np.array([each["steps"] for each in results]),
        "minutes": np.array([each["seconds"] / 60 for each in results]),
    }


def claims(arms: dict[str, dict[str, np.ndarray]]) -> list[Claim]:
    rates = {name: arm["held_out"] for name, arm in arms.items()}
    minutes = float(arms[DEFAULT]["minutes"].max())
    leads = {name: rates[name] - rates[BASELINE] for name in TEACHERS}
    return [
        *(
            Claim(
                f"{subject} solves at least {TARGET} of the held-out mazes",
                f"{max(JAXUED.values())}, the best of JaxUED's teachers",
                f"{_interval(rates[name])}; the worst seed {rates[name].min():.2f}",
                bool(rates[name].mean() >= TARGET),
            )
            for name, subject in (
                (DEFAULT, f"A default run, with {problem.teacher},"),
                (problem.teacher, "Its teacher, in the shorter runs of the comparison,"),
            )
        ),
        Claim(
            f"Each default run takes at most {MOST_MINUTES} minutes",
            "1 to 1.7 hours on a GPU",
            f"at most {minutes:.1f} minutes, on one thread",
            minutes <= MOST_MINUTES,
        ),
        *(
            Claim(
                f"{name} solves more held-out mazes than random levels do, at equal steps",
                f"{JAXUED[name]} against {JAXUED[BASELINE]} in JaxUED"
                if name in JAXUED
                else "yes, in its paper",
                f"{rates[name].mean():.2f} against {rates[BASELINE].mean():.2f}, a lead of "
                f"{_interval(leads[name])}: {verdict}",
                verdict == BETTER,
            )
            for name, (verdict, _) in judge(leads).items()
        ),
    ]


def _interval(values: np.ndarray) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*mean_interval(values))


def _figure(bands: dict[str, Any], arms: dict[str, dict[str, np.ndarray]], mazes: list[str]) -> Figure:
    figure = Figure(figsize=(16, 4.8), layout="constrained")
    curves, seeds, table = figure.subplots(1, 3, width_ratios=(1, 0.9, 1.2))
    renamed = {BASELINE: "random levels", DEFAULT: "default, longer"}
    labels = [renamed.get(name, name) for name in arms]
    for number, (name, arm) in enumerate(arms.items()):
        colour, band = f"C{number}", bands[name]
        curves.plot(band[0] / 1e6, band[1], color=colour, label=labels[number])
        seeds.bar(number, arm["held_out"].mean(), color=colour, alpha=0.5)
        seeds.plot(number + np.linspace(-0.2, 0.2, len(arm["held_out"])), arm["held_out"], "o", color=colour)
    curves.set(title="Validation mazes, mean of the seeds", xlabel="million steps", ylabel="solved")
    curves.set_ylim(0, 1.03)
    curves.legend(frameon=False, loc="lower right", ncols=2)
    seeds.axhline(TARGET, color="grey", linestyle="--", linewidth=1)
    seeds.set(title=f"Held-out mazes, a dot a seed (dashed: {TARGET})", ylim=(0, 1.03))
    seeds.set_xticks(range(len(arms)), labels, rotation=30, ha="right")

    means = np.array([arm["by_maze"].mean(axis=0) for arm in arms.values()])
    table.imshow(means, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), mean in np.ndenumerate(means):
        table.text(column, row, f"{mean:.2f}", ha="center", va="center", color="w" if mean > 0.6 else "k")
    table.set_title("Each held-out maze, mean of the seeds")
    table.set_xticks(range(len(mazes)), mazes, rotation=30, ha="right", parse_math=False)
    table.set_yticks(range(len(arms)), labels)
    return figure

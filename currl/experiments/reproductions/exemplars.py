"""Sun and Dai: a small network learns continuous XOR from a few selected exemplars."""

import time
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import by_seed, column
from currl.experiments.reproductions._tiny_network import TinyNetwork
from currl.experiments.statistics import mean_interval
from currl.supervised.exemplars import select_exemplars

SEEDS = 100
PAPER_EXEMPLARS = 36
ALL_POINTS = "all points"
SELECTORS: dict[str, tuple[str, dict[str, Any]]] = {
    "greedy (default)": ("greedy", {}),
    "genetic, diverse": ("genetic", {"fitness": "diverse"}),
    "genetic (paper)": ("genetic", {}),
    "top-error": ("top-error", {}),
    "random": ("random", {}),
}
DEFAULT, _, PAPERS, _, RANDOM = SELECTORS
Runs = dict[str, dict[str, list[dict[str, Any]]]]  # problem, then arm, then seed


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray  # a finer grid over the same range
    test_y: np.ndarray
    hidden: int
    per_round: int
    pool_tolerance: float
    training_tolerance: float
    decay: float


def _xor(side: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, side)] * 2), axis=-1).reshape(-1, 2)
    return x, ((x[:, 0] > 0.5) ^ (x[:, 1] > 0.5)).astype(float)


def _sigmoid(points: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.linspace(0, 1, points)
    return x[:, None], expit(40 * (x - 0.5))


# Weight decay centres the class boundary in the gap between grid points, where no example decides it.
PROBLEMS = {
    "xor": Problem(*_xor(20), *_xor(100), 4, 4, 1e-2, 1e-2, 1.5e-3),
    "sigmoid": Problem(*_sigmoid(200), *_sigmoid(1000), 1, 2, 1e-5, 1e-7, 0),
}


def run(problem_name: str, arm: str, seed: int) -> dict[str, Any]:
    """One network, from the same first weights in every arm."""
    problem = PROBLEMS[problem_name]
    x, test_x = ((each - problem.x.mean(0)) / problem.x.std(0) for each in (problem.x, problem.test_x))
    network = TinyNetwork(problem.hidden, problem.training_tolerance, problem.decay, seed)
    started = time.process_time()
    if arm == ALL_POINTS:
        network.fit(x, problem.y)
        picks = np.arange(len(x))
    else:
        selector, options = SELECTORS[arm]
        selection = select_exemplars(
            network,
            x,
            problem.y,
            selector=selector,
            selector_options=options,
            tolerance=problem.pool_tolerance,
            per_round=problem.per_round,
            growth=0,
            seed=seed,
        )
        network, picks = selection.model, selection.indices
    seconds, outputs = time.process_time() - started, network.predict(test_x)
    return {
        "picks": picks,
        "exemplars": len(picks),
        "reached": float(np.mean(np.square(network.predict(x) - problem.y)) < problem.pool_tolerance),
        "accuracy": 100 * float(np.mean((outputs > 0.5) == (problem.test_y > 0.5))),
        "gradients": network.gradients_,
        "cpu_seconds": seconds,
    }


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS, 3)
    arms = [*SELECTORS, ALL_POINTS]
    runs = by_seed(run, product(PROBLEMS, arms), seeds)
    details = {name: {arm: _summary(runs[name][arm]) for arm in arms} for name in PROBLEMS}
    scale = (
        f"{len(seeds)} seeds an arm, at the paper's sizes: a 2-4-1 network on 400 XOR points, 4 a round, "
        "and a 1-1-1 network on 200 points of a sigmoid, 2 a round. The paper has no baseline. "
        "Training is by Levenberg–Marquardt, not by its annealed conjugate gradient."
    )
    return Outcome(_claims(runs, details), _figure(runs), scale, details)


def _summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "exemplars": column(runs, "exemplars").tolist(),
        "exemplar_quartiles": np.percentile(column(runs, "exemplars"), [25, 50, 75]).tolist(),
        "share_within_tolerance": float(column(runs, "reached").mean()),
        "mean_accuracy": float(column(runs, "accuracy").mean()),
        "median_gradients": float(np.median(column(runs, "gradients"))),
        "median_cpu_seconds": float(np.median(column(runs, "cpu_seconds"))),
    }


def _claims(runs: Runs, details: dict[str, Any]) -> list[Claim]:
    xor, sigmoid = (
        {arm: each["exemplar_quartiles"][1] for arm, each in details[name].items()} for name in PROBLEMS
    )
    default, papers, full = (details["xor"][arm] for arm in (DEFAULT, PAPERS, ALL_POINTS))
    loss, low, high = mean_interval(
        column(runs["xor"][ALL_POINTS], "accuracy") - column(runs["xor"][DEFAULT], "accuracy")
    )
    off_centre = np.abs(PROBLEMS["xor"].x - 0.5).min(axis=1)
    beside_boundary = np.isclose(off_centre, off_centre.min())
    picked_there = float(beside_boundary[_all_picks(runs["xor"][PAPERS])].mean())
    return [
        Claim(
            f"The default selector learns XOR from a median of at most {PAPER_EXEMPLARS} of 400 points",
            f"{PAPER_EXEMPLARS}, with its genetic algorithm",
            xor[DEFAULT],
            xor[DEFAULT] <= PAPER_EXEMPLARS,
        ),
        Claim(
            "The paper's genetic algorithm does so too",
            str(PAPER_EXEMPLARS),
            xor[PAPERS],
            xor[PAPERS] <= PAPER_EXEMPLARS,
        ),
        Claim(
            "The paper's genetic algorithm needs fewer points than random picks",
            "no baseline",
            f"{xor[PAPERS]:g} against {xor[RANDOM]:g}",
            xor[PAPERS] < xor[RANDOM],
        ),
        Claim(
            "The default selector's accuracy is within a point of training on all points",
            "no comparable figure",
            f"{default['mean_accuracy']:.1f}% against {full['mean_accuracy']:.1f}%: "
            f"{loss:.2f} points lost (95% interval {low:.2f} to {high:.2f})",
            bool(loss <= 1),
        ),
        Claim(
            "The genetic algorithm's picks gather beside the class boundary",
            "no comparable figure",
            f"{picked_there:.0%} of picks, against {beside_boundary.mean():.0%} of the pool",
            bool(picked_there > 2 * beside_boundary.mean()),
        ),
        *(
            Claim(
                f"The {name} fits the steep sigmoid from fewer points than random picks",
                "a subset of 200 points; no count",
                f"{sigmoid[arm]:g} against {sigmoid[RANDOM]:g}",
                sigmoid[arm] < sigmoid[RANDOM],
            )
            for name, arm in (("genetic algorithm", PAPERS), ("default selector", DEFAULT))
        ),
        Claim(
            "Selection by the genetic algorithm makes training cheaper",
            "a speed-up",
            "; ".join(
                f"{name}: {each['median_gradients']:,.0f} gradients, {each['median_cpu_seconds']:.3f} s"
                for name, each in (("genetic", papers), ("default", default), (ALL_POINTS, full))
            ),
            all(papers[cost] < full[cost] for cost in ("median_gradients", "median_cpu_seconds")),
        ),
    ]


def _all_picks(runs: list[dict[str, Any]]) -> np.ndarray:
    return np.concatenate([each["picks"] for each in runs])


def _figure(runs: Runs) -> Figure:
    figure = Figure(figsize=(14, 7), layout="constrained")
    xor_axes, sigmoid_axes = figure.subplots(2, 4)
    xor, sigmoid = PROBLEMS["xor"], PROBLEMS["sigmoid"]
    for arm, above, below in zip((DEFAULT, PAPERS, RANDOM), xor_axes, sigmoid_axes, strict=False):
        seeds = len(runs["xor"][arm])
        shares = np.bincount(_all_picks(runs["xor"][arm]), minlength=len(xor.y)).reshape(20, 20) / seeds
        image = above.pcolormesh(*xor.x.T.reshape(2, 20, 20), shares, cmap="Blues", vmin=0, vmax=1)
        picks = runs["xor"][arm][0]["picks"]
        above.scatter(*xor.x[picks].T, c=np.where(xor.y[picks], "darkorange", "white"), edgecolors="k", s=25)
        above.set(title=f"XOR, {arm}\ndots: the first seed's {len(picks)} picks", xlabel="x₁", ylabel="x₂")
        shares = np.bincount(_all_picks(runs["sigmoid"][arm]), minlength=len(sigmoid.y)) / seeds
        below.bar(sigmoid.x[:, 0], shares, width=0.005, label="share of seeds")
        below.plot(sigmoid.x, sigmoid.y, color="grey", label="target")
        picks = runs["sigmoid"][arm][0]["picks"]
        below.plot(sigmoid.x[picks], sigmoid.y[picks], "o", color="darkorange", label="first seed's picks")
        below.set(title=f"Sigmoid, {arm}", xlabel="x")
    figure.colorbar(image, ax=xor_axes[2], label="share of seeds that pick the point")
    sigmoid_axes[2].legend(fontsize="x-small", loc="upper left")
    for name, title, axes in (("xor", "XOR", xor_axes[3]), ("sigmoid", "Sigmoid", sigmoid_axes[3])):
        axes.boxplot([column(runs[name][arm], "exemplars") for arm in SELECTORS])
        axes.set_xticks(range(1, len(SELECTORS) + 1), SELECTORS, rotation=25, ha="right")
        axes.set(title=f"{title}: exemplars needed", ylim=(0, None))
    xor_axes[3].axhline(PAPER_EXEMPLARS, linestyle=":", color="grey", label="paper")
    xor_axes[3].legend()
    return figure

"""Asymmetric self-play against target-only training and a random Alice, on three environments."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from currl.experiments.evaluation import Evaluator
from currl.experiments.problems import load_problem
from currl.experiments.reproductions import Claim, Outcome, Setup, example
from currl.experiments.reproductions._running import by_seed, column
from currl.experiments.reproductions._showing import interval, plot_seeds
from currl.experiments.training import training_on
from currl.methods.self_play.history import draw_touched
from currl.problem import BaseProblem

SEEDS = 5
THRESHOLD = 0.9
MAZE, HALLWAY, CAR = "key-door-light", "hallway", "MountainCar"
TARGET_ONLY, SELF_PLAY = "target-only", "self-play"
SOURCES = {MAZE: MAZE, HALLWAY: HALLWAY, CAR: example("mountain_car")}
# The most steps, and the steps between evaluations.
BUDGETS = {MAZE: (10_000_000, 100_000), HALLWAY: (2_000_000, 25_000), CAR: (1_000_000, 25_000)}
SPEED_STEPS = {MAZE: 1_500_000, HALLWAY: 800_000, CAR: 80_000}
SPEED_REPEATS = 3

MAZE_TARGET = {"size": 10, "door": True, "dark": True}
MAZE_LEARNER = {"n_epochs": 4, "batch_size": 512, "gae_lambda": 0.95, "ent_coef": 0.04}
MAZE_REWARDS = {
    "": {"reward_scale": 0.02, "win_reward": 0},  # the paper's formulas
    " with a win reward": {"reward_scale": 0.01, "win_reward": 1},
}
# Bob must learn to light and to open. He repeats Alice's doing so, or reverses her doing the opposite.
MAZE_GAMES = {"repeat": MAZE_TARGET, "reverse": {"size": 10, "door": False, "dark": False}}
MAZE_VARIANTS = {
    mode + suffix: {"mode": mode, "games": games, "target_share": 0.2, **rewards}
    for suffix, rewards in MAZE_REWARDS.items()
    for mode, games in MAZE_GAMES.items()
}
# For each environment and arm, the teacher's options. Without any, it is target-only training.
ARMS: dict[tuple[str, str], dict[str, Any] | None] = {
    (MAZE, TARGET_ONLY): None,
    **{
        (MAZE, variant + suffix): {**options, "alice": alice}
        for variant, options in MAZE_VARIANTS.items()
        for suffix, alice in (("", "learned"), (", random Alice", "random"))
    },
    (HALLWAY, TARGET_ONLY): None,
    (HALLWAY, SELF_PLAY): {},
    (CAR, TARGET_ONLY): None,
    (CAR, SELF_PLAY): {},
}
Runs = dict[str, dict[str, list[dict[str, Any]]]]  # by environment and arm; one dict a seed


def _problem(env: str, quick: bool) -> BaseProblem:
    steps, every = BUDGETS[env]
    problem = replace(load_problem(SOURCES[env]), steps=steps, eval_every_steps=every, threshold=THRESHOLD)
    if not quick:
        return problem
    small = problem.learner_options | {"n_envs": 16, "n_steps": 32, "batch_size": 512}
    return replace(problem, steps=300, eval_episodes=8, learner_options=small)


def run(env: str, arm: str, seed: int, quick: bool) -> dict[str, Any]:
    """Train until the target is solved. An unsolved run gives what it had spent when its budget ended."""
    problem, options = _problem(env, quick), ARMS[env, arm]
    if env == MAZE:
        problem = replace(problem, target=MAZE_TARGET, learner_options=problem.learner_options | MAZE_LEARNER)
    teacher = "target" if options is None else "self-play"
    curve = []
    with training_on(
        problem, seed=seed, teacher=teacher, teacher_options={teacher: options or {}}
    ) as training:
        evaluator = Evaluator(training.problem, training)

        def measure() -> bool:
            evaluator.screen(0)
            episodes = training.teacher.told if options is None else training.teacher.target_episodes
            curve.append((training.steps, episodes, evaluator.curve[-1, 2]))
            return evaluator.solved_at is not None

        if not training.run_until(
            lambda: training.steps >= evaluator.next_steps and measure(), problem.steps
        ):
            measure()
    result = {"solved": evaluator.solved_at is not None, "steps": curve[-1][0], "episodes": curve[-1][1]}
    alice = None if options is None else training.env.feed.history.means()
    return {**result, "curve": np.array(curve), "alice": alice}


def speed_ratios(env: str, seed: int, quick: bool) -> list[float]:
    """Self-play's steps per CPU second over uniform's, with the problem's own settings, taken in turns."""

    def speed(teacher: str, steps: int, seed: int) -> float:
        with training_on(_problem(env, quick), seed=seed, teacher=teacher) as training:
            start = time.process_time()
            training.run(steps)
            return training.steps / (time.process_time() - start)

    if quick:
        return [speed("self-play", 100, seed) / speed("uniform", 100, seed)]
    for teacher in ("self-play", "uniform"):  # loads the kernels
        speed(teacher, SPEED_STEPS[env] // 20, seed)
    steps, seeds = SPEED_STEPS[env], range(seed, seed + SPEED_REPEATS)
    return [speed("self-play", steps, each) / speed("uniform", steps, each) for each in seeds]


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    runs = by_seed(run, ARMS, seeds, setup.quick)
    speeds = {env: speed_ratios(env, setup.seed, setup.quick) for env in SOURCES}
    speed_claim = Claim(
        "Self-play keeps at least half the steps/s of uniform sampling",
        "not measured",
        "; ".join(f"{env} {_interval(each, '.2f')}" for env, each in speeds.items()),
        all(np.mean(each) >= 0.5 for each in speeds.values()),
    )
    details = {
        f"{env}, {arm}": {name: column(runs[env][arm], name) for name in ("solved", "episodes", "steps")}
        for env, arm in ARMS
    }
    budgets = ", ".join(f"{env} {steps:,}" for env, (steps, _) in BUDGETS.items())
    scale = (
        f"{len(seeds)} seeds an arm, each until {THRESHOLD:.0%} success on the target or the end of its "
        f"budget ({'cut short' if setup.quick else budgets}). Alice's steps count. An unsolved run enters "
        "the means at its budget. Intervals are Student's, at 95%. The players learn by PPO, not REINFORCE."
    )
    claims = [*_maze_claims(runs), *_solving_claims(runs), speed_claim]
    return Outcome(claims, _figure(runs), scale, {**details, "speed ratios": speeds})


def _interval(values: Any, form: str = ",.0f", unit: str = "") -> str:
    return interval(values, form, unit, least=0)


def _summary(runs: list[dict[str, Any]]) -> str:
    solved, steps = column(runs, "solved").sum(), _interval(column(runs, "steps") / 1e6, ".2f", "M")
    return (
        f"{solved}/{len(runs)} solved, {_interval(column(runs, 'episodes'))} target episodes, {steps} steps"
    )


def _maze_claims(runs: Runs) -> list[Claim]:
    claims = []
    for variant in MAZE_VARIANTS:
        own = runs[MAZE][variant]
        solved, episodes = bool(column(own, "solved").all()), column(own, "episodes").mean()
        for claim, rival, share in (
            ("needs at most half the target episodes of target-only training", TARGET_ONLY, 0.5),
            ("needs fewer target episodes than with a random Alice", f"{variant}, random Alice", 1),
        ):
            holds = solved and bool(episodes <= share * column(runs[MAZE][rival], "episodes").mean())
            measured = f"{_summary(own)}; {rival}: {_summary(runs[MAZE][rival])}"
            claims.append(Claim(f"Key-door-light at size 10: {variant} {claim}", "fewer", measured, holds))
        if variant in MAZE_GAMES:
            claims.append(_touching_claim(variant, own, runs[MAZE][f"{variant}, random Alice"]))
    return claims


def _touching_claim(mode: str, own: list[dict[str, Any]], control: list[dict[str, Any]]) -> Claim:
    """Most of her first games must touch nothing, and a quarter of the last tenth two objects or more."""

    def late_several(each: dict[str, Any]) -> float:
        shares = each["alice"]["touched"]
        return 100 * shares[-max(len(shares) // 10, 1) :, 2:].sum(axis=1).mean()

    early_none = [100 * each["alice"]["touched"][0, 0] for each in own]
    late, random = [late_several(each) for each in own], [late_several(each) for each in control]
    return Claim(
        f"In {mode} mode Alice moves from touching no object to touching several",
        "none, then one, two and three; a random Alice touches at most one",
        f"at first {_interval(early_none, unit='%')} of games touch none; at the end "
        f"{_interval(late, unit='%')} touch two or three, against {_interval(random, '.1f', '%')} "
        "with a random Alice",
        bool(np.mean(early_none) > 50 and np.mean(late) >= 25),
    )


def _solving_claims(runs: Runs) -> list[Claim]:
    claims = []
    for env, paper in ((HALLWAY, "REINFORCE alone does worse"), (CAR, "REINFORCE alone fails")):
        own, alone = runs[env][SELF_PLAY], runs[env][TARGET_ONLY]
        needed = column(own, "steps").max()
        in_time = int((column(alone, "solved") & (column(alone, "steps") <= needed)).sum())
        claims += [
            Claim(f"Self-play solves {env}", "it does", _summary(own), bool(column(own, "solved").all())),
            Claim(
                f"The same learner alone does not solve {env} in as many steps",
                paper,
                f"{in_time}/{len(alone)} solved within self-play's slowest {needed / 1e6:.2f}M steps; "
                f"within the budget: {_summary(alone)}",
                in_time == 0,
            ),
        ]
    return claims


def _figure(runs: Runs) -> Figure:
    figure = Figure(figsize=(14, 7.5))
    figure.subplots_adjust(0.05, 0.08, 0.98, 0.95, wspace=0.22, hspace=0.32)
    (by_episodes, by_steps, hallway), (*touched, car) = figure.subplots(2, 3)
    _draw_curves(by_episodes, runs, MAZE, 1, "thousand target episodes", 1e3)
    for panel, env in ((by_steps, MAZE), (hallway, HALLWAY), (car, CAR)):
        _draw_curves(panel, runs, env, 0, "million steps, Alice's included", 1e6)
    for panel, mode in zip(touched, MAZE_GAMES, strict=True):
        alice = runs[MAZE][mode][0]["alice"]
        draw_touched(panel, alice["games"], alice["touched"])
        panel.set_title(f"Objects Alice touches: {mode}, first seed")
    return figure


def _draw_curves(panel: Axes, runs: Runs, env: str, x: int, label: str, unit: float) -> None:
    lines = {arm: [each["curve"].T[[x, 2]] for each in seeds] for arm, seeds in runs[env].items()}
    plot_seeds(panel, lines, unit)
    panel.axhline(THRESHOLD, color="grey", ls=":", lw=1)
    panel.set(
        title=f"{env}, one line a seed", xlabel=label, ylabel="success on the target", ylim=(-0.02, 1.02)
    )
    panel.locator_params("x", nbins=5)
    panel.legend(fontsize=6, loc="lower right")

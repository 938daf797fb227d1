"""The transfer analysis of Rusu et al. (2016): two columns beside four baselines, on pairs of tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from currl.agents.distillation import play
from currl.agents.sensitivity import draw_sensitivity, fisher_sensitivity, heat_map
from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.experiments.parallel import limited_threads
from currl.experiments.problems import Env, load_problem
from currl.methods.learners import make_learner
from currl.methods.problem import Problem
from currl.methods.progressive import column_settings
from currl.tasks import Region, RegionSpec
from currl.teachers import make_teacher
from currl.wrappers.model_policy import own_randomness
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.vec_env import vec_env_from

SCRATCH, HEAD_ONLY, FINE_TUNE, RANDOM_COLUMN, PROGRESSIVE = ARMS = (
    "scratch",
    "head only",
    "fine-tune",
    "random column",
    "progressive",
)
_SOURCELESS = (SCRATCH, RANDOM_COLUMN)
_CURVE_POINTS = 20
_SENSITIVITY_SAMPLES = 2048


@dataclass(frozen=True)
class Transfer:
    sources: list[str]
    targets: list[str]
    steps: int
    worst_score: float
    curves: dict[str, np.ndarray]  # by arm: (sources, targets, points) mean training scores
    sensitivity: np.ndarray  # (sources, targets, layers, 2) of the progressive arm: the source's share first

    def scores(self, arm: str) -> np.ndarray:
        """(sources, targets): the area under the arm's curve over scratch's, or NaN for a task's own."""
        own, scratch = (self.curves[each].mean(axis=-1) - self.worst_score for each in (arm, SCRATCH))
        if np.nanmin(own) < 0 or np.nanmin(scratch) <= 0:
            raise CurrlError(
                f"Areas are measured from worst_score={self.worst_score:g}, and a curve is not above it. "
                "Give the lowest score that an episode can have, or more steps."
            )
        return own / scratch

    def draw_scores(self, panel: Axes, arm: str) -> None:
        scores = self.scores(arm)
        rows = ["any"] if arm in _SOURCELESS else self.sources
        title = f"{arm}: mean {np.nanmean(scores):.0%} of scratch"
        values = np.fmax.reduce(scores, keepdims=True) if arm in _SOURCELESS else scores  # its rows are alike
        heat_map(panel, values, rows, self.targets, title, cmap="RdBu", norm=TwoSlopeNorm(100, 0, 200))

    def draw_reliance(self, panel: Axes, source: int = 0) -> None:
        """The share of each layer's Fisher sensitivity that lies in the source's column, by target."""
        title = f"Fisher sensitivity in the {self.sources[source]} column, %"
        draw_sensitivity(panel, self.sensitivity[source, :, :, 0].T, self.targets, title)

    def figure(self) -> Figure:
        """A transfer matrix for each arm, sources down and targets across, then the sensitivities."""
        count = len(ARMS) - 1 + len(self.sources)
        figure = Figure(figsize=(16, 3 * -(-count // 4)), layout="constrained")
        panels = [figure.add_subplot(-(-count // 4), 4, number + 1) for number in range(count)]
        for panel, arm in zip(panels, ARMS[1:], strict=False):
            self.draw_scores(panel, arm)
        for source, panel in enumerate(panels[len(ARMS) - 1 :]):
            self.draw_reliance(panel, source)
        return figure


def measure_transfer(
    env: Env,
    tasks: Mapping[str, RegionSpec],
    steps: int,
    *,
    sources: Sequence[str] | None = None,
    source_steps: int | None = None,
    seed: int = 0,
    worst_score: float = 0.0,
    network: Mapping[str, Any] | None = None,
    arm_options: Mapping[str, Mapping[str, Any]] | None = None,
) -> Transfer:
    """Train on each source, then every arm for `steps` on each other task.

    `network` has arguments of `ProgressivePolicy`, and `arm_options` learner options by arm. A source is its
    task's scratch run, continued to `source_steps`.
    """
    problem, names = load_problem(env), list(tasks)
    sources = names if sources is None else list(sources)
    if not isinstance(problem, Problem) or len(names) < 2 or not sources:
        raise CurrlError("Transfer is measured on an environment, with at least two tasks and one source.")
    for kind, given, known in (("source", sources, names), ("arm", arm_options or {}, ARMS)):
        for name in set(given) - set(known):
            raise unknown(kind, name, known)
    for spec in tasks.values():
        Region(problem.space, spec)
    check_integer("steps", steps, 1)
    check_number("worst_score", worst_score)
    settings = column_settings(problem, **network or {})

    def train(arm: str, name: str, source: Any = None) -> tuple[Any, np.ndarray]:
        # All arms meet a task with one seed.
        model = _start(
            problem, tasks[name], (seed, names.index(name)), settings | {**(arm_options or {}).get(arm, {})}
        )
        if source is not None:
            model.policy.load_state_dict(source)
        if arm == HEAD_ONLY:
            model.policy.train_head_only()
        elif arm in (RANDOM_COLUMN, PROGRESSIVE):
            model.policy.add_column()
        return model, _learning_curve(model, steps)

    curves = {arm: np.full((len(sources), len(names), _CURVE_POINTS), np.nan) for arm in ARMS}
    shares, trained = {}, {}
    with limited_threads(1), own_randomness(seed):
        for target, name in enumerate(names):
            rows = [row for row, source in enumerate(sources) if source != name]
            for arm in _SOURCELESS if rows else (SCRATCH,):
                model, curves[arm][rows, target] = train(arm, name)
                if arm == SCRATCH and name in sources:
                    if (remaining := (source_steps or steps) - model.num_timesteps) > 0:
                        model.learn(remaining, reset_num_timesteps=False, log_interval=None)
                    trained[name] = model.policy.state_dict()
                model.env.close()
        for row, source in enumerate(sources):
            for target, name in enumerate(names):
                for arm in (HEAD_ONLY, FINE_TUNE, PROGRESSIVE) if name != source else ():
                    model, curves[arm][row, target] = train(arm, name, trained[source])
                    if arm == PROGRESSIVE:
                        seen = play(model, tasks[name], model.n_envs, seed).sample(_SENSITIVITY_SAMPLES)
                        shares[row, target] = fisher_sensitivity(model.policy, seen)
                    model.env.close()
    sensitivity = np.full((len(sources), len(names), *next(iter(shares.values())).shape), np.nan)
    for pair, each in shares.items():
        sensitivity[pair] = each
    return Transfer(sources, names, steps, worst_score, curves, sensitivity)


def _start(problem: Problem, task: RegionSpec, seeds: tuple[int, int], settings: dict[str, Any]) -> Any:
    teacher_seed, learner_seed = (np.random.SeedSequence(seeds).generate_state(2) >> 2).tolist()
    teacher = make_teacher("target", problem.space, teacher_seed, target=task)
    recipe = EnvRecipe(problem.env, problem.apply, problem.score, problem.env_kwargs)
    env = vec_env_from(recipe, teacher, settings["n_envs"], problem.vec_env_cls, check=False)
    return make_learner(problem.learner, env, learner_seed, settings)


def _learning_curve(model: Any, steps: int) -> np.ndarray:
    """The mean score of the episodes that ended in each equal part of the run; gaps are interpolated."""
    totals, counts = np.zeros((2, _CURVE_POINTS))

    def hear(_: Any, scores: Any) -> None:
        if (part := model.num_timesteps * _CURVE_POINTS // steps) < _CURVE_POINTS:
            totals[part] += np.sum(scores)
            counts[part] += len(scores)

    feed = model.env.unwrapped.feed
    feed.listener = hear
    model.learn(steps, log_interval=None)
    feed.listener = None
    if not len(heard := np.flatnonzero(counts)):
        raise CurrlError(
            f"No episode ended in {steps:,} steps, so there is no learning curve. Give more steps."
        )
    return np.interp(np.arange(_CURVE_POINTS), heard, totals[heard] / counts[heard])

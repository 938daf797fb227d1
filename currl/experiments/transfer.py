"""The transfer analysis of Rusu et al. (2016): two columns beside four baselines, on pairs of tasks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from currl.methods.problem import Problem
from currl.methods.progressive import column_settings
from currl.methods.training import AgentTraining
from currl.tasks import Region, RegionSpec, Tasks
from currl.wrappers.global_randomness import own_randomness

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

    @contextlib.contextmanager
    def trained(arm: str, name: str, source: Any = None) -> Iterator[tuple[AgentTraining, np.ndarray]]:
        options = settings | {**(arm_options or {}).get(arm, {})}
        own = replace(
            problem, teacher="target", target=tasks[name], teacher_options={}, learner_options=options
        )
        # All arms meet a task with one seed.
        with contextlib.closing(AgentTraining(own, (seed, names.index(name)))) as training:
            policy = training.model.policy
            if source is not None:
                policy.load_state_dict(source)
            if arm == HEAD_ONLY:
                policy.train_head_only()
            elif arm in (RANDOM_COLUMN, PROGRESSIVE):
                policy.add_column()
            training.link.log = tally = _Tally(training, steps)
            training.run(steps)
            yield training, tally.curve()

    curves = {arm: np.full((len(sources), len(names), _CURVE_POINTS), np.nan) for arm in ARMS}
    shares, weights = {}, {}
    with limited_threads(1), own_randomness(seed):
        for target, name in enumerate(names):
            rows = [row for row, source in enumerate(sources) if source != name]
            for arm in _SOURCELESS if rows else (SCRATCH,):
                with trained(arm, name) as (training, curves[arm][rows, target]):
                    if arm == SCRATCH and name in sources:
                        training.run(source_steps or steps)
                        weights[name] = training.model.policy.state_dict()
        for row, source in enumerate(sources):
            for target, name in enumerate(names):
                for arm in (HEAD_ONLY, FINE_TUNE, PROGRESSIVE) if name != source else ():
                    with trained(arm, name, weights[source]) as (training, curves[arm][row, target]):
                        if arm == PROGRESSIVE:
                            model = training.model
                            seen = play(model, tasks[name], model.n_envs, seed).sample(_SENSITIVITY_SAMPLES)
                            shares[row, target] = fisher_sensitivity(model.policy, seen)
    sensitivity = np.full((len(sources), len(names), *next(iter(shares.values())).shape), np.nan)
    for pair, each in shares.items():
        sensitivity[pair] = each
    return Transfer(sources, names, steps, worst_score, curves, sensitivity)


class _Tally:
    """Stands in for a run's log, and sums the scores of the episodes that end in each equal part of it."""

    def __init__(self, training: AgentTraining, steps: int) -> None:
        self._training, self._steps = training, steps
        self._totals, self._counts = np.zeros((2, _CURVE_POINTS))

    def hear(self, tasks: Tasks, scores: Any) -> None:
        if (part := self._training.steps * _CURVE_POINTS // self._steps) < _CURVE_POINTS:
            self._totals[part] += np.sum(scores)
            self._counts[part] += len(scores)

    def curve(self) -> np.ndarray:
        """Each part's mean; gaps are interpolated."""
        if not len(heard := np.flatnonzero(self._counts)):
            raise CurrlError(
                f"No episode ended in {self._steps:,} steps, so there is no learning curve. Give more steps."
            )
        return np.interp(np.arange(_CURVE_POINTS), heard, self._totals[heard] / self._counts[heard])

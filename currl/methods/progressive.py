"""Progressive networks and Progress & Compress, driven by a staged teacher's promotions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.agents.distillation import Demonstration, OnlineEwc, distil, play
from currl.agents.progressive import ProgressivePolicy, progressive_policy
from currl.agents.sensitivity import draw_sensitivity, fisher_sensitivity
from currl.batched import select_rows
from currl.errors import CurrlError, check_integer
from currl.methods.learners import DEFAULT_LEARNER
from currl.methods.method import Method
from currl.state import Stateful
from currl.tasks import Tasks
from currl.teachers.progressive import check_one_way
from currl.teachers.staged import Staged
from currl.wrappers.pictures import figure_pixels
from currl.wrappers.playing import Played, Playground, Policy

if TYPE_CHECKING:
    from currl.methods.problem import Problem

_LEARNERS = (DEFAULT_LEARNER, "ppo", "a2c")
_FISHER_SAMPLES = 512
_SENSITIVITY_SAMPLES = 1024


class AddColumns(BaseCallback, Stateful):
    """At each promotion of `teacher`, freezes the column that earned it and starts the next."""

    watches_steps = False
    state_fields: ClassVar[tuple[str, ...]] = ("lesson",)

    def __init__(self, teacher: Staged) -> None:
        super().__init__()
        check_one_way(teacher)
        self.teacher = teacher
        self.lesson = teacher.stage  # the one that the newest column is learning

    def lessons_of(self, tasks: Tasks) -> np.ndarray:
        """For each task, the latest lesson so far that holds it, or else the present one."""
        lessons = np.full(len(tasks), self.lesson)
        for lesson, (region, _) in enumerate(self.teacher.lessons[: self.lesson + 1]):
            lessons[region.contains(tasks)] = lesson
        return lessons

    def columns_of(self, tasks: Tasks) -> np.ndarray:
        """The column that serves each task, counted back from the newest, which is −1."""
        return self.lessons_of(tasks) - self.lesson - 1

    def _on_training_start(self) -> None:
        progressive_policy(self.model)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        policy = progressive_policy(self.model)
        if self.teacher.stage > self.lesson:
            self._move_on(policy)
            self.lesson += 1
            # The old column played the rest of this rollout. That must neither pass the new lesson, nor
            # steer the new column in the update that follows.
            self.teacher.restart(self.lesson)
            self.model.rollout_buffer.advantages[:] = 0  # type: ignore[attr-defined]
        self.logger.record("train/columns", policy.n_columns)

    def _move_on(self, policy: ProgressivePolicy) -> None:
        policy.add_column()


class ProgressCompress(AddColumns):
    """Progress & Compress (Schwarz et al., 2018): two columns, however many lessons.

    At a promotion the active column plays `episodes` more of its lesson, which count as steps. It is
    distilled into the first column, the knowledge base, under online EWC, and then starts afresh.

    Beyond the paper, `memory` observations in all can be kept with their targets, and distilled again.
    """

    state_fields = ("ewc", "kept")

    def __init__(
        self,
        teacher: Staged,
        ewc: float = 300.0,
        ewc_decay: float = 0.95,
        episodes: int = 1024,
        updates: int = 1000,
        memory: int = 0,
    ) -> None:
        super().__init__(teacher)
        self.memory = check_integer("memory", memory, 0)
        self.kept: list[list[Any]] = []  # observations and targets, shuffled, for each lesson so far
        self.ewc = OnlineEwc(ewc, ewc_decay)
        self.episodes, self.updates = (
            check_integer("episodes", episodes, 1),
            check_integer("updates", updates, 1),
        )

    def columns_of(self, tasks: Tasks) -> np.ndarray:
        return np.where(self.lessons_of(tasks) == self.lesson, -1, -2)

    def _on_training_start(self) -> None:
        policy = progressive_policy(self.model)
        if policy.n_columns > 2:
            raise CurrlError(
                f"Progress & Compress keeps two columns, not {policy.n_columns}. Use a new model."
            )
        if policy.n_columns == 1:
            policy.add_column()

    def _move_on(self, policy: ProgressivePolicy) -> None:
        self.compress()
        policy.restart_column()

    def compress(self) -> None:
        """Distil the active column, which reads the base and so is of no use afterwards."""
        policy = progressive_policy(self.model)
        played = play(
            self.model, self.teacher.lessons[self.lesson][0], self.episodes, np.random.randint(2**31)
        )
        self.model.num_timesteps += played.steps
        shown = [Demonstration(*each) for each in self.kept] + [Demonstration.of(policy, played.observations)]
        if self.memory:
            fresh = Demonstration.of(policy, played.sample(self.memory))
            self.kept.append([fresh.observations, fresh.targets])
            share = slice(max(self.memory // len(self.kept), 1))
            self.kept = [[select_rows(part, share) for part in each] for each in self.kept]
        base = policy.network.columns[0]
        parameters: list = [*base.parameters(), *policy.actions[0].parameters()]
        for parameter in parameters:
            parameter.requires_grad_(True)
        with policy.serving(0), torch.enable_grad():
            penalty = functools.partial(self.ewc.penalty, parameters)
            self.logger.record("train/compress_kl", distil(policy, shown, self.updates, penalty=penalty))
            self.ewc.consolidate(policy, parameters, played.sample(_FISHER_SAMPLES))
        base.freeze()
        policy.actions[0].requires_grad_(False)


def column_settings(problem: Problem, **network: Any) -> dict[str, Any]:
    """The problem's learner settings, with its network turned into one column."""
    if problem.learner not in _LEARNERS:
        raise CurrlError(f"Columns learn by one of {', '.join(_LEARNERS)}, not by {problem.learner}.")
    settings = problem.learner_settings()
    options = dict(settings.get("policy_kwargs") or {})
    layers = settings.pop("shared_layers", None) or options.get("net_arch")
    options["net_arch"] = layers["pi"] if isinstance(layers, dict) else layers
    if settings["normalize"] == "all":
        settings["normalize"], options["normalize_observations"] = "rewards", True
    return settings | {"policy": ProgressivePolicy, "policy_kwargs": options | network}


class ProgressiveMethod(Method):
    """The teacher `progressive` in a run."""

    state_fields = ("growth",)
    teacher: Staged

    def __init__(
        self,
        problem: Problem,
        seed: int,
        lateral: str = "linear",
        convolutions: Sequence[Sequence[int]] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(problem, seed, **options)
        self.network = {"lateral": lateral, "convolutions": convolutions}
        self.growth = AddColumns(self.teacher)

    def learner_settings(self) -> dict[str, Any]:
        return column_settings(self.problem, **self.network)

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        self.model: Any = model
        return [self.growth]

    def play(self, playground: Playground, tasks: Tasks, policy: Policy, seed: int) -> Played:
        """Each task is played by its own column."""
        columns, scores, steps = self.growth.columns_of(tasks), np.empty(len(tasks)), 0
        for column in np.unique(columns).tolist():
            rows = np.flatnonzero(columns == column)
            with self.model.policy.serving(column):
                played = playground.play(tasks[rows], policy, seed)
            scores[rows], steps = played.scores, steps + played.steps
        return Played(scores, {}, steps)

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        from matplotlib.figure import Figure

        policy = self.model.policy
        if policy.n_columns == 1 or not final:
            return {}
        lesson = self.teacher.lessons[self.growth.lesson][0]
        shares = fisher_sensitivity(
            policy, play(self.model, lesson, self.model.n_envs).sample(_SENSITIVITY_SAMPLES)
        )
        figure = Figure(figsize=(6, 3), layout="constrained")
        names = [f"column {number}" for number in range(policy.n_columns)]
        draw_sensitivity(figure.subplots(), shares, names, "Fisher sensitivity of the newest policy, %")
        return {"sensitivity": figure_pixels(figure)}


class ProgressCompressMethod(ProgressiveMethod):
    """The teacher `progress-compress` in a run."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        lateral: str = "linear",
        convolutions: Sequence[Sequence[int]] | None = None,
        ewc: float = 300.0,
        ewc_decay: float = 0.95,
        compress_episodes: int = 1024,
        compress_updates: int = 1000,
        memory: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(problem, seed, lateral, convolutions, **options)
        self.growth = ProgressCompress(
            self.teacher, ewc, ewc_decay, compress_episodes, compress_updates, memory
        )

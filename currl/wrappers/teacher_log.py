"""A teacher's doings in TensorBoard."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from currl.state import State, Stateful
from currl.tasks import Tasks
from currl.teacher import Teacher
from currl.wrappers.task_history import TaskHistory

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_BATCHES_BETWEEN_COUNTS = 1024


class TeacherLog(Stateful):
    """Hears a teacher's feedback, and writes `teacher/*` scalars, `tasks/*` histograms and heat maps."""

    state_fields = ("history", "score_sum", "count", "extremes", "recent")

    def __init__(self, teacher: Teacher) -> None:
        self.teacher = teacher
        self.history = TaskHistory(teacher.space)
        self.score_sum = 0.0
        self.count = 0
        self.extremes = (np.inf, -np.inf)
        self.recent: tuple[float, float, float] | None = None  # the last period's mean, lowest and highest
        self._tables: list[np.ndarray] = []
        self._scores: list[Any] = []

    def hear(self, tasks: Tasks, scores: Any) -> None:
        """Both arguments are kept, and must not change afterwards."""
        self._tables.append(tasks.table)
        self._scores.append(scores)
        if len(self._tables) >= _BATCHES_BETWEEN_COUNTS:
            self._count_heard()

    def _count_heard(self) -> None:
        if self._tables:
            scores = np.concatenate(self._scores, dtype=np.float64).ravel()
            self.history.add(Tasks(self.teacher.space, np.concatenate(self._tables)), scores)
            self.score_sum += float(scores.sum())
            self.count += len(scores)
            self.extremes = (
                float(scores.min(initial=self.extremes[0])),
                float(scores.max(initial=self.extremes[1])),
            )
            self._tables, self._scores = [], []

    def write(self, writer: SummaryWriter | None, steps: int) -> dict[str, float]:
        """End a period at `steps`, and write it out. Returns its scalars."""
        self._count_heard()
        scalars = {f"teacher/{name}": value for name, value in self.teacher.metrics().items()}
        scalars["teacher/scores_told"] = self.teacher.told
        if self.count:
            scalars["teacher/mean_score"] = self.score_sum / self.count
            if writer is not None:
                self._write_histograms(writer, steps)
            self.history.end_period(steps)
            self.recent = (self.score_sum / self.count, *self.extremes)
            self.score_sum, self.count, self.extremes = 0.0, 0, (np.inf, -np.inf)
        if writer is not None:
            for tag, value in scalars.items():
                writer.add_scalar(tag, value, steps)
        return scalars

    def _write_histograms(self, writer: SummaryWriter, steps: int) -> None:
        for axis, (all_counts, _) in zip(self.history.axes, self.history.current, strict=True):
            edges, counts = axis.edges, all_counts[: len(axis.labels)]
            middles = (edges[1:] + edges[:-1]) / 2
            summary = (edges[0], edges[-1], self.count, counts @ middles, counts @ middles**2)
            writer.add_histogram_raw(
                f"tasks/{axis.name}", *summary, edges[1:].tolist(), counts.tolist(), steps
            )

    def pictures(self) -> dict[str, np.ndarray]:
        from currl.wrappers.heat_maps import heat_maps  # which imports Matplotlib

        return {"tasks": heat_maps(self.history)} if self.history.axes and len(self.history.totals) else {}

    def state_dict(self) -> State:
        self._count_heard()
        return super().state_dict()

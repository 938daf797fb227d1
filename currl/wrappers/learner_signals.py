"""Signals that only the learner knows, and the episodes that wait for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from currl.state import Stateful
from currl.tasks import Tasks

#: Each signal is an episode's mean of a function of the raw advantages and the value estimates.
LEARNER_SIGNALS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "value_loss": lambda advantages, values: np.abs(advantages),
    "positive_value_loss": lambda advantages, values: np.maximum(advantages, 0),
    "mean_value": lambda advantages, values: values,
}


class HeldEpisodes(Stateful):
    """Keeps finished episodes until the rollout ends, so that the teacher is told once, with everything."""

    state_fields = ("clock", "first_steps", "earlier_sums", "waiting")

    def __init__(self, n_envs: int, names: list[str]) -> None:
        self.names = names
        self.clock = 0  # vector steps so far
        self.first_steps = np.zeros(n_envs, np.int64)  # the clock when each running episode began
        self.earlier_sums = np.zeros((len(names), n_envs))  # their sums over earlier rollouts
        self.waiting: list[dict[str, Any]] = []

    def restart(self, rows: Any, delay: int = 0) -> None:
        """Note that `rows` begin an episode, after `delay` vector steps that only reset."""
        if self.names:
            self.first_steps[rows] = self.clock + delay
            self.earlier_sums[:, rows] = 0

    def hold(self, rows: Any, tasks: Tasks, scores: Any, signals: dict[str, Any]) -> None:
        self.waiting.append(
            {
                "rows": np.array(rows),
                "first": self.first_steps[rows],
                "end": np.full(len(rows), self.clock),
                "earlier_sums": self.earlier_sums[:, rows].T,
                "table": tasks.table,
                "scores": np.array(scores, np.float64),
                "signals": signals,
            }
        )

    def release(
        self, advantages: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict] | None:
        """The held tasks' table, scores and signals, given the (n_steps, n_envs) rollout that just ended."""
        n_steps, n_envs = advantages.shape
        start = self.clock - n_steps
        sums = np.zeros((len(self.names), n_steps + 1, n_envs))  # [:, t] covers the rollout's first t steps
        for signal_sums, name in zip(sums, self.names, strict=True):
            np.cumsum(LEARNER_SIGNALS[name](advantages, values), axis=0, out=signal_sums[1:])
        running_from = np.clip(self.first_steps - start, 0, n_steps)
        self.earlier_sums += sums[:, -1] - sums[:, running_from, np.arange(n_envs)]

        # A rollout that was broken off never reported its advantages, so its episodes are dropped.
        waiting = [batch for batch in self.waiting if batch["end"][0] > start]
        self.waiting = []
        if not waiting:
            return None
        rows, first, end, earlier_sums, table, scores = (
            np.concatenate([batch[key] for batch in waiting])
            for key in ("rows", "first", "end", "earlier_sums", "table", "scores")
        )
        totals = earlier_sums.T + sums[:, end - start, rows] - sums[:, np.maximum(first - start, 0), rows]
        signals: dict[str, Any] = dict(zip(self.names, totals / (end - first), strict=True))
        for name in waiting[0]["signals"]:
            signals[name] = [value for batch in waiting for value in batch["signals"][name]]
        return table, scores, signals

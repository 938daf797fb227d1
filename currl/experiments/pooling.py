"""One arm's runs, pooled over their seeds on a common axis of steps."""

from dataclasses import dataclass

import numpy as np

from currl.experiments.comparison import RunRecord
from currl.experiments.mastery import MEASUREMENTS, forgetting

PERIODS = 48


@dataclass(frozen=True)
class PooledMastery:
    labels: list[str]
    means: np.ndarray  # (tasks, periods), NaN where no run had got that far
    best: np.ndarray  # (tasks,)
    last: np.ndarray
    forgetting: np.ndarray


def task_shares(runs: list[RunRecord], horizon: int) -> dict[str, tuple[list[str], np.ndarray]]:
    """By dimension: its bins' labels, and each bin's share of the tasks in each period, (bins, periods)."""
    histories = [run.record["tasks"] for run in runs if run.record and len(run.record["tasks"]["totals"])]
    if not histories:
        return {}
    edges = np.linspace(0, horizon, PERIODS + 1)
    counts = 0
    for history in histories:
        ends = history["period_ends"]
        starts = np.r_[0, ends[:-1]]
        overlaps = np.minimum(edges[1:, None], ends) - np.maximum(edges[:-1, None], starts)  # (periods, own)
        weights = overlaps.clip(0) / np.maximum(ends - starts, 1)
        counts += np.tensordot(history["totals"][:, :, 0], weights, (0, 1))  # (axes, bins, periods)
    with np.errstate(invalid="ignore"):
        shares = counts / np.sum(counts, axis=1, keepdims=True)
    return {
        axis["name"]: (axis["labels"], each[: len(axis["labels"])])
        for axis, each in zip(histories[0]["axes"], shares, strict=True)
    }


def pooled_mastery(runs: list[RunRecord], horizon: int) -> PooledMastery | None:
    records = [run.record["mastery"] for run in runs if run.record and run.record["mastery"]["scores"].size]
    if not records:
        return None

    def scores_at(steps: np.ndarray) -> np.ndarray:
        """[time, task, episode], from each run's nearest measurement; a run that stopped keeps its last."""
        nearest = [np.abs(each["steps"] - steps[:, None]).argmin(axis=1) for each in records]
        return np.concatenate([each["scores"][at] for each, at in zip(records, nearest, strict=True)], axis=2)

    reached = max(each["steps"][-1] for each in records)
    starts = np.linspace(0, horizon, PERIODS, endpoint=False)
    means = scores_at(starts + horizon / PERIODS / 2).mean(axis=2).T
    means[:, starts >= reached] = np.nan
    scores = scores_at(np.linspace(0, reached, MEASUREMENTS + 1))
    by_time = scores.mean(axis=2)
    return PooledMastery(records[0]["labels"], means, by_time.max(axis=0), by_time[-1], forgetting(scores))

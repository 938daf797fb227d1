"""Did the curriculum help? Each arm's figures, and one sentence that judges them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from currl.experiments.arms import Arm
from currl.experiments.comparison import Comparison, RunRecord
from currl.experiments.statistics import (
    bootstrap,
    censored_median,
    holm,
    interquartile_mean,
    mean_under_curve,
    paired_p_value,
)

MIN_SEEDS = 5
SIGNIFICANCE = 0.05
BETTER, WORSE, SAME, TOO_FEW = "better", "worse", "no detectable difference", "too few seeds"

#: What is measured of each run, with its heading.
METRICS = {
    "score": "final score",
    "area": "area under curve",
    "worst_tenth_score": "worst tenth",
    "solved_at": "steps to solve",
    "solved_seconds": "seconds to solve",
}
CENSORED = ("solved_at", "solved_seconds")


def summarise(comparison: Comparison) -> dict[str, Any]:
    """The contents of summary.json. Lists have one entry a seed, which is null for an unfinished run."""
    teachers = {arm.name: _arm_summary(arm, comparison.runs[arm.name]) for arm in comparison.arms}
    differences = {
        arm.name: _paired_differences(teachers[arm.name]["area"], teachers[arm.baseline]["area"])
        for arm in comparison.arms
        if arm.baseline is not None
    }
    for name, (verdict, p_value) in judge(differences).items():
        teachers[name] |= {"verdict": verdict, "p_value": p_value}
    unfinished = sum(run.result is None for runs in comparison.runs.values() for run in runs)
    sentences = [_sentence(teachers, differences), *_caveats(comparison, unfinished)]
    return {
        "seeds": comparison.seeds,
        "unfinished_runs": unfinished,
        "verdict": " ".join(sentences),
        "teachers": teachers,
    }


def judge(differences: Mapping[str, np.ndarray]) -> dict[str, tuple[str, float | None]]:
    """From each arm's seed-by-seed lead over its baseline: a verdict, and a p-value over all arms."""
    p_values = holm(
        [paired_p_value(leads) if len(leads) >= MIN_SEEDS else 1 for leads in differences.values()]
    )
    verdicts: dict[str, tuple[str, float | None]] = {}
    for (name, leads), p_value in zip(differences.items(), p_values.tolist(), strict=True):
        if len(leads) < MIN_SEEDS:
            verdicts[name] = TOO_FEW, None
        else:
            verdicts[name] = (
                SAME if p_value > SIGNIFICANCE else BETTER if leads.mean() > 0 else WORSE,
                p_value,
            )
    return verdicts


def _arm_summary(arm: Arm, runs: list[RunRecord]) -> dict[str, Any]:
    results = [run.result and {**run.result, "area": _area(arm, run)} for run in runs]
    summary: dict[str, Any] = {
        key: [result and result[key] for result in results] for key in (*METRICS, "steps", "seconds")
    }
    finished = [result for result in results if result]
    summary["estimates"] = {}
    for key in METRICS if finished else ():
        values = [math.inf if result[key] is None else result[key] for result in finished]
        estimate = bootstrap(values, censored_median if key in CENSORED else interquartile_mean)
        finite = [each if math.isfinite(each) else None for each in estimate]
        summary["estimates"][key] = dict(zip(("value", "low", "high"), finite, strict=True))
    return summary | {"baseline": arm.baseline, "verdict": None, "p_value": None}


def _area(arm: Arm, run: RunRecord) -> float:
    steps, _, scores = run.curve.T
    if arm.config.until is not None:  # how far a run overshot before it stopped is luck
        scores = np.minimum(scores, arm.config.until)
    return mean_under_curve(steps, scores, int(arm.config.steps or 0))


def _paired_differences(values: list[float | None], baseline: list[float | None]) -> np.ndarray:
    pairs = zip(values, baseline, strict=True)
    return np.array([own - theirs for own, theirs in pairs if own is not None and theirs is not None])


def _caveats(comparison: Comparison, unfinished: int) -> Iterator[str]:
    """What makes a verdict say less than it seems to."""
    if unfinished:
        yield f"{unfinished} of the runs {'is' if unfinished == 1 else 'are'} unfinished."
        return
    runs = comparison.runs
    scores = np.concatenate([run.curve[:, 2] for each in runs.values() for run in each])
    if len(scores) and np.ptp(scores) == 0:
        yield f"Every evaluation scored {scores[0]:g}, so nothing tells the teachers apart: try more steps."
    twins = [
        arm.name
        for arm in comparison.arms
        if arm.baseline is not None and all(map(_same_training, runs[arm.name], runs[arm.baseline]))
    ]
    if twins:
        yield (
            f"{', '.join(twins)} played exactly the tasks that uniform did. Some teachers start that way, "
            "and need more episodes to depart from it."
        )


def _same_training(first: RunRecord, second: RunRecord) -> bool:
    if first.record is None or second.record is None:
        return False
    totals = first.record["tasks"]["totals"]
    return totals.any() and np.array_equal(totals, second.record["tasks"]["totals"])


def _sentence(teachers: dict[str, Any], differences: Mapping[str, np.ndarray]) -> str:
    if not differences:
        return "No verdict: that takes a teacher to compare with uniform sampling."
    seeds = min(map(len, differences.values()))
    if all(teachers[name]["verdict"] == TOO_FEW for name in differences):
        return f"Too few seeds for a verdict: {seeds}, where it takes at least {MIN_SEEDS}."
    wording = {
        BETTER: "better than uniform",
        WORSE: "worse than uniform",
        SAME: "no detectable difference from uniform",
        TOO_FEW: "too few seeds",
    }
    clauses = [
        f"{', '.join(arms)}: {words}"
        for verdict, words in wording.items()
        if (arms := [name for name in differences if teachers[name]["verdict"] == verdict])
    ]
    tests = f"{len(differences)} comparison{'s' * (len(differences) > 1)}"
    return f"{'; '.join(clauses)} (by area under the curve, {seeds} paired seeds, 5% risk over {tests})."


def table_rows(summary: dict[str, Any]) -> list[list[str]]:
    """The summary in words and rounded numbers, headings first. Columns that say nothing are left out."""
    arms, shown = summary["teachers"], dict(METRICS)
    if all(arm["worst_tenth_score"] == arm["score"] for arm in arms.values()):  # as for one target task
        del shown["worst_tenth_score"]
    any_solved = any(steps is not None for arm in arms.values() for steps in arm["solved_at"])
    for key in () if any_solved else CENSORED:
        del shown[key]
    rows = [["teacher", "solved", *shown.values(), "verdict"]]
    for name, arm in arms.items():
        finished = sum(steps is not None for steps in arm["steps"])
        solved = sum(steps is not None for steps in arm["solved_at"])
        cells = [_cell(arm["estimates"].get(key)) for key in shown]
        rows.append([name, f"{solved}/{finished}", *cells, arm["verdict"] or ""])
    return rows


def _cell(estimate: dict[str, float | None] | None) -> str:
    if estimate is None:
        return ""
    value, low, high = ("never" if each is None else short_number(each) for each in estimate.values())
    return value if low == high == value else f"{value} ({low} to {high})"


def short_number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= 0.9995 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.2f}" if 0.005 <= abs(value) < 1 else f"{value:.3g}"

"""Progressive networks against scratch, fine-tuning and a random column, on the pixel variants of Catch."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from currl.envs.catch import VARIANTS, BatchedCatch
from currl.experiments.problems import load_problem
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import by_seed, column
from currl.experiments.reproductions._sequence import (
    LESSON_STEPS,
    QUICK_LEARNER,
    SEEDS,
    scores_on,
    trained_in_turn,
)
from currl.experiments.reproductions._showing import exceeds, percent
from currl.experiments.transfer import (
    ARMS,
    FINE_TUNE,
    HEAD_ONLY,
    PROGRESSIVE,
    RANDOM_COLUMN,
    SCRATCH,
    Transfer,
    measure_transfer,
)

# The game is symmetric, so "h-flip" and "flipped-controls" are the same problem. Each study has one of them.
ORDER = ("plain", "noisy", "flipped-controls", "recoloured", "v-flip")
MEASURE_EVERY = 30_000
SOURCE_STEPS = 200_000
NEAR = 0.9  # the share of fine-tuning's transfer that counts as near it
# Each arm has the learning rate that was best for it, of the same few, on seed 1000.
STUDIES: dict[str, dict[str, Any]] = {
    "dense columns": {
        "sources": ["plain", "noisy", "flipped-controls"],
        "targets": ORDER,
        "steps": 92_160,
        "network": {},
        "learner": {},
        "rates": dict.fromkeys(ARMS, 1e-2) | {HEAD_ONLY: 1e-3},
    },
    "convolutional columns": {
        "sources": ["plain"],
        "targets": VARIANTS[:-1],
        "steps": 73_728,
        "network": {"convolutions": [[12, 4, 2]], "net_arch": [64], "lateral": "adapter"},
        "learner": {"n_epochs": 2, "batch_size": 768},
        "rates": dict.fromkeys(ARMS, 1e-2),
    },
}


def in_turn(teacher: str, seed: int, quick: bool) -> dict[str, Any]:
    """Scores through a run, and which variants' outputs are still those of their lesson's last rollout."""
    batch = BatchedCatch(64 * len(ORDER))
    batch.seed(0)
    batch.reset(np.arange(batch.n_envs), batch.task_space.tasks([{"variant": name} for name in ORDER] * 64))
    taught: dict[int, torch.Tensor] = {}
    curve: list[list[float]] = []  # steps, lesson, then a score for each variant

    @torch.no_grad()
    def logits(training: Any, lesson: int) -> torch.Tensor:
        model, policy = training.model, training.model.policy.eval()
        if teacher == "progressive":
            with policy.serving(lesson):
                return policy.outputs(torch.from_numpy(batch.observations))
        seen = model.get_vec_normalize_env().normalize_obs(batch.observations)
        return policy.get_distribution(torch.from_numpy(seen)).distribution.logits

    def watch(training: Any, final: bool = False) -> None:
        lesson = training.teacher.stage
        taught[lesson] = logits(training, lesson)
        if final or quick or training.steps >= MEASURE_EVERY * len(curve):
            curve.append([training.steps, lesson, *scores_on(training, ORDER, quick, 256)])

    options = {} if teacher == "progressive" else {"rehearsal": 0}
    with trained_in_turn(teacher, ORDER, seed, quick, watch, **options) as training:
        watch(training, final=True)
        same = [torch.equal(logits(training, lesson), taught[lesson]) for lesson in range(len(ORDER) - 1)]
    table = np.array(curve)
    learnt = [table[table[:, 1] == lesson][-1, 2 + lesson] for lesson in range(len(ORDER) - 1)]
    return {"same": same, "learnt": learnt, "kept": table[-1, 2:-1], "curve": table}


def transfer(name: str, seed: int, quick: bool) -> Transfer:
    study, problem = STUDIES[name], load_problem("catch")
    # A new column's normaliser would fit the new task at once, and a fine-tuned one's would not.
    options = (
        problem.learner_options | {"normalize": "none"} | study["learner"] | (QUICK_LEARNER if quick else {})
    )
    return measure_transfer(
        replace(problem, learner_options=options),
        {variant: {"variant": variant} for variant in study["targets"][: 2 if quick else None]},
        192 if quick else study["steps"],
        sources=study["sources"][: 1 if quick else None],
        source_steps=None if quick else SOURCE_STEPS,
        seed=seed,
        network=study["network"],
        arm_options={arm: {"learning_rate": rate} for arm, rate in study["rates"].items()},
    )


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    studies = {"progressive": in_turn, "staged": in_turn} | dict.fromkeys(STUDIES, transfer)
    runs = by_seed(lambda name, *job: studies[name](name, *job), zip(studies), seeds, setup.quick)
    claims = _keeping_claims(runs["progressive"], runs["staged"])
    details: dict[str, Any] = {}
    for name in STUDIES:
        matrices = {arm: np.array([each.scores(arm) for each in runs[name]]) for arm in ARMS}
        claims += _transfer_claims(
            name, {arm: np.nanmean(each, axis=(1, 2)) for arm, each in matrices.items()}
        )
        details[name] = {"transfer by seed, source and target": matrices}
    for name in ("progressive", "staged"):
        details[name] = {key: column(runs[name], key) for key in ("same", "learnt", "kept")}
    dense, convolutional = (f"{each['steps']:,}" for each in STUDIES.values())
    scale = (
        f"{len(seeds)} seeds of PPO on 8×8 Catch{', cut short' if setup.quick else ''}; the paper has A3C on "
        f"Atari, 40M steps a task, and the best 3 of 25 runs. In turn: {len(ORDER)} variants, "
        f"{LESSON_STEPS:,} steps each. Transfer: {SOURCE_STEPS:,} steps on a source, then {dense} on a "
        f"target for dense columns with plain laterals, or {convolutional} for convolutional ones with "
        "adapters. Intervals are Student's, at 95%, and 'above' means that the interval of the differences "
        "is above 0."
    )
    return Outcome(claims, _figure(runs), scale, details)


def _keeping_claims(columns: list[dict], tuned: list[dict]) -> list[Claim]:
    def means(runs: list[dict], key: str) -> np.ndarray:
        return column(runs, key).mean(axis=1)

    def summary(runs: list[dict]) -> str:
        same = column(runs, "same")
        return (
            f"{same.sum()}/{same.size} bit-identical; they score {percent(means(runs, 'learnt'))} "
            f"as their lessons end, and {percent(means(runs, 'kept'))} after the last"
        )

    return [
        Claim(
            "Earlier tasks' outputs stay bit-identical under progressive columns",
            "immune to forgetting by design",
            summary(columns),
            all(all(each["same"]) for each in columns),
        ),
        Claim(
            "Fine-tuning forgets earlier tasks",
            "fine-tuning is destructive",
            summary(tuned),
            exceeds(means(tuned, "learnt"), means(tuned, "kept")),
        ),
    ]


def _transfer_claims(name: str, means: dict[str, np.ndarray]) -> list[Claim]:
    own, near = means[PROGRESSIVE], f"at least {NEAR:.0%} of"
    holds = {arm: exceeds(own, means[arm]) for arm in (SCRATCH, HEAD_ONLY, RANDOM_COLUMN)}
    holds[FINE_TUNE] = bool(own.mean() >= NEAR * means[FINE_TUNE].mean())
    paper = {SCRATCH: 100, HEAD_ONLY: 35, RANDOM_COLUMN: 134, FINE_TUNE: 181}
    return [
        Claim(
            f"Mean transfer of {name} is {near if arm == FINE_TUNE else 'above'} that of {arm}",
            f"209% against {paper[arm]}% on the Pong variants",
            f"{percent(own)} against {'100%' if arm == SCRATCH else percent(means[arm])}",
            holds[arm],
        )
        for arm in holds
    ]


def _figure(runs: dict[str, list]) -> Figure:
    figure = Figure(figsize=(18, 10), layout="constrained")
    top, *rows = figure.subfigures(1 + len(STUDIES), 1, squeeze=False)[:, 0]
    titles = {"progressive": "Progressive columns", "staged": "Fine-tuning"}
    for panel, (name, title) in zip(top.subplots(1, 2), titles.items(), strict=True):
        count = min(len(each["curve"]) for each in runs[name])
        table = np.mean([each["curve"][:count] for each in runs[name]], axis=0)
        panel.plot(table[:, 0], table[:, 2:], label=ORDER)
        panel.set(
            title=f"{title}: the variants in turn", xlabel="steps", ylabel="balls caught", ylim=(0, 1.02)
        )
    panel.legend(ncols=len(ORDER), fontsize=8, loc="lower right")
    for row, name in zip(rows, STUDIES, strict=True):
        mean = replace(
            runs[name][0],
            curves={arm: np.mean([each.curves[arm] for each in runs[name]], axis=0) for arm in ARMS},
            sensitivity=np.mean([each.sensitivity for each in runs[name]], axis=0),
        )
        *panels, last = row.subplots(1, len(ARMS))
        for panel, arm in zip(panels, ARMS[1:], strict=True):
            mean.draw_scores(panel, arm)
        panels[0].set_ylabel(f"{name}: source")
        mean.draw_reliance(last)
    return figure

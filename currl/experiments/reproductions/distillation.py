"""Policy distillation, Progress & Compress and Mix & Match on Catch, each beside its baseline."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from currl.agents import PPO, ProgressivePolicy
from currl.agents.distillation import demonstrate, distil, play
from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import by_seed, trace
from currl.experiments.reproductions._sequence import (
    EPISODES,
    LESSON_STEPS,
    QUICK_LEARNER,
    SEEDS,
    scores_on,
    trained_in_turn,
)
from currl.experiments.reproductions._showing import exceeds, percent, plot_mean
from currl.experiments.statistics import mean_interval
from currl.experiments.training import training_on

AGREEING = ("plain", "noisy", "recoloured", "v-flip")  # no picture calls for different actions in two of them
KEPT_SHARE = 0.95
STUDENTS = {"one column's size": [64, 64], "half the width": [32, 32]}
DISTIL_UPDATES, SHOWN_EPISODES = 4000, 2048

COMPRESS, NO_EWC, FINE_TUNE, REHEARSE = (
    "Progress & Compress",
    "without EWC",
    "fine-tuning",
    "fine-tuning with 10% rehearsal",
)
MEMORY = 4096
REMEMBER = "a memory in place of EWC"
KEEPERS: dict[str, tuple[str, dict[str, Any]]] = {
    COMPRESS: ("progress-compress", {}),
    NO_EWC: ("progress-compress", {"ewc": 0}),
    REMEMBER: ("progress-compress", {"ewc": 0, "memory": MEMORY}),
    FINE_TUNE: ("staged", {"rehearsal": 0}),
    REHEARSE: ("staged", {}),
}

IDLE_ACTIONS, MIX_RUN_STEPS, MIX_POINTS = 61, 184_320, 15
MIX, COMPLEX, SIMPLE = "Mix & Match", "complex agent alone", "simple agent alone"
_MIX_OPTIONS = {"simple_layers": [32], "simple_actions": [0, 1, 2], "mix_steps": 100_000}
# The learner, the idle actions and the options. Each rate was the arm's best, of the same few, on seed 1000.
AGENTS: dict[str, tuple[str, int, dict[str, Any]]] = {
    MIX: ("mix-match", IDLE_ACTIONS, {"learning_rate": 1e-2, "policy_kwargs": _MIX_OPTIONS}),
    COMPLEX: ("currl-ppo", IDLE_ACTIONS, {"learning_rate": 1e-2}),
    SIMPLE: ("currl-ppo", 0, {"learning_rate": 3e-2, "shared_layers": [32]}),
}


def distilled(_: str, seed: int, quick: bool) -> dict[str, Any]:
    """Each column's score and size, and each student's. Students are not told the variant."""
    episodes, shown_episodes, updates = (
        (16, 4, 3) if quick else (4 * EPISODES, SHOWN_EPISODES, DISTIL_UPDATES)
    )
    tasks = [{"variant": name} for name in AGREEING]
    with trained_in_turn("progressive", AGREEING, seed, quick) as training:
        model, shown, scores = training.model, [], {"columns": np.zeros(len(tasks))}
        for column, task in enumerate(tasks):
            with model.policy.serving(column):
                shown.append(demonstrate(model, task, shown_episodes, seed=1))
                scores["columns"][column] = play(model, task, episodes).scores.mean()
        sizes = {"columns": _size(model.policy), "first column": _size(model.policy.network.columns[0])}
        for name, layers in STUDENTS.items():
            network = {"net_arch": layers, "normalize_observations": True}
            student = PPO(ProgressivePolicy, model.env, n_steps=4, policy_kwargs=network, device="cpu")
            distil(student.policy, shown, updates)
            scores[name] = np.array([play(student, task, episodes).scores.mean() for task in tasks])
            sizes[name] = _size(student.policy)
    return {"scores": scores, "sizes": sizes}


def _size(module: Any) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def kept(arm: str, seed: int, quick: bool) -> dict[str, Any]:
    """The scores of one network after all lessons: for Progress & Compress, of its knowledge base."""
    (teacher, options), sizes = KEEPERS[arm], set()
    compresses = teacher == "progress-compress"
    if quick and compresses:
        options = options | {"compress_episodes": 1, "compress_updates": 2}

    def watch(training: Any) -> None:
        sizes.add(_size(training.model.policy))

    with trained_in_turn(teacher, AGREEING, seed, quick, watch, **options) as training:
        scores = scores_on(training, AGREEING, quick)
        if compresses:
            training.method.growth.compress()
            with training.model.policy.serving(0):
                played = [
                    play(training.model, {"variant": name}, 16 if quick else EPISODES) for name in AGREEING
                ]
            scores = np.array([each.scores.mean() for each in played])
    return {"scores": scores, "sizes": sorted(sizes), "steps": training.steps}


def mixed(arm: str, seed: int, quick: bool) -> np.ndarray:
    """The score at even intervals. Under Mix & Match it is the complex agent's alone."""
    learner, idle_actions, options = AGENTS[arm]
    steps, points = (192, 2) if quick else (MIX_RUN_STEPS, MIX_POINTS)
    with training_on(
        "catch",
        seed=seed,
        teacher="target",
        target={"variant": "plain"},
        learner=learner,
        env_kwargs={"idle_actions": idle_actions},
        learner_options={"normalize": "none"} | options | (QUICK_LEARNER if quick else {}),
    ) as training:
        curve = trace(training, steps, steps // points, lambda: scores_on(training, ["plain"], quick))
    return np.c_[curve.steps, curve.scores]


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    studies = {"distilled": distilled} | dict.fromkeys(KEEPERS, kept) | dict.fromkeys(AGENTS, mixed)
    runs = by_seed(lambda name, *job: studies[name](name, *job), zip(studies), seeds, setup.quick)
    students = {
        name: np.array([each["scores"][name] for each in runs["distilled"]])
        for name in ("columns", *STUDENTS)
    }
    keepers = {arm: np.array([each["scores"] for each in runs[arm]]) for arm in KEEPERS}
    curves = {arm: np.array(runs[arm]) for arm in AGENTS}
    claims = [
        *_student_claims(students, runs["distilled"][0]["sizes"]),
        *_compress_claims(keepers, sorted({size for each in runs[COMPRESS] for size in each["sizes"]})),
        _mix_claim(curves),
    ]
    scale = (
        f"{len(seeds)} seeds of PPO on 8×8 Catch{', cut short' if setup.quick else ''}; the papers have "
        f"Atari and 3D tasks. {len(AGREEING)} variants, {LESSON_STEPS:,} steps each. A student takes "
        f"{DISTIL_UPDATES:,} updates on {SHOWN_EPISODES:,} episodes of each column. Mix & Match goes from 3 "
        f"actions to {3 + IDLE_ACTIONS}, of which the new ones do nothing, in {MIX_RUN_STEPS:,} steps. "
        "Intervals are Student's, at 95%, and 'better' means that the interval of the differences is above 0."
    )
    steps = {arm: [each["steps"] for each in runs[arm]] for arm in KEEPERS}
    details = {"students": students, "after all lessons": keepers, "steps": steps, "mix and match": curves}
    return Outcome(claims, _figure(students, keepers, curves), scale, details)


def _student_claims(scores: dict[str, np.ndarray], sizes: dict[str, int]) -> list[Claim]:
    claims = []
    for name in STUDENTS:
        shares = scores[name] / np.maximum(scores["columns"], 1e-9)  # (seeds, variants)
        by_variant = ", ".join(
            f"{variant} {percent(each)}" for variant, each in zip(AGREEING, shares.T, strict=True)
        )
        claims.append(
            Claim(
                f"One policy of {name} keeps {KEPT_SHARE:.0%} of each column's score, in every seed",
                "students 4 and 15 times smaller score 108% and 102% of their teachers",
                f"{by_variant}; least {shares.min():.1%}; {sizes[name]:,} parameters, against "
                f"{sizes['first column']:,} in the smallest column and {sizes['columns']:,} in all",
                bool(shares.min() >= KEPT_SHARE and sizes[name] <= sizes["first column"]),
            )
        )
    return claims


def _compress_claims(scores: dict[str, np.ndarray], sizes: list[int]) -> list[Claim]:
    means = {arm: each.mean(axis=1) for arm, each in scores.items()}
    counted = f"{' and '.join(f'{size:,}' for size in sizes)} parameters"
    rivals = {
        FINE_TUNE: ("than fine-tuning", "fine-tuning forgets"),
        NO_EWC: ("with EWC than without", "EWC protects the knowledge base"),
        REHEARSE: (
            "than fine-tuning with 10% rehearsal",
            "not measured: it assumes that earlier tasks are gone",
        ),
    }
    return [
        Claim(
            "Progress & Compress keeps one size through all lessons",
            "a constant size",
            counted,
            len(sizes) == 1,
        ),
        *(
            Claim(
                f"After all lessons, Progress & Compress scores better {words}",
                paper,
                f"{percent(means[COMPRESS])} against {percent(means[arm])}",
                exceeds(means[COMPRESS], means[arm]),
            )
            for arm, (words, paper) in rivals.items()
        ),
        Claim(
            f"With a memory of {MEMORY:,} observations in place of EWC, it scores better than fine-tuning",
            "not in the paper",
            f"{percent(means[REMEMBER])} against {percent(means[FINE_TUNE])}",
            exceeds(means[REMEMBER], means[FINE_TUNE]),
        ),
    ]


def _mix_claim(curves: dict[str, np.ndarray]) -> Claim:
    areas = {arm: each[..., 1].mean(axis=1) for arm, each in curves.items()}
    return Claim(
        "Under Mix & Match the complex agent has a better mean score over the run than alone",
        "faster learning and a higher final score",
        "; ".join(
            f"{arm} {percent(areas[arm])}, ending at {percent(curves[arm][:, -1, 1])}" for arm in AGENTS
        ),
        exceeds(areas[MIX], areas[COMPLEX]),
    )


def _figure(students: dict, keepers: dict, curves: dict) -> Figure:
    figure = Figure(figsize=(16, 4.8))
    figure.subplots_adjust(0.04, 0.11, 0.99, 0.93, wspace=0.15)
    first, second, third = figure.subplots(1, 3)
    _draw_bars(first, students, "Columns, and the one policy distilled from them")
    _draw_bars(second, keepers, "One network after all lessons, taken left to right")
    for arm, each in curves.items():
        plot_mean(third, each[0, :, 0], each[..., 1], arm)
    third.set(title=f"Mix & Match, from 3 actions to {3 + IDLE_ACTIONS}", xlabel="steps", ylim=(0, 1.02))
    third.legend(loc="lower right")
    return figure


def _draw_bars(panel: Axes, scores: dict[str, np.ndarray], title: str) -> None:
    width, places = 0.8 / len(scores), np.arange(len(AGREEING))
    for number, (name, each) in enumerate(scores.items()):
        mean, low, _ = np.transpose([mean_interval(variant) for variant in each.T])
        panel.bar(places - 0.4 + (number + 0.5) * width, mean, width, yerr=mean - low, label=name)
    panel.set_xticks(places, AGREEING)
    panel.set(title=title, ylabel="balls caught", ylim=(0, 1.02))
    panel.legend(loc="lower right", framealpha=0.95)

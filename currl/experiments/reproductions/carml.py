"""CARML: a recurrent meta-learner trained on skills clustered from pixels, and tested on real goals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from currl.envs.room import room_views
from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.parallel import parallel_map
from currl.experiments.reproductions import Claim, Outcome, Setup, _room
from currl.experiments.reproductions._room import FineTuning
from currl.experiments.reproductions._showing import exceeds, interval, percent
from currl.experiments.training import training_on

SEEDS = 5
TRIALS = 256  # behind each point of a curve; direct transfer plays four times as many
LEVEL, BUDGET = 0.8, 500_000
# Each arm's best, of the same three settings.
FINE_TUNING_EPOCHS, SCRATCH_OPTIONS = 8, {"n_epochs": 16, "ent_coef": 0.03}


@dataclass
class Record:
    successes: np.ndarray  # (episodes,): on real goals, before any training on them
    distances: np.ndarray  # the mean distance to the goal in those episodes
    random_success: float
    clusters: np.ndarray  # each cell's most likely skill
    tuned: FineTuning
    scratch: FineTuning


def run(seed: int, quick: bool) -> Record:
    budget, trials = (1, 8) if quick else (BUDGET, TRIALS)
    teacher = {"discovery_steps": 4096, "skills": 8} if quick else {}
    learner: dict[str, Any] = {"n_envs": 16, "n_epochs": 1} if quick else {}

    def start() -> Any:
        return training_on(
            "room-pixels", seed=seed, teacher_options={"carml": teacher}, learner_options=learner
        )

    with start() as training:
        training.run_until(lambda: not training.teacher.is_discovering)
        goals = training.problem.evaluation_tasks(4 * trials, np.random.default_rng(EVALUATION_SEED + 1))
        learnt, random = (_room.play(training, goals, random)[1] for random in (False, True))
        model, room = training.env.batch.model, training.env.batch.world.batch
        views = room_views(room.size, "pixels")
        densities = model.mixture.log_densities(model.encoder.embed(views.reshape(len(views) ** 2, -1)))
        clusters = (densities + np.log(model.mixture.weights)).argmax(axis=1).reshape(views.shape[:2])
        training.model.n_epochs = FINE_TUNING_EPOCHS
        tuned = _room.fine_tune(training, LEVEL, budget, trials)
    teacher["discovery_steps"] = 0
    learner |= SCRATCH_OPTIONS
    with start() as training:
        scratch = _room.fine_tune(training, LEVEL, budget, trials)
    distances = room.mean_distances(learnt["episode_returns"].mean(axis=0))
    successes = learnt["episode_scores"].mean(axis=0)
    return Record(successes, distances, random["episode_scores"].mean(), clusters, tuned, scratch)


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    records = parallel_map(run, [(seed, setup.quick) for seed in seeds])
    successes, distances = (
        np.array([getattr(each, name) for each in records]) for name in ("successes", "distances")
    )
    tuned, scratch = [each.tuned for each in records], [each.scratch for each in records]
    random = [each.random_success for each in records]
    later, later_distances = successes[:, 1:].mean(axis=1), distances[:, 1:].mean(axis=1)
    nearer, ratio = distances[:, 0] - later_distances, _room.step_ratio(tuned, scratch, LEVEL)
    claims = [
        Claim(
            "On goals it never trained on, it keeps nearer in a trial's later episodes than in its first",
            "adapts within a trial",
            f"{later_distances.mean():.2f} against {distances[:, 0].mean():.2f}: "
            f"nearer by {interval(nearer, '.2f')}",
            exceeds(distances[:, 0], later_distances),
        ),
        Claim(
            "It also ends more of the later episodes at the goal",
            "adapts within a trial; about 69% success in ViZDoom",
            f"{percent(later)} against {percent(successes[:, 0])}: "
            f"ahead by {percent(later - successes[:, 0])}; random actions {percent(random)}",
            exceeds(later, successes[:, 0]),
        ),
        Claim(
            "It fine-tunes to 80% in at most half the steps of training from scratch",
            "roughly half the updates",
            f"{_room.both_arrivals(tuned, scratch, LEVEL)}: a ratio of {ratio:.2f}",
            ratio <= 0.5,
        ),
        _room.claim_with_discovery(tuned, scratch, LEVEL),
    ]
    scale = (
        f"Seeds: {len(seeds)}. Trials of {successes.shape[1]} episodes in the room, on 8 × 8 pixels with a "
        f"dense encoder, for {tuned[0].discovery_steps:,} steps. The paper has ViZDoom and convolutions."
    )
    details = {"successes": successes, "distances": distances, "random_success": random}
    details |= _room.curve_details(tuned, scratch)
    return Outcome(claims, _figure(records), scale, details)


def _figure(records: list[Record]) -> Figure:
    figure = Figure(figsize=(12, 4.1), layout="constrained")
    clusters, transfer, curves = figure.subplots(1, 3)
    clusters.imshow(records[0].clusters.T, cmap="tab20", origin="lower", extent=(-1, 1, -1, 1), aspect="auto")
    clusters.set(title="The first seed's most likely skill, by place", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    numbers = 1 + np.arange(len(records[0].successes))
    for each in records:
        transfer.plot(numbers, each.distances, ".-", color="C0", linewidth=1)
    transfer.set(title="Real goals, before training on any", xlabel="episode of the trial", xticks=numbers)
    transfer.set(ylabel="mean distance to the goal, a line a seed", ylim=(0, None))
    arms = {"after CARML": [each.tuned for each in records], "scratch": [each.scratch for each in records]}
    _room.draw_curves(curves, arms, LEVEL)
    curves.set_title("Training on real goals")
    return figure

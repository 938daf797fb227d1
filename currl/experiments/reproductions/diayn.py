"""DIAYN: skills found without any reward, and then one of them fine-tuned for a far goal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from currl.experiments.parallel import parallel_map
from currl.experiments.problems import load_problem
from currl.experiments.reproductions import Claim, Outcome, Setup, _room
from currl.experiments.reproductions._room import FineTuning
from currl.experiments.reproductions._showing import interval, percent
from currl.experiments.training import training_on

SEEDS = 5
EPISODES = 200  # behind each accuracy, area and score
GRID = 20  # area is the share of this many cells a side that any episode enters
LEVEL, BUDGET = 0.9, 2_000_000
SCRATCH_OPTIONS = {"n_epochs": 8, "learning_rate": 1e-3}  # the best of six settings


@dataclass
class Record:
    skills: np.ndarray  # (EPISODES,)
    paths: np.ndarray  # (steps, EPISODES, 2)
    random_paths: np.ndarray
    state_accuracy: float
    episode_accuracy: float
    tuned: FineTuning
    scratch: FineTuning


def area(paths: np.ndarray) -> float:
    cells = np.minimum((paths.reshape(-1, 2) + 1) / 2 * GRID, GRID - 1).astype(np.int64)
    return len(np.unique(cells, axis=0)) / GRID**2


def run(seed: int, quick: bool) -> Record:
    budget = 1 if quick else BUDGET
    room: Any = load_problem("room")
    settings = {"seed": seed, "env_kwargs": room.env_kwargs | {"reward": "sparse"}}
    discovery = {"discovery_steps": 12_800} if quick else {}
    with training_on(room, **settings, teacher_options={"diayn": discovery}) as training:
        teacher = training.teacher
        training.run_until(lambda: not teacher.is_discovering)
        skills = np.arange(EPISODES) % teacher.skills
        tasks = teacher.space.tasks({"skill": each, "real_reward": False, "x": 0, "y": 0} for each in skills)
        paths, random_paths = (_room.play(training, tasks, random)[0] for random in (False, True))
        beliefs = training.env.batch.model.log_probabilities(paths.reshape(-1, 2).astype(np.float32))
        beliefs = beliefs.reshape(*paths.shape[:2], -1)
        by_state, by_episode = (
            float((each.argmax(axis=-1) == skills).mean()) for each in (beliefs, beliefs.sum(axis=0))
        )
        tuned = _room.fine_tune(training, LEVEL, budget, EPISODES)
    settings |= {"teacher_options": {"diayn": {"discovery_steps": 0}}, "learner_options": SCRATCH_OPTIONS}
    with training_on(room, **settings) as training:
        scratch = _room.fine_tune(training, LEVEL, budget, EPISODES)
    return Record(skills, paths, random_paths, by_state, by_episode, tuned, scratch)


def reproduce(setup: Setup) -> Outcome:
    seeds = setup.seeds(SEEDS)
    records = parallel_map(run, [(seed, setup.quick) for seed in seeds])
    details: dict[str, Any] = {
        "state_accuracy": [each.state_accuracy for each in records],
        "episode_accuracy": [each.episode_accuracy for each in records],
        "area": [area(each.paths) for each in records],
        "random_area": [area(each.random_paths) for each in records],
    }
    tuned, scratch = [each.tuned for each in records], [each.scratch for each in records]
    ratios = np.divide(details["area"], details["random_area"])
    claims = [
        Claim(
            "From one state of a fresh episode, the skill is told at least 80% of the time",
            "distinct skills, shown in pictures",
            f"{percent(details['state_accuracy'])}; "
            f"from a whole episode {percent(details['episode_accuracy'])}",
            bool(np.mean(details["state_accuracy"]) >= 0.8),
        ),
        Claim(
            "The skills cover at least twice the area of a random policy",
            "skills move away from each other",
            f"{percent(details['area'])} against {percent(details['random_area'])} of the room: "
            + interval(ratios, ".1f", " times"),
            bool(ratios.mean() >= 2),
        ),
        Claim(
            "The best skill fine-tunes to 90% on a far goal in fewer steps than training from scratch",
            "faster than from scratch",
            _room.both_arrivals(tuned, scratch, LEVEL),
            _room.step_ratio(tuned, scratch, LEVEL) < 1,
        ),
        _room.claim_with_discovery(tuned, scratch, LEVEL),
    ]
    scale = (
        f"Seeds: {len(seeds)}. {records[0].skills.max() + 1} skills on the room's true position, by PPO for "
        f"{tuned[0].discovery_steps:,} steps. The paper trains SAC, mostly on MuJoCo bodies."
    )
    details |= _room.curve_details(tuned, scratch)
    return Outcome(claims, _figure(records), scale, details)


def _figure(records: list[Record]) -> Figure:
    figure = Figure(figsize=(12, 4.1), layout="constrained")
    learnt, random, curves = figure.subplots(1, 3)
    first = records[0]
    for episode, skill in enumerate(first.skills):
        learnt.plot(*first.paths[:, episode].T, color=colormaps["tab20"](skill % 20), linewidth=0.6)
    random.plot(*first.random_paths.transpose(2, 0, 1), color="grey", linewidth=0.4)
    for axes, title in ((learnt, "The first seed's skills"), (random, "A random policy")):
        axes.set(title=f"{title}: {EPISODES} episodes", xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect=1)
    arms = {"best skill": [each.tuned for each in records], "scratch": [each.scratch for each in records]}
    _room.draw_curves(curves, arms, LEVEL)
    curves.set_title("A sparse reward at (0.8, −0.6)")
    return figure

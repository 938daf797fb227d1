"""What each teacher does for a simulated learner."""

import gc
import tracemalloc

import numpy as np
import pytest
from chain_student import LEVELS, SPACE, episodes_to_master

import currl

TSCL = ["tscl-online", "tscl-naive", "tscl-window", "tscl-sampling"]
BANDITS = [*TSCL, "exp3s", "learnability"]
STAGES = ["staged", "naive", "combined"]
NO_BETTER = {  # see docs/results/chain.md
    ("naive", "evaluation"),
    ("combined", "evaluation"),
}


def median_episodes(name, style):
    return np.median([episodes_to_master(name, seed, style) for seed in range(3)])


@pytest.fixture(scope="module")
def uniform_episodes():
    episodes = median_episodes("uniform", "flags")  # it ignores scores, so their style does not matter
    assert episodes < 60_000
    return episodes


@pytest.mark.parametrize(
    ("name", "style"),
    [
        (name, style)
        for name in ["auto", *BANDITS, *STAGES]
        for style in ("flags", "returns", "evaluation")
        if (name, style) not in NO_BETTER
    ],
)
def test_a_curriculum_beats_uniform_on_a_chain(name, style, uniform_episodes):
    assert median_episodes(name, style) < 0.8 * uniform_episodes


def test_the_target_alone_teaches_nothing_on_a_chain():
    assert episodes_to_master("target", 0, cap=10_000, target={"level": LEVELS - 1}) == 10_000


@pytest.mark.parametrize("name", [*TSCL, "exp3s"])
def test_forgetting_draws_attention_only_with_absolute_progress(name):
    pool, attention = SPACE.from_codes(np.arange(LEVELS)[:, None]), {}
    for absolute in (True, False):
        teacher = currl.make_teacher(name, SPACE, 0, absolute=absolute)
        for fading in np.append(np.ones(20), np.linspace(1, 0.5, 20)):
            teacher.tell(pool, np.where(pool["level"] == 3, fading, 1))
        attention[absolute] = np.mean(teacher.ask(1000)["level"] == 3)
    assert attention[True] > 0.5 and attention[False] < 0.02


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("name", BANDITS)
def test_a_bandit_gives_the_target_its_share(name, batch):
    space = currl.TaskSpace(level=currl.Int(0, 999))
    teacher = currl.make_teacher(name, space, 0, target={"level": 700}, target_share=0.3)
    levels = np.concatenate([teacher.ask(batch)["level"] for _ in range(1000 // batch)])
    assert np.mean(levels == 700) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("name", ["target", *STAGES])
def test_a_perfect_learner_ends_on_the_target(name):
    teacher = currl.make_teacher(name, SPACE, 0, target=[{"level": 3}, {"level": 7}])
    for _ in range(LEVELS):
        teacher.tell(teacher.ask(200), np.ones(200))
    levels = teacher.ask(1000)["level"]
    assert levels.max() == 7 and min(np.mean(levels == 3), np.mean(levels == 7)) > 0.35


def test_uniform_ignores_scores_and_target():
    teacher = currl.make_teacher("uniform", SPACE, 0, target={"level": 3})
    teacher.tell(teacher.ask(50), np.arange(50))
    assert np.bincount(teacher.ask(20_000)["level"]) / 1000 == pytest.approx(np.ones(LEVELS), abs=0.12)


@pytest.mark.parametrize("name", ["uniform", "mix", *BANDITS, *STAGES])
def test_memory_is_flat_when_feedback_never_arrives(name):
    teacher, held = currl.make_teacher(name, SPACE, 0), []
    teacher.tell(teacher.ask(1000), np.zeros(1000))
    gc.collect(1)
    tracemalloc.start()
    try:
        for asks in (5, 500):
            for _ in range(asks):
                teacher.ask(1000)
                teacher.tell(teacher.ask(1), [0])
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 100_000  # a byte for each lost task would be five times this

import heapq
import logging
import tomllib

import numpy as np
import pytest

import currl
from currl.teachers.drill import same

SPACE = currl.TaskSpace(size=currl.Int(1, 9))
LESSONS = [{"size": size} for size in range(1, 10)]


def staged(**options):
    options = {"lessons": LESSONS, "window_episodes": 10, "rehearsal": 0, **options}
    return currl.make_teacher("staged", SPACE, seed=0, **options)


def play(teacher, scores, length=1):
    """One episode at a time. Returns the stage after each."""
    stages = []
    for score in scores:
        teacher.tell(teacher.ask(1), [score], length=[length])
        stages.append(teacher.stage)
    return stages


def play_side_by_side(teacher, n_envs, episode, episodes):
    """`episode(id)` is its score and length. Returns the steps played on each size."""
    under_way, now, steps = [], 0, np.zeros(10)
    for _ in range(episodes):
        while len(under_way) < n_envs:
            task = teacher.ask(1)
            score, length = episode(task.ids[0])
            heapq.heappush(under_way, (now + length, task.ids[0], task, score, length))
        now, _, task, score, length = heapq.heappop(under_way)
        teacher.tell(task, [score], length=[length])
        steps[task["size"]] += length
    return steps


def test_a_full_window_at_the_score_promotes():
    assert play(staged(), [1] * 20) == [0] * 9 + [1] * 10 + [2]
    assert play(staged(), [0, 0] + [1] * 9) == [0] * 10 + [1]
    assert play(staged(promote_score=-200), [-300] * 10 + [-100] * 5) == [0] * 14 + [1]


def test_a_low_score_demotes_but_not_below_the_first_lesson():
    assert play(staged(demote_score=0.2), [1] * 10 + [0] * 30) == [0] * 9 + [1] * 10 + [0] * 21


def test_without_a_rule_returns_promote_on_a_stall_and_a_success_rate_of_zero_never_does():
    assert play(staged(), [-50] * 40) == [0] * 39 + [1]
    assert play(staged(), range(2, 100))[-1] == 0
    assert play(staged(), [0] * 100)[-1] == 0


def test_earlier_lessons_are_rehearsed_evenly_and_do_not_count():
    teacher = staged(rehearsal=0.3)
    teacher.stage = 3
    tasks = teacher.ask(4000)
    assert np.bincount(tasks["size"])[1:] / 4000 == pytest.approx([0.1, 0.1, 0.1, 0.7], abs=0.02)
    teacher.tell(tasks, tasks["size"] < 4)
    for _ in range(50):
        task = teacher.ask(1)
        teacher.tell(task, task["size"] < 4)
    assert teacher.metrics() == {"stage": 3, "stage_score": 0}


def test_an_evaluation_counts_only_where_it_lies_in_the_lesson():
    teacher, pool = staged(window_episodes=1), SPACE.tasks(LESSONS)
    teacher.tell(pool, pool["size"] > 1)
    assert teacher.stage == 0
    teacher.tell(pool, pool["size"] == 1)
    assert teacher.stage == 1


def test_default_lessons_rise_to_the_target_from_either_end():
    for options, expected in [
        ({"target": {"size": 4}}, [{1}, {2}, {3}, {4}]),
        ({"target": {"size": (7, 8)}, "descending": ["size"]}, [{9}, {8}, {7}, {7, 8}]),
    ]:
        teacher, sizes = staged(lessons=None, **options), []
        for stage in range(teacher.n_stages):
            teacher.stage = stage
            sizes.append(set(teacher.ask(50)["size"]))
        assert sizes == expected


def test_every_option_can_be_written_in_toml():
    options = tomllib.loads("""
        promote_score = 0.5
        demote_score = 0.1
        window_episodes = 2
        rehearsal = 0
        target = { size = 9, map = "c" }
        lessons = [
            { size = [1, 2], map = ["a", "b"], promote_steps = 1e2, promote_score = 2 },
            { tasks = [{ size = 4, map = "a" }, { size = 6, map = "c" }], window_episodes = 3 },
        ]
    """)
    space = currl.TaskSpace(size=currl.Int(1, 9), map=currl.Choice(["a", "b", "c"]))
    teacher = currl.make_teacher("staged", space, 0, **options)
    assert play(teacher, [1] * 7, length=25) == [0, 0, 0, 1, 1, 1, 2]
    for teacher.stage, expected in enumerate([{"1a", "1b", "2a", "2b"}, {"4a", "6c"}, {"9c"}]):
        assert {f"{task['size']}{task['map']}" for task in teacher.ask(99)} == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lessons": []}, "list of dicts"),
        ({"lessons": {"size": 1}}, "list of dicts"),
        ({"lessons": [{"size": 1}, {"size": 10}]}, r"lessons\[1\].*between 1 and 9"),
        ({"lessons": [{"size": 1, "promote_step": 5}]}, "Did you mean 'promote_steps'"),
        ({"lessons": [{"size": 1, "tasks": {"size": 2}}]}, "under 'tasks'"),
        ({"promote_score": 0.5, "demote_score": 0.5}, "must be below promote_score"),
        ({"promote_steps": 0.5}, "whole number"),
        ({"descending": ["size"]}, "only the default lessons"),
    ],
)
def test_bad_lessons_are_named(options, message):
    with pytest.raises(currl.CurrlError, match=message):
        staged(**options)


def test_every_change_is_logged_with_its_reason(caplog):
    """ML-Agents 713 and 1028: nobody can tell when or why a lesson changed."""
    teacher = staged(demote_score=0.2)
    with caplog.at_level(logging.INFO, "currl"):
        play(teacher, [1] * 10 + [0] * 10)
        teacher.stage = 4
    assert caplog.messages == [
        "Stage 0 -> 1 ({'size': 2}) after 10 episodes: mean score 1 reached 0.9",
        "Stage 1 -> 0 ({'size': 1}) after 20 episodes: mean score 0 is below 0.2",
        "Stage 0 -> 4 ({'size': 5}) after 20 episodes: set by hand",
    ]


def test_the_unmet_condition_is_shown():
    """ML-Agents 713 and 1028: promotion never comes, and nothing says why."""
    teacher = staged(promote_score=0.8, promote_steps=1000)
    play(teacher, [1, 0, 0, 0], length=30)
    needs = "stage 0 needs mean score 0.8 (now 0.25 over 4/10 episodes) or 1,000 steps (now 120)"
    assert teacher.status() == needs
    teacher.tell(teacher.ask(3)[1:], [1, 1], length=[0, 0])
    assert teacher.status() == f"{needs}; 2 results wait for earlier episodes"


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize("rule", [{}, {"promote_steps": 10}])
def test_episodes_of_an_old_stage_cannot_promote(batch, rule):
    """ML-Agents 713 and 1028: episodes still under way at a promotion skip the next lesson."""
    teacher = staged(**rule)
    old = teacher.ask(50)
    assert play(teacher, [1] * 10)[-1] == 1
    for start in range(0, 50, batch):
        teacher.tell(old[start : start + batch], np.ones(batch), length=np.ones(batch))
    assert teacher.metrics() == {"stage": 1} and set(teacher.ask(20)["size"]) == {2}


def test_one_large_batch_moves_one_stage():
    """ML-Agents 713 and 1028: a lesson is skipped."""
    teacher = staged()
    teacher.tell(teacher.ask(500), np.ones(500))
    assert teacher.stage == 1


@pytest.mark.parametrize("n_envs", [1, 16, 256])
def test_a_success_rate_means_the_same_for_any_number_of_environments(n_envs):
    """ML-Agents 5400. Successes end first, so in order of arrival 70% looks like 100%."""
    luck = np.random.default_rng(0).random(2000)
    for rate, promotes in [(0.7, False), (0.97, True)]:
        teacher = staged(window_episodes=100, rehearsal=0.1)
        teacher.stage = 1
        play_side_by_side(teacher, n_envs, lambda i, rate=rate: (1, 5) if luck[i] < rate else (0, 200), 1500)
        assert (teacher.stage > 1) == promotes


@pytest.mark.parametrize("n_envs", [1, 16])
def test_steps_are_environment_steps_for_any_number_of_environments(n_envs):
    """ML-Agents 5400 and Isaac Lab 3444: steps, vector steps and episodes are confused."""
    teacher = staged(promote_steps=3000)
    steps = play_side_by_side(teacher, n_envs, lambda i: (0, 5 + i % 11), 1100)
    assert teacher.stage == 3
    assert ((steps[1:4] >= 3000) & (steps[1:4] < 3000 + 15 * n_envs)).all()  # episodes under way are finished


@pytest.mark.parametrize(
    ("vague", "exact"), [("window", "window_episodes"), ("patience", "patience_episodes")]
)
def test_units_are_in_the_names(vague, exact):
    """ML-Agents 5400."""
    with pytest.raises(currl.CurrlError, match=exact):
        staged(**{vague: 5})


def test_lost_feedback_delays_a_promotion_but_never_blocks_it():
    teacher = staged()
    for _ in range(15):
        teacher.tell(teacher.ask(2)[1:], [1])
    assert teacher.stage == 0
    for _ in range(5):
        teacher.tell(teacher.ask(2)[1:], [1])
    assert teacher.stage == 1


def test_a_nan_return_is_refused_and_promotion_goes_on():
    """Syllabus: one NaN return stalls promotion for good."""
    teacher = staged()
    play(teacher, [1] * 5)
    task, before = teacher.ask(1), teacher.state_dict()
    with pytest.raises(currl.CurrlError, match=r"task \{'size': 1\} is NaN"):
        teacher.tell(task, [np.nan])
    assert same(teacher.state_dict(), before)
    assert play(teacher, [1] * 10)[-1] == 1


def test_the_first_episode_after_loading_uses_the_saved_stage():
    """ML-Agents 349 and 2993: a resumed run starts at the wrong lesson."""
    teacher, resumed = staged(), staged()
    play(teacher, [1] * 37)
    resumed.ask(1)
    resumed.load_state_dict(teacher.state_dict())
    assert resumed.status() == teacher.status() and resumed.ask(1)[0] == {"size": 4}
    with pytest.raises(currl.CurrlError, match="lessons it had"):
        staged(lessons=LESSONS[:2]).load_state_dict(teacher.state_dict())

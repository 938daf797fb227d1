import numpy as np
import pytest

import currl
from currl.teachers.self_play import ALICE, alice_rewards

SPACE = currl.TaskSpace(size=currl.Int(1, 9))


def test_alice_earns_bobs_extra_steps():
    assert alice_rewards(np.array([3, 5, 9]), np.array([10, 5, 2]), 0.1) == pytest.approx([0.7, 0, 0])


def test_games_and_target_episodes_come_in_their_shares_from_their_regions():
    teacher = currl.make_teacher("self-play", SPACE, 0, target={"size": 9}, games={"size": (1, 3)})
    tasks = teacher.ask(5000)
    is_game = tasks.player == ALICE
    assert is_game.mean() == pytest.approx(0.8, abs=0.02)
    assert set(tasks["size"][is_game]) == {1, 2, 3} and set(tasks["size"][~is_game]) == {9}


def test_the_tally_keeps_games_and_target_episodes_apart():
    teacher = currl.make_teacher("self-play", SPACE, 0)
    teacher.tell(
        teacher.ask(3), [1, 0, 7], alice_steps=[2, 4, 0], bob_steps=[3, 9, 0], objects_touched=[0, 3, 0]
    )
    means = {"alice_steps": 3, "bob_steps": 6, "bob_success": 0.5, "objects_touched": 1.5}
    assert teacher.metrics() == {"games": 2, "target_episodes": 1, "target_score": 7, **means}
    assert teacher.status() == "Alice takes 3.0 steps; Bob wins 50%"


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "undo"},
        {"alice": "clever"},
        {"target_share": 20},
        {"max_steps": 1},
        {"reward_scale": 0},
        {"alice_options": 3},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(currl.CurrlError, match=f"(?i){next(iter(options))}"):
        currl.make_teacher("self-play", SPACE, **options)

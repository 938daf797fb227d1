"""What the teacher is told about an episode."""

import gymnasium
import numpy as np
import pytest
from echo_env import Driver, Echo, Ledger, length_of
from gymnasium import wrappers
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

import currl
from currl import CurrlError

some_layouts = pytest.mark.parametrize("layout", ["single", "serial", "sync-NextStep", "sync-SameStep"])


def reporting(report):
    class Reports(Echo):
        def step(self, action):
            *result, info = super().step(action)
            return *result, {**info, **report(self.level)}

    return Reports


def scores(layout, env, steps=20, **options):
    teacher = Ledger()
    with Driver(layout, env, teacher, **options) as driver:
        driver.reset()
        driver.run(steps)
    assert teacher.told > 4
    return {each["level"]: each["score"] for each in teacher.heard}


@some_layouts
@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (None, lambda level: level > 2),
        ("return", lambda level: level),
        ("half", lambda level: level / 2),
        (lambda info: info["half"] + info["task"]["level"], lambda level: 1.5 * level),
        (lambda info: info["episode"]["r"] / info["episode"]["l"], lambda level: level / length_of(level)),
    ],
)
def test_a_score_is_success_a_key_or_a_function(layout, score, expected):
    """ML-Agents 4585: no custom promotion metric."""
    told = scores(layout, reporting(lambda level: {"is_success": level > 2, "half": level / 2}), score=score)
    assert told == {level: expected(level) for level in told}


@pytest.mark.parametrize("make", [currl.make_vec_env, currl.make_vector_env, currl.TeacherEnv])
def test_a_missing_key_or_signal_is_an_error_before_training(make):
    """ML-Agents 4585: a missing key must be an error."""
    with pytest.raises(CurrlError, match=r"The score is not in.*Did you mean 'played'"):
        make(Echo, Ledger(), score="playd")
    with pytest.raises(CurrlError, match=r"signal that the teacher needs is not in.*'distance'"):
        make(Echo, Ledger(needs=("distance",)))


def test_a_signal_comes_from_the_last_info():
    teacher = Ledger(needs=("played", "return"))
    with Driver("serial", Echo, teacher) as driver:
        driver.reset()
        driver.run(10)
    assert [(each["played"], each["return"]) for each in teacher.heard] == [
        (each["level"], each["level"]) for each in teacher.heard
    ]
    assert teacher.told > 4


def test_an_optional_signal_is_supplied_if_it_is_at_hand():
    teacher = Ledger()
    teacher.uses = ("length", "distance")
    with Driver("single", Echo, teacher) as driver:
        driver.reset()
        driver.run(3)
    assert [(each["length"], "distance" in each) for each in teacher.heard] == [(1, False), (2, False)]


def test_success_flags_are_never_mixed_with_returns():
    only_on_success = reporting(lambda level: {"is_success": True} if level % 3 == 0 else {})
    told = scores("single", only_on_success)
    assert told == {level: level % 3 == 0 for level in told}
    with pytest.raises(CurrlError, match="in some episodes only"):
        scores("single", reporting(lambda level: {"is_success": True} if level == 3 else {}))


@some_layouts
@pytest.mark.parametrize(
    "rescale",
    [
        lambda env: wrappers.TransformReward(env, lambda reward: -reward),
        lambda env: Monitor(wrappers.ClipReward(wrappers.NormalizeReward(env), -1, 1)),
        lambda env: wrappers.TimeLimit(wrappers.ClipReward(wrappers.RecordEpisodeStatistics(env), 0, 1), 9),
    ],
)
def test_reward_wrappers_do_not_change_the_score(layout, rescale):
    """SB3 798: reward wrappers change what is recorded."""
    told = scores(layout, lambda: rescale(Echo()))
    assert told == {level: level for level in told}


def test_vec_normalize_does_not_change_the_score():
    """SB3 798: reward wrappers change what is recorded."""
    teacher = Ledger()
    env = VecNormalize(currl.make_vec_env(Echo, teacher, 2))
    env.reset()
    assert max(env.step([0, 0])[1].max() for _ in range(50)) <= 10 < teacher.heard[-1]["score"]
    assert all(each["score"] == each["level"] for each in teacher.heard)


class ReusesItsBuffers(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Echo())
        self.observation = np.zeros(3, np.float32)
        self.info = {"state": {"observation": self.observation}}

    def reset(self, **kwargs):
        self.observation[:] = self.env.reset(**kwargs)[0]
        return self.observation, {}

    def step(self, action):
        self.observation[:], *result, _ = self.env.step(action)
        return self.observation, *result, self.info


@some_layouts
def test_the_reset_cannot_change_the_last_info(layout):
    told = scores(layout, ReusesItsBuffers, score=lambda info: info["state"]["observation"][0])
    assert told == {level: level for level in told}


def test_later_steps_cannot_change_what_the_learner_was_given():
    env = currl.make_vec_env(ReusesItsBuffers, Ledger())
    env.reset()
    results = [env.step([0]) for _ in range(3)]
    assert [each[3][0]["state"]["observation"][:2].tolist() for each in results] == [[0, 1], [1, 1], [1, 2]]
    assert [each[0][0, :2].tolist() for each in results] == [[1, 0], [1, 1], [2, 0]]
    assert results[0][3][0]["terminal_observation"][:2].tolist() == [0, 1]

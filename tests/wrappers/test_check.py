"""`check_env` on environments with one planted fault each, and on good ones."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import currl
from currl import Array, Choice, CurrlError, Float, Index, Int, TaskSpace
from currl.wrappers import check

SPACE = TaskSpace(distance=Int(2, 5))
check_env = functools.partial(currl.check_env, steps=2000)


class Walk(gymnasium.Env):
    """Ten steps to get `distance` cells to the right. `fault` plants one mistake."""

    observation_space = spaces.Box(-99, 99, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, distance=3, colour=0, fault=None):
        self.distance, self.colour, self.fault = distance, colour, fault
        self.own_generator = np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0 if self.fault == "one seed" else seed)
        if self.fault == "spaces":
            self.action_space = spaces.Discrete(self.distance)
        if self.fault == "crash" and self.distance == 5:
            raise IndexError("off the map")
        self.position = self.time = 0
        self.noise = (self.own_generator if self.fault == "seed" else self.np_random).random()
        return np.array([0, self.noise], np.float32), {}

    def step(self, action):
        self.time += 1
        self.position = max(self.position + 2 * action - 1, 0)
        arrived = self.position >= self.distance and self.fault != "endless"
        reward = np.nan if self.fault == "nan" and self.distance == 4 else float(arrived)
        observation = np.array([self.position, self.noise], np.float32)
        return observation, reward, arrived, self.time == 10 and self.fault != "endless", {"x": self.position}


def faults(findings):
    return [(finding.kind, finding.message) for finding in findings if finding.is_fault]


@pytest.mark.parametrize("apply", ["attributes", "kwargs"])
def test_a_good_environment_has_no_findings(apply):
    assert check_env(Walk, SPACE, apply) == []


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"apply": "options"}, "no-effect", ["does not read", "apply='attributes'"]),
        ({"space": TaskSpace(distance=Int(2, 5), colour=Float(0, 1))}, "no-effect", ["'colour'", "drop it"]),
        ({"space": TaskSpace(colour=Array(3, 0, 1)), "apply": "attributes"}, "no-effect", ["apply='kwargs'"]),
        ({"apply": lambda env, task: None}, "no-effect", ["'distance'", "apply function"]),
        ({"fault": "spaces"}, "spaces", ["'distance': 2", "action spaces", "pad or crop"]),
        ({"score": "is_success"}, "score", ["'is_success'", "Choose from", "x"]),
        ({"score": lambda info: info["y"]}, "score", ["KeyError('y')", "one of its keys"]),
        ({"score": lambda info: "good"}, "score", ["one number"]),
        ({"score": lambda info: 1}, "score", ["scored 1", "pass a score="]),
        ({"fault": "nan", "space": TaskSpace(distance=Int(3, 4))}, "score", ["{'distance': 4} is nan"]),
        ({"fault": "seed"}, "seed", ["two different episodes", "self.np_random"]),
        (
            {"fault": "one seed", "space": TaskSpace(seed=Index(99)), "apply": "seed"},
            "seed",
            ["reset(seed=seed)"],
        ),
        ({"fault": "crash"}, "setup", ["off the map", "{'distance': 5}", "narrow"]),
        (
            {"space": TaskSpace(distanse=Int(2, 5)), "apply": "attributes"},
            "setup",
            ["Did you mean 'distance'"],
        ),
    ],
)
def test_each_fault_is_found_alone_with_its_fix(arguments, kind, words):
    arguments = {"space": SPACE, "apply": "kwargs", **arguments}
    ((found, message),) = faults(
        check_env(Walk, env_kwargs={"fault": arguments.pop("fault", None)}, **arguments)
    )
    assert found == kind
    assert [word for word in words if word not in message] == []


def test_a_space_where_nothing_ever_scores_is_a_fault():
    assert "scored 0" in dict(faults(check_env(Walk, TaskSpace(distance=Int(20, 30)), "kwargs")))["score"]


def test_episodes_that_never_end(monkeypatch):
    monkeypatch.setattr(check, "LONGEST_EPISODE", 50)
    found = dict(faults(check_env(Walk, SPACE, "kwargs", env_kwargs={"fault": "endless"})))
    assert "max_episode_steps" in found["score"]


def test_ranges_that_always_or_never_score_are_notes():
    never, always = check_env(Walk, TaskSpace(distance=Choice([0, 3, 11, 12])), "kwargs")
    assert (never.kind, never.is_fault, always.kind, always.is_fault) == ("range", False, "range", False)
    assert "never scored above 0 where distance is 11 or 12 (" in never.message
    assert "always scored the best seen, 1, where distance is 0 (" in always.message
    (never,) = check_env(Walk, TaskSpace(distance=Int(2, 41)), "kwargs")
    assert "distance is 12 to 41 (" in never.message


def test_a_deterministic_environment_gets_only_a_note():
    (note,) = check_env(Walk, SPACE, "kwargs", env_kwargs={"fault": "one seed"})
    assert (note.kind, note.is_fault) == ("seed", False)


def test_a_normaliser_is_not_taken_for_an_ignored_seed():
    assert check_env(lambda: gymnasium.wrappers.NormalizeObservation(Walk()), SPACE, "attributes") == []


def test_key_door_light_has_a_hard_end_and_no_fault():
    (note,) = currl.check_env("currl/KeyDoorLight-v0")
    assert str(note).startswith("note (range): A random policy never scored above 0 where size is ")


def test_cartpole_is_clean_and_its_unused_attribute_is_found():
    space = {"gravity": Float(5, 20), "length": Float(0.2, 2)}
    assert check_env("CartPole-v1", TaskSpace(**space), "attributes") == []
    ((kind, message),) = faults(
        check_env("CartPole-v1", TaskSpace(**space, screen_width=Int(9, 99)), "attributes")
    )
    assert kind == "no-effect" and "'screen_width'" in message


def test_random_actions_do_not_share_the_environments_random_numbers():
    class Guess(Walk):
        def reset(self, **kwargs):
            gymnasium.Env.reset(self, **kwargs)
            self.coin = self.np_random.integers(2)
            return np.float32([self.distance, self.coin]), {}

        def step(self, action):
            return np.zeros(2, np.float32), float(action == self.coin), True, False, {}

    assert check_env(Guess, SPACE, "kwargs") == []


def test_running_out_of_time_is_said():
    (note,) = check_env(Walk, SPACE, "kwargs", max_seconds=0)
    assert (note.kind, note.is_fault) == ("unfinished", False)


def test_a_space_is_needed():
    with pytest.raises(CurrlError, match="Pass it as `space`"):
        check_env("CartPole-v1")

"""Each way for a task to reach an environment, and the mistakes that are caught before training."""

import copy
import warnings

import gymnasium
import numpy as np
import pytest
from echo_env import SPACE, Driver, Echo, Ledger
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

import currl
from currl import Choice, CurrlError, Float, Index, Int, TaskSpace
from currl.wrappers import apply as apply_module

pytestmark = pytest.mark.filterwarnings("error:.*may ignore")


def wrap(env, apply="options", env_kwargs=None, **dimensions):
    teacher = currl.make_teacher("uniform", TaskSpace(**dimensions) if dimensions else SPACE, seed=0)
    return currl.make_vec_env(env, teacher, apply=apply, env_kwargs=env_kwargs, seed=0)


def test_options_keep_the_callers_own():
    class Keeps(Echo):
        def reset(self, *, seed=None, options=None):
            self.options = options
            return super().reset(seed=seed, options=options)

    env = currl.TeacherEnv(Keeps(), Ledger())
    env.reset(options={"low": 1})
    assert env.unwrapped.options == {"low": 1, "task": {"level": 0}}


@pytest.mark.parametrize("make", [currl.make_vec_env, currl.make_vector_env, currl.TeacherEnv])
def test_an_environment_that_never_reads_its_task_is_refused(make):
    teacher = currl.make_teacher("uniform", TaskSpace(gravity=Float(5, 20)))
    with pytest.raises(CurrlError, match=r"CartPoleEnv does not read \['gravity'\].*apply='attributes'"):
        make("CartPole-v1", teacher)


def reading(read):
    class Reads(Echo):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"task": {"level": read(options["task"])}})

    return Reads


@pytest.mark.parametrize(
    "read",
    [
        lambda task: task.get("level"),
        lambda task: task.pop("level"),
        lambda task: dict(task)["level"],
        lambda task: (lambda level: level)(**task),
        lambda task: copy.deepcopy(task)["level"],
        lambda task: next(iter(task.values())),
    ],
)
def test_every_way_of_reading_the_task_counts(read):
    env = wrap(reading(read))
    assert env.reset()[0, 0] == env.feed.playing["level"][0]


def test_a_task_may_be_read_while_stepping():
    class Late(Echo):
        def reset(self, *, seed=None, options=None):
            self.task = options["task"]
            return super().reset(seed=seed)

        def step(self, action):
            self.level = self.task["level"]
            return super().step(action)

    env = wrap(Late, level=Choice([3, 7]))
    env.reset()
    assert env.step([0])[0][0, 0] == env.feed.playing["level"][0]


def test_a_difference_that_random_episodes_seldom_meet_raises_no_alarm():
    maps = [["SFFF", "FHFH", "FFFH", "HFFG"], ["SFFF", "FHFH", "FFFH", "HFGF"]]
    with warnings.catch_warnings(record=True) as caught:
        wrap("FrozenLake-v1", "kwargs", {"is_slippery": False}, desc=Choice(maps))
    assert caught == []


def test_a_misspelt_dimension_is_not_read():
    with pytest.raises(CurrlError, match=r"does not read \['level'\]"):
        wrap(reading(lambda task: task.get("levle", 0)))
    with pytest.warns(UserWarning, match=r"did not read \['speed'\]"):
        wrap(Echo, level=Int(0, 9), speed=Float(0, 1))


@pytest.mark.parametrize(
    ("env", "apply"),
    [
        (reading(lambda task: 0 * task["level"]), "options"),
        (Echo, lambda env, task: None),
        (lambda level: Echo(), "kwargs"),
        (lambda level: gymnasium.wrappers.NormalizeObservation(Echo()), "kwargs"),
    ],
)
def test_a_task_that_arrives_and_changes_nothing_is_not_silent(env, apply):
    with pytest.warns(UserWarning, match="may ignore its task"):
        wrap(env, apply)


class Shadow(gymnasium.Wrapper):
    gravity = 0.0


def test_an_attribute_reaches_the_simulator_under_any_wrappers():
    """SB3 1573: an attribute is set on a wrapper, not on the simulator."""
    env = wrap(lambda: Shadow(gymnasium.make("CartPole-v1")), "attributes", gravity=Float(11, 20))
    for _ in range(3):
        env.reset()
        assert env.envs[0].unwrapped.gravity == env.feed.playing["gravity"][0]
    env.set_attr("force_mag", 3.0)
    assert env.envs[0].unwrapped.force_mag == 3.0


def test_a_misspelt_attribute_suggests_the_right_one():
    """SB3 1573: a misspelt attribute is set without a word."""
    with pytest.raises(CurrlError, match="Did you mean 'gravity'"):
        wrap("CartPole-v1", "attributes", gravty=Float(5, 20))


def test_derived_attributes_follow():
    """CartPole: setting `length` leaves `polemass_length` stale."""
    env = wrap("CartPole-v1", "attributes", length=Float(1, 2), masspole=Float(0.2, 1))
    for _ in range(3):
        env.reset()
        pole, task = env.envs[0].unwrapped, env.feed.playing[0]
        assert pole.polemass_length == task["masspole"] * task["length"]
        assert pole.total_mass == task["masspole"] + 1


class Chain(Echo):
    def __init__(self, level=2):
        super().__init__(level)
        self.scale = level
        self.double = 2 * level
        self.quadruple = 2 * self.double

    def observe(self):
        return super().observe() + np.float32(self.quadruple)


class Table(Echo):
    def __init__(self):
        super().__init__()
        self.size = 3
        self._fill()

    def _fill(self):
        self.cells = {}
        for cell in range(self.size):
            self.cells[cell] = 0


class Configures(Echo):
    def __init__(self, size=3):
        super().__init__()
        self.size, self.world = size, {}
        self.world.update(size=size)


class Board(Echo):
    def __init__(self, size=3):
        super().__init__()
        self.width = size
        self.marks = [0] * self.width
        self.n_marks = len(self.marks)

    def reset(self, **kwargs):
        self.marks = [0] * self.width
        return super().reset(**kwargs)


class Overwrites(Echo):
    def reset(self, **kwargs):
        self.level = 3
        return super().reset(**kwargs)


class ReadOnly(Echo):
    size = property(lambda self: 3)


@pytest.mark.parametrize("name", ["scale", "level"])  # the base class stores `level`
def test_a_chain_of_formulas_from_a_stored_argument_follows(name):
    env = wrap(Chain, "attributes", **{name: Int(5, 9)})
    env.reset()
    assert env.get_attr("quadruple") == [4 * env.feed.playing[name][0]]


def test_an_array_that_reset_only_refills_follows():
    class Refills(Echo):
        def __init__(self):
            super().__init__()
            self.cells = np.zeros(self.level)

        def reset(self, **kwargs):
            self.cells[:] = 0
            return super().reset(**kwargs)

    env = wrap(Refills, "attributes", level=Int(5, 9))
    env.reset()
    assert len(env.get_attr("cells")[0]) == env.feed.playing["level"][0]


@pytest.mark.parametrize(
    ("env", "dimensions", "message"),
    [
        (Table, {"size": Int(3, 5)}, "derives 'cells' from 'size'.*apply='kwargs'"),
        ("FrozenLake-v1", {"desc": Choice([["SG"], ["GS"]])}, "derives .* from 'desc'"),
        (CartPoleEnv, {"x_threshold": Float(1, 9)}, "derives 'observation_space'"),
        (Configures, {"size": Int(3, 5)}, "derives 'world' from 'size'"),
        (Board, {"width": Int(3, 5)}, "derives 'n_marks' from 'width'"),
        (Overwrites, {"level": Int(0, 9)}, "overwrites the attribute 'level'"),
        (ReadOnly, {"size": Int(3, 5)}, "read-only"),
    ],
)
def test_an_attribute_that_cannot_be_set_alone_is_refused(env, dimensions, message):
    """CartPole: an attribute that others derive from is changed silently into wrong physics."""
    with pytest.raises(CurrlError, match=message):
        wrap(env, "attributes", **dimensions)


class Counted(Echo):
    built = open = 0

    def __init__(self, level):
        super().__init__(level)
        Counted.built += 1
        Counted.open += 1

    def close(self):
        Counted.open -= 1


def test_kwargs_keeps_a_bounded_cache():
    env = wrap(Counted, "kwargs", level=Int(0, 3))
    Counted.built = 0
    for _ in range(50):
        env.reset()
    assert Counted.built == 3
    env.close()
    env = wrap(Counted, "kwargs")
    for _ in range(100):
        env.reset()
    assert Counted.open == apply_module.CACHED_ENVIRONMENTS
    env.close()
    assert Counted.open == 0


def test_episodes_do_not_depend_on_what_the_cache_holds(monkeypatch):
    def first_observations():
        env = wrap(Echo, "kwargs", level=Int(0, 5))
        return [env.reset()[0].tolist() for _ in range(30)]

    roomy = first_observations()
    monkeypatch.setattr(apply_module, "CACHED_ENVIRONMENTS", 2)
    assert first_observations() == roomy
    assert len({noise for _, _, noise in roomy}) == 30


IDS = ["CartPole-v0", "CartPole-v1"]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env", "name"),
    [(None, "env_id"), (None, "game"), (IDS[1], "game"), ("Acrobot-v1", "env_id"), (gymnasium.make, "game")],
)
def test_a_choice_of_environment_ids(env, name):
    with pytest.warns(UserWarning, match="may ignore"):  # a random policy never meets their time limits
        env = wrap(env, "kwargs", {"sutton_barto_reward": True}, **{name: Choice(IDS)})
    played = set()
    for _ in range(10):
        env.reset()
        assert env.get_attr("spec")[0].id == env.feed.playing[0][name]
        assert env.step([0])[1] == 0  # the keyword arrived
        played.add(env.feed.playing[0][name])
    assert played == set(IDS)


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env", "dimensions", "message"),
    [
        (None, {"a": Choice(IDS), "b": Choice(IDS)}, "Name the one that does env_id"),
        (None, {"game": Choice(["CartPole-v1", "CratPole-v1"])}, "Did you mean 'CartPole-v1'"),
        (None, {"game": Choice(["easy", "hard"])}, "must be an id or a factory"),
        ("Acrobot-v1", {"game": Choice(IDS)}, "pass env=None"),
        ("Pendulum-v1", {"gravity": Float(1, 9)}, "names of the task's dimensions"),
    ],
)
def test_kwargs_that_cannot_be_used(env, dimensions, message):
    with pytest.raises(CurrlError, match=message):
        wrap(env, "kwargs", **dimensions)


class Resized(Echo):
    def reset(self, **kwargs):
        _, info = super().reset(**kwargs)
        return np.zeros(3 + self.level, np.float32), info


class Redeclared(Echo):
    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.action_space = spaces.Discrete(2 + self.level)
        return result


@pytest.mark.parametrize(
    ("env", "apply", "dimensions", "message"),
    [
        ("FrozenLake-v1", "kwargs", {"map_name": Choice(["4x4", "8x8"])}, "'4x4'.*'8x8'.*observation spaces"),
        (
            None,
            "kwargs",
            {"id": Choice(["CartPole-v1", "Acrobot-v1"])},
            "(CartPole.*Acrobot|Acrobot.*CartPole)",
        ),
        (Redeclared, "options", {"level": Int(0, 4)}, "'level': 0.*'level': 4.*action spaces"),
        (Redeclared, "options", {"level": Choice([4])}, "is built with the spaces"),
        (Resized, "options", {"level": Int(0, 4)}, "'level': 4.*another shape.*'level': 0"),
    ],
)
def test_tasks_that_differ_in_their_spaces_are_refused_when_built(env, apply, dimensions, message):
    """SB3 205: tasks differ in observation or action space."""
    with warnings.catch_warnings(), pytest.raises(CurrlError) as raised:
        warnings.simplefilter("ignore")
        wrap(env, apply, **dimensions)
    raised.match(message.replace("'4x4'.*'8x8'", "('4x4'.*'8x8'|'8x8'.*'4x4')"))


@pytest.mark.parametrize("layout", ["serial", "sync-NextStep"])
def test_a_seed_is_a_task(layout):
    teacher = Ledger(TaskSpace(seed=Index(5)), needs=("trajectory",))
    with Driver(layout, "CartPole-v1", teacher, apply="seed") as driver:
        driver.reset(123)
        driver.run(40)
    assert len(teacher.heard) > 5
    for each in teacher.heard:
        assert np.array_equal(
            each["trajectory"][0], gymnasium.make("CartPole-v1").reset(seed=each["seed"])[0]
        )


@pytest.mark.parametrize(
    "dimensions", [{"a": Float(0, 1)}, {"a": Int(-1, 1)}, {"a": Index(2), "b": Index(2)}]
)
def test_seeds_are_whole_numbers(dimensions):
    with pytest.raises(CurrlError, match="one dimension of whole numbers"):
        wrap(Echo, "seed", **dimensions)


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("layout", ["single", "subproc"])
def test_a_function_applies_the_task_before_the_reset(layout):
    def double(env, task):
        env.unwrapped.level = 2 * task["level"]

    with Driver(layout, Echo, Ledger(), apply=double) as driver:
        driver.reset()
        infos = driver.run(20)
    assert [info["played"] for info in infos] == [2 * info["task"]["level"] for info in infos] != []


def test_a_teachers_environment_cannot_be_copied_into_a_worker():
    with pytest.raises(CurrlError, match="make_vec_env"):
        copy.deepcopy(currl.TeacherEnv(Echo(), Ledger()))

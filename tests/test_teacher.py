import subprocess
import sys

import numpy as np
import pytest

import currl
from currl import CurrlError
from currl.teachers.drill import same

SPACE = currl.TaskSpace(size=currl.Int(5, 9), map=currl.Choice(["cave", "maze"]))


class Recorder(currl.Teacher):
    state_fields = ("heard",)
    needs = ("length",)
    heard = None

    def propose(self, n):
        return self.space.sample(n, self.rng).marked(train=np.arange(n) % 2 == 0, player=1)

    def observe(self, tasks, scores, **signals):
        self.heard = {"ids": tasks.ids, "sizes": tasks["size"], "scores": scores.copy(), **signals}


def test_ids_count_up_and_marks_come_through():
    teacher = Recorder(SPACE)
    assert [teacher.ask(n).ids.tolist() for n in (1, 0, np.int64(3), 1)] == [[0], [], [1, 2, 3], [4]]
    tasks = teacher.ask(2)
    assert (tasks.train.tolist(), tasks.player.tolist()) == ([True, False], [1, 1])


@pytest.mark.parametrize("scores", [[1, 0], (True, False), np.float32([1, 0]), np.array([[1], [0]])])
def test_scores_reach_the_teacher_as_one_float_a_task_with_only_its_signals(scores):
    teacher = Recorder(SPACE)
    teacher.tell(teacher.ask(2), scores, length=[3, 4], value_loss=[0, 0])
    assert teacher.heard["scores"].dtype == np.float64 and teacher.heard["scores"].tolist() == [1, 0]
    assert teacher.heard["length"].tolist() == [3, 4] and "value_loss" not in teacher.heard
    assert teacher.told == 2


def test_a_dict_is_a_task_that_was_never_handed_out():
    teacher = Recorder(SPACE)
    teacher.tell({"map": "maze", "size": 7}, 0.5, length=3)
    assert (teacher.heard["ids"].tolist(), teacher.heard["sizes"].tolist()) == ([-1], [7])


@pytest.mark.parametrize("episode", [np.zeros((3, 2)), {"image": np.zeros((3, 2))}, [np.zeros(2), {}]])
def test_a_trajectory_of_any_layout_is_passed_on(episode):
    teacher = Recorder(SPACE)
    teacher.needs = ("trajectory",)
    teacher.tell(teacher.ask(1), [1], trajectory=[episode])
    assert teacher.heard["trajectory"][0] is episode


OTHER = currl.TaskSpace(size=currl.Int(0, 3))
BAD_CALLS = {
    r"score of task \{'size': \d, 'map': '\w+'\} is NaN": lambda t, tasks: t.tell(tasks, [1, np.nan]),
    "is NaN": lambda t, tasks: t.tell(tasks[:1], [np.nan]),
    "is -inf": lambda t, tasks: t.tell(tasks, [-np.inf, 0]),
    r"is -1.79\d*e\+308": lambda t, tasks: t.tell(tasks, np.nan_to_num([-np.inf, 0])),
    "must be a number": lambda t, tasks: t.tell(tasks, ["good", "bad"]),
    "Got 3 score values.* for 2 tasks": lambda t, tasks: t.tell(tasks, [1, 0, 1]),
    "Got 1 score values.* for 2 tasks": lambda t, tasks: t.tell(tasks, 1.0),
    "one length for each of the 2 tasks": lambda t, tasks: t.tell(tasks, [1, 0], length=[3]),
    "belong to": lambda t, tasks: t.tell(OTHER.sample(2), [1, 0]),
    "between 5 and 9": lambda t, tasks: t.tell([tasks[0], {"size": 10, "map": "cave"}], [1, 0]),
    "A task is a dict": lambda t, tasks: t.tell(7, 1.0),
    "number of tasks must be between": lambda t, tasks: t.ask(-1),
    "number of tasks must be a whole": lambda t, tasks: t.ask(2.5),
    "not 1000000000000": lambda t, tasks: t.ask(10**12),
    "This state is of Uniform": lambda t, tasks: t.load_state_dict(
        currl.make_teacher("uniform", OTHER).state_dict()
    ),
}


@pytest.mark.parametrize("name", ["staged", "tscl-window"])
@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_names_its_cause_and_changes_nothing(name, message):
    teacher = currl.make_teacher(name, SPACE, seed=0)
    tasks, before = teacher.ask(2), teacher.state_dict()
    with pytest.raises(CurrlError, match=message):
        BAD_CALLS[message](teacher, tasks)
    assert same(teacher.state_dict(), before)


def test_a_needed_signal_must_be_there_and_finite():
    teacher = Recorder(SPACE)
    with pytest.raises(CurrlError, match=r"tell\(tasks, scores, length=...\)"):
        teacher.tell(teacher.ask(1), [1])
    with pytest.raises(CurrlError, match=r"length of task .* is NaN"):
        teacher.tell(teacher.ask(1), [1], length=[np.nan])
    assert teacher.heard is None and teacher.told == 0


@pytest.mark.parametrize(
    ("name", "space", "options", "message"),
    [
        ("unifrom", SPACE, {}, "Unknown teacher 'unifrom'. Did you mean 'uniform'"),
        (["uniform"], SPACE, {}, "Unknown teacher"),
        ("staged", SPACE, {"promote_scor": 1}, "Unknown staged option.*Did you mean 'promote_score'"),
        ("uniform", SPACE, {"seed": -1}, "seed must be at least 0"),
        ("uniform", SPACE, {"target": {"size": 60}}, "between 5 and 9"),
        ("uniform", {"size": currl.Int(5, 9)}, {}, "needs a currl.TaskSpace"),
        ("exp3s", SPACE, {"epsilon": 2}, "epsilon must be between 0 and 1"),
        ("exp3s", SPACE, {"absolute": "false"}, "true or false"),
        ("tscl-online", SPACE, {"choice": "boltzman"}, "Did you mean 'boltzmann'"),
        ("tscl-online", SPACE, {"choice": "epsilon-greedy", "temperature": 1}, "no temperature"),
        ("tscl-window", SPACE, {"window": 10**9}, "exceed the limit"),
        ("learnability", SPACE, {"score_range": [1, 0]}, "low below high"),
        ("learnability", currl.TaskSpace(x=currl.Float(0, 1)), {}, "'x' is Float.*that can: auto, uniform"),
        ("exp3s", currl.TaskSpace(x=currl.Index(10**12)), {}, "at most 5,000,000.*Teachers that can"),
        ("naive", currl.TaskSpace(x=currl.Index(9)), {}, "easy to hard.*Teachers that can"),
    ],
)
def test_a_teacher_that_cannot_be_built_says_why(name, space, options, message):
    with pytest.raises(CurrlError, match=message):
        currl.make_teacher(name, space, **options)


def test_plain_teachers_need_neither_torch_nor_numba():
    program = (
        "import sys, currl; currl.make_teacher('uniform', currl.TaskSpace(size=currl.Int(1, 9))).ask(1);"
        "sys.exit(bool({'torch', 'numba'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

"""Curriculum learning on one small teacher interface. Names that need torch or numba load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from currl import envs as envs  # registers the Gymnasium ids
from currl.errors import CurrlError
from currl.tasks import Array, Choice, Float, Index, Int, Tasks, TaskSpace
from currl.tasks.states import Goal, Start
from currl.teacher import Teacher
from currl.teachers import make_teacher, register_teacher, teacher_names

if TYPE_CHECKING:  # so that editors and type checkers know the lazy names
    from currl import agents as agents
    from currl.experiments.comparing import compare as compare
    from currl.experiments.comparing import resume as resume
    from currl.experiments.reporting import report as report
    from currl.experiments.reproducing import reproduce as reproduce
    from currl.experiments.training import evaluate as evaluate
    from currl.experiments.training import train as train
    from currl.methods.problem import Problem as Problem
    from currl.supervised.data_problem import DataProblem as DataProblem
    from currl.teachers.conformance import check_teacher as check_teacher
    from currl.wrappers.callback import TeacherCallback as TeacherCallback
    from currl.wrappers.check import check_env as check_env
    from currl.wrappers.checkpoint import CheckpointCallback as CheckpointCallback
    from currl.wrappers.checkpoint import load_checkpoint as load_checkpoint
    from currl.wrappers.checkpoint import save_checkpoint as save_checkpoint
    from currl.wrappers.remote import serve_teacher as serve_teacher
    from currl.wrappers.sampler import TeacherSampler as TeacherSampler
    from currl.wrappers.single import TeacherEnv as TeacherEnv
    from currl.wrappers.vec_env import make_vec_env as make_vec_env
    from currl.wrappers.vector import make_vector_env as make_vector_env
    from currl.wrappers.walks import RandomWalk as RandomWalk

__version__ = "0.1.0"

_LAZY = {
    "check_env": "currl.wrappers.check",
    "check_teacher": "currl.teachers.conformance",
    "make_vec_env": "currl.wrappers.vec_env",
    "make_vector_env": "currl.wrappers.vector",
    "RandomWalk": "currl.wrappers.walks",
    "Problem": "currl.methods.problem",
    "DataProblem": "currl.supervised.data_problem",
    "train": "currl.experiments.training",
    "evaluate": "currl.experiments.training",
    "compare": "currl.experiments.comparing",
    "resume": "currl.experiments.comparing",
    "report": "currl.experiments.reporting",
    "serve_teacher": "currl.wrappers.remote",
    "reproduce": "currl.experiments.reproducing",
    "CheckpointCallback": "currl.wrappers.checkpoint",
    "save_checkpoint": "currl.wrappers.checkpoint",
    "load_checkpoint": "currl.wrappers.checkpoint",
    "TeacherEnv": "currl.wrappers.single",
    "TeacherCallback": "currl.wrappers.callback",
    "TeacherSampler": "currl.wrappers.sampler",
}
__all__ = ["Array", "Choice", "Float", "Goal", "Index", "Int", "Start", "TaskSpace", "Tasks"]
__all__ += ["CurrlError", "Teacher", "make_teacher", "register_teacher", "teacher_names"]
__all__ += _LAZY


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


def __getattr__(name: str) -> Any:
    if name == "agents":
        return importlib.import_module("currl.agents")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)

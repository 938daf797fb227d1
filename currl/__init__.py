"""Curriculum learning on one small teacher interface. Names that need torch or numba load on first use."""

import importlib
from typing import Any

from currl import envs as envs  # registers the Gymnasium ids
from currl.errors import CurrlError as CurrlError
from currl.tasks import Array as Array
from currl.tasks import Choice as Choice
from currl.tasks import Float as Float
from currl.tasks import Index as Index
from currl.tasks import Int as Int
from currl.tasks import Tasks as Tasks
from currl.tasks import TaskSpace as TaskSpace
from currl.tasks.states import Goal as Goal
from currl.tasks.states import Start as Start
from currl.teacher import Teacher as Teacher
from currl.teachers import make_teacher as make_teacher
from currl.teachers import register_teacher as register_teacher
from currl.teachers import teacher_names as teacher_names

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


def __getattr__(name: str) -> Any:
    if name == "agents":
        return importlib.import_module("currl.agents")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)

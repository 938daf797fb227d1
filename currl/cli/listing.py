"""`currl list`."""

import inspect
from collections.abc import Iterator

from currl.cli.output import print_table
from currl.errors import unknown

Rows = Iterator[tuple[str, ...]]


def list_names(name: str | None = None) -> None:
    """List the teachers, built-in environments, learners and reproductions, or describe one teacher.

    Parameters
    ----------
    name
        teachers, environments, learners or reproductions, for that list alone. Or a teacher's name.
    """
    from currl.teachers import TEACHERS

    if name is None:
        for rows in (_teachers, _environment_names, _learners, _reproductions):
            print_table(list(rows()))
        print("`currl list TEACHER` describes one teacher, and `currl list environments` gives their tasks.")
    elif name in _LISTS:
        print_table(list(_LISTS[name]()))
    elif name in TEACHERS:
        teacher = TEACHERS[name]
        print(
            *filter(None, (inspect.getdoc(inspect.getmodule(teacher)), inspect.getdoc(teacher))), sep="\n\n"
        )
        if options := _options(name):
            print_table([("option", "default"), *((key, repr(value)) for key, value in options.items())])
            print(f"Set one with --set teacher.{next(iter(options))}=VALUE.")
    else:
        raise unknown("list or teacher", name, [*_LISTS, *TEACHERS.names()])


def _options(name: str) -> dict[str, object]:
    """With those of its method, which a run takes too."""
    from currl.methods.problem import Problem
    from currl.tasks import Index, TaskSpace

    return Problem(None, space=TaskSpace(task=Index(1))).teacher_settings(name)


def _teachers() -> Rows:
    from currl.problem import keyword_defaults
    from currl.teachers import TEACHERS

    yield "teacher", "options"
    yield from ((name, ", ".join(keyword_defaults(TEACHERS[name]))) for name in TEACHERS.names())


def _environment_names() -> Rows:
    """Their tasks would take seconds more, since some of them import torch."""
    from currl.experiments.problems import PROBLEMS

    yield ("environment",)
    yield from ((name,) for name in PROBLEMS.names())


def _environments() -> Rows:
    from currl.experiments.problems import PROBLEMS

    yield "environment", "tasks"
    yield from ((name, repr(PROBLEMS[name].space)) for name in PROBLEMS.names())


def _learners() -> Rows:
    from currl.methods.learners import LEARNERS

    yield "learner", "class"
    yield from ((name, each.path) for name, each in LEARNERS.items())


def _reproductions() -> Rows:
    from currl.experiments.reproducing import reproduction_names

    yield "reproduction", "shows"
    yield from reproduction_names().items()


_LISTS = {
    "teachers": _teachers,
    "environments": _environments,
    "learners": _learners,
    "reproductions": _reproductions,
}

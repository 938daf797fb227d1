"""`currl list`."""

from currl.cli.output import print_table


def list_names() -> None:
    """List the teachers, built-in environments, learners and reproductions."""
    from currl.experiments.problems import PROBLEMS
    from currl.experiments.reproducing import reproduction_names
    from currl.methods.learners import LEARNERS
    from currl.problem import keyword_defaults
    from currl.teachers import TEACHERS

    teachers = [[name, ", ".join(keyword_defaults(TEACHERS[name]))] for name in TEACHERS.names()]
    print_table([["teacher", "options"], *teachers])
    print_table(
        [["environment", "tasks"], *([name, repr(PROBLEMS[name].space)] for name in PROBLEMS.names())]
    )
    print_table([["learner", "class"], *([name, each.path] for name, each in LEARNERS.items())])
    print_table([["reproduction", "shows"], *reproduction_names().items()])

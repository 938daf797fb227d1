"""`currl check`."""

import shutil
import textwrap

from currl.cli.runs import Env
from currl.errors import CurrlError


def check(env: Env, *, steps: int = 20_000, max_seconds: float = 60.0) -> int:
    """Find what would waste a run, with a random policy. The exit status is 1 if there is a fault.

    Parameters
    ----------
    steps
        About how many steps each search takes before it gives up.
    max_seconds
        About how long the whole check may take.
    """
    from currl.experiments.problems import load_problem
    from currl.methods.problem import Problem
    from currl.teachers import teacher_names
    from currl.wrappers.check import check_env

    problem = load_problem(env)
    if not isinstance(problem, Problem):
        raise CurrlError(f"{env} has no environment to check. Name one, or go straight to `currl train`.")
    arguments = problem.env, problem.space, problem.apply, problem.score, problem.env_kwargs
    findings = check_env(*arguments, steps=steps, max_seconds=max_seconds)
    width = min(shutil.get_terminal_size().columns, 110)
    faults, lines = sum(finding.is_fault for finding in findings), list(map(str, findings))
    if not faults:
        lines.append(f"Teachers that take this space: {', '.join(teacher_names(problem.space))}.")
    for line in lines:
        print(textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False))
    print(f"{env}: {faults or 'no'} {'fault' if faults == 1 else 'faults'} found.")
    return int(faults > 0)

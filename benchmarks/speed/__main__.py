"""Times every teacher, wrapper, environment, policy kind and command, and lists each breach of the rules.

    python -m benchmarks.speed [SECTION ...] [--only NAME,...] [--syllabus PYTHON]

Prints Markdown. The exit status is 1 if a rule is breached. Needs Linux.
"""

import argparse
import importlib
import os
import sys
import time

from benchmarks.speed.report import Report

SECTIONS = ("teachers", "training", "wrappers", "sampler", "environments", "policies", "commands", "start")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default, all")
    parser.add_argument("--only", default="", help="the teachers, environments, policies or commands to time")
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the length of each measurement")
    parser.add_argument("--syllabus", metavar="PYTHON", help="an interpreter that has syllabus-rl and currl")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}")
    report = Report(set(filter(None, options.only.split(","))), options.effort, options.syllabus)
    for section in options.sections or SECTIONS:
        start = sum(os.times()[:4])
        importlib.import_module(f"benchmarks.speed.{section}").measure(report)
        print(f"{time.strftime('%X')} {section}: {sum(os.times()[:4]) - start:.0f} CPU s", file=sys.stderr)
    print("\n## Breaches\n", *(f"- {each}" for each in report.breaches or ["None."]), sep="\n")
    return int(bool(report.breaches))


if __name__ == "__main__":
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):  # figures are of one core, and threads break forks
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ.update(CURRL_WORKERS="1", LOKY_MAX_CPU_COUNT="1")
    sys.exit(main())

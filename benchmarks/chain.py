"""Episodes that a simulated learner needs to master a chain of 20 levels, under each teacher's defaults.

python benchmarks/chain.py [--seeds 5] [--teachers a,b]
"""

import argparse
import runpy
from pathlib import Path

import numpy as np

TEACHERS = (
    "uniform,auto,staged,naive,combined,tscl-online,tscl-naive,tscl-window,tscl-sampling,exp3s,learnability"
)
STYLES = ("flags", "returns", "evaluation")
CAP = 60_000


def shown(episodes):
    return f"over {CAP / 1000:.0f}" if episodes >= CAP else f"{episodes / 1000:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teachers", default=TEACHERS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    run = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "chain_student.py"))["episodes_to_master"]
    print(f"| Teacher | {' | '.join(STYLES)} |\n|---|{'--:|' * len(STYLES)}")
    for name in arguments.teachers.split(","):
        cells = []
        for style in STYLES:
            episodes = [run(name, seed, style, cap=CAP) for seed in range(arguments.seeds)]
            low, median, high = map(shown, np.percentile(episodes, [0, 50, 100]))
            cells.append(median if low == high else f"{median} ({low} to {high})")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Training speed with `goal-gan` and `reverse`, as a share of that with uniform tasks.

Only the learner's own steps count here: the reverse curriculum's walks cost time and earn nothing.
"""

import argparse
import time

from currl.experiments.problems import load
from currl.experiments.statistics import mean_interval
from currl.experiments.training import started

CASES = {
    "point-maze": "goal-gan",
    "point-mass": "goal-gan",
    "point-mass-6": "goal-gan",
    "point-maze-starts": "reverse",
}


def steps_per_second(env: str, teacher: str, seed: int, steps: int) -> float:
    config, problem = load(env, teacher=teacher, seed=seed)
    with started(problem, config) as (_, training):
        start = time.process_time()
        training.run(steps, lambda: None)
        return (training.steps - training.teacher.extra_steps) / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_500_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print(
        "| Environment | Teacher | Steps/s | With uniform tasks | Share (95% interval) |\n" + "|---" * 5 + "|"
    )
    for env, teacher in CASES.items():
        steps_per_second(env, teacher, 0, 1)  # loads the kernels
        pairs = [
            [steps_per_second(env, name, seed, options.steps) for name in (teacher, "uniform")]
            for seed in range(options.seeds)
        ]
        taught, uniform = (mean_interval(speeds)[0] for speeds in zip(*pairs, strict=True))
        share = "{:.0%} ({:.0%} to {:.0%})".format(*mean_interval([ours / base for ours, base in pairs]))
        print(f"| `{env}` | `{teacher}` | {round(taught, -3):,.0f} | {round(uniform, -3):,.0f} | {share} |")


if __name__ == "__main__":
    main()

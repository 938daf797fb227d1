"""What one ask and tell costs, by teacher, number of tasks and batch size, beside Syllabus 0.7.

    python benchmarks/teacher_cost.py [--peer PYTHON]

Prints CPU microseconds a task. Every task is scored before the clock starts, so tables are in full use, and
scores are coin flips, so estimates keep changing. The sizes take turns, and the median turn is shown.
Syllabus runs in this interpreter if it is installed there, or else in the one given with --peer.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np

SIZES = (10, 1_000, 1_000_000)
BATCHES = (1, 256)
TEACHERS = "uniform,staged,combined,learnability,exp3s,tscl-online,tscl-naive,tscl-window,tscl-sampling,auto"
TURNS = 5


def coin_flips(batch):
    return list(np.random.default_rng(0).integers(2, size=(4093, batch)).astype(float))


def currl_loop(name, size):
    import currl

    space = currl.TaskSpace(task=currl.Int(0, size - 1))
    teacher = currl.make_teacher(name, space, seed=0)
    rng, pool = np.random.default_rng(1), space.from_codes(np.arange(size)[:, None])
    for _ in range(3):
        teacher.tell(pool, rng.integers(2, size=size))
    if name == "staged":
        teacher.stage = teacher.n_stages // 2  # with earlier lessons to rehearse

    def cycle(batch, scores):
        teacher.tell(teacher.ask(batch), scores)

    return cycle


def syllabus_loop(size):
    from syllabus.curricula import OnlineLearningProgress
    from syllabus.task_space import DiscreteTaskSpace

    class Comparable(np.ndarray):
        def __ne__(self, other):  # Syllabus tests `distribution != []`, which current NumPy refuses
            return True if isinstance(other, list) else np.asarray(self) != other

    class Curriculum(OnlineLearningProgress):
        def _sample_distribution(self):
            if self._stale_dist:  # the view is made once for each distribution, to add next to no cost
                self.comparable = super()._sample_distribution().view(Comparable)
            return self.comparable

    # It recomputes its distribution only every 10,000 episodes; currl's teachers do so at every tell.
    curriculum = Curriculum(DiscreteTaskSpace(size), update_interval=10_000)

    def cycle(batch, scores):
        for task, score in zip(curriculum.sample(batch), scores.tolist(), strict=True):
            curriculum.update_task_progress(task, score)
            curriculum.update_on_episode(score, 1, task, score)

    return cycle


def measure(loops, seconds):
    """Microseconds a task, for each batch size and then each number of tasks."""
    costs = []
    for batch in BATCHES:
        scores, turns, done = coin_flips(batch), [[] for _ in loops], 0
        for turn in range(TURNS + 1):
            for cycle, times in zip(loops, turns, strict=True):
                start, calls, burst = time.process_time(), 0, 1
                while time.process_time() - start < seconds:
                    for call in range(done, done + burst):
                        cycle(batch, scores[call % len(scores)])
                    done, calls, burst = done + burst, calls + burst, min(2 * burst, 128)
                if turn:  # the first warms up
                    times.append(1e6 * (time.process_time() - start) / (calls * batch))
        costs.append([statistics.median(times) for times in turns])
    return costs


def show(name, costs):
    cells = []
    for row in costs:
        cells += [f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}" for cost in row]
        cells.append(f"{row[-1] / row[0]:,.1f}×")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--teachers", default=TEACHERS)
    parser.add_argument("--seconds", type=float, default=0.1, help="CPU time of one turn")
    parser.add_argument("--peer", help="a Python interpreter that has syllabus-rl")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        warnings.simplefilter("ignore")
        print(json.dumps(measure([syllabus_loop(size) for size in SIZES], arguments.seconds)))
        return
    heads = [f"{batch} of {size:,}" if size else "Growth" for batch in BATCHES for size in (*SIZES, 0)]
    print(f"| Teacher | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for name in arguments.teachers.split(","):
        show(f"`{name}`", measure([currl_loop(name, size) for size in SIZES], arguments.seconds))
    # Always another process: importing Syllabus changes NumPy's error mode.
    peer = arguments.peer or (sys.executable if importlib.util.find_spec("syllabus") else None)
    if peer is None:
        print("Syllabus was not measured: install syllabus-rl, or give --peer.")
        return
    command = [peer, __file__, "--as-peer", "--seconds", str(arguments.seconds)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    show("Syllabus 0.7", json.loads(output.splitlines()[-1]))


if __name__ == "__main__":
    main()

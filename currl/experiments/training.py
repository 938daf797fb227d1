"""`currl.train`, `currl.evaluate`, and resuming one run."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer
from currl.experiments import folder as names
from currl.experiments.arms import Sweep, make_arms
from currl.experiments.config import RunConfig, parse_config
from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.parallel import limited_threads
from currl.experiments.problems import Env, configured, load, short_name, stored_problem
from currl.experiments.progress import Status, progress_bars
from currl.experiments.statistics import mean_interval
from currl.locking import FolderLock
from currl.problem import BaseProblem, Training
from currl.storage import Checkpoints
from currl.tasks import Region


@dataclass(frozen=True)
class RunResult:
    """The contents of result.json, and the folder that holds it."""

    folder: Path
    steps: int
    score: float  # the mean over `episodes_evaluated` episodes of the target tasks
    worst_tenth_score: float  # on the hardest tenth of those tasks
    solved_at: int | None  # in steps
    solved_seconds: float | None
    seconds: float
    episodes_evaluated: int


def train(
    env: Env,
    *,
    out: str | Path | None = None,
    progress: bool = False,
    assignments: Sweep | None = None,
    **settings: Any,
) -> RunResult:
    """Train one learner with one teacher, in a new folder.

    `settings` are those of a TOML config. `assignments` are as `compare`'s `sweep`, with one value a key.
    """
    names.check_unused(out)
    config, problem = load(env, **settings)
    arm, *others = make_arms(problem, config, [config.teacher or problem.teacher], assignments or {})
    if others:
        raise CurrlError("One run takes one value for each key. To sweep several, use `currl compare`.")
    config = arm.config
    with progress_bars(progress) as show:
        return start_run(out, config, problem, lambda status: show(str(config.teacher), status), progress)


def start_run(
    out: str | Path | None,
    config: RunConfig,
    problem: BaseProblem,
    show: Callable[[Status], None],
    announce: bool = False,
) -> RunResult:
    from currl.experiments.run import Run

    # The learner is built first, so that a bad setting leaves no folder behind.
    with started(problem, config) as (problem, training):
        folder, lock = names.claim(out, f"{short_name(config)}-{config.teacher}-seed-{config.seed}")
        with lock:
            names.write_description(folder / names.CONFIG, config=config.model_dump())
            if announce:
                names.announce(folder)
            return RunResult(folder, **Run(folder, config, problem, training).execute(show))


def resume_run(
    folder: Path, problem: BaseProblem | None, show: Callable[[Status], None], steps: int | None = None
) -> RunResult:
    """A finished run is left as it is, unless `steps` lengthens it."""
    stored_config(folder)  # before a lock file lands in a folder that is not a run's
    with FolderLock(folder):
        stored = stored_config(folder)
        config = lengthened(stored, steps)
        if (folder / names.RESULT).exists() and config.is_finished(
            result := names.read_json(folder / names.RESULT)
        ):
            print(f"{folder} is finished. To train it for longer, give --steps.", file=sys.stderr)
            return RunResult(folder, **result)
        from currl.experiments.run import Run

        with started(problem or stored_problem(config), config) as (problem, training):
            run = Run(folder, config, problem, training)
            run.restore()
            if config != stored:
                names.write_description(folder / names.CONFIG, config=config.model_dump())
            return RunResult(folder, **run.execute(show))


def lengthened(config: RunConfig, steps: int | None) -> RunConfig:
    longer = config.updated(steps=steps)
    if (longer.steps or 0) < (config.steps or 0):
        raise CurrlError(f"--steps is the run's new total, so it must be at least {config.steps:,}.")
    return longer


def evaluate(
    folder: str | Path,
    *,
    tasks: Any = None,
    episodes: int | None = None,
    seed: int | None = None,
    problem: BaseProblem | None = None,
) -> dict[str, Any]:
    """Score a run's latest checkpoint on its target, or on `tasks`: dicts that pin some or all dimensions.

    `episodes` is the number for each dict. Returns `score`, its 95% `interval`, and the same for each dict.
    """
    config = stored_config(Path(folder))
    seed = EVALUATION_SEED if seed is None else check_integer("seed", seed, 0, 2**31 - 1)
    with started(problem or stored_problem(config), config) as (problem, training):
        checkpoints = Checkpoints(Path(folder, names.CHECKPOINTS))
        state, note = checkpoints.load()
        training.load_state_dict(state["training"])
        if training.steps < checkpoints.newest_steps():
            print(note, file=sys.stderr)
        rng = np.random.default_rng(seed)
        n = problem.eval_episodes if episodes is None else check_integer("episodes", episodes, 1, 1_000_000)
        if tasks is None:
            return {
                **_summary(training.evaluate(problem.evaluation_tasks(n, rng), seed)[0]),
                "steps": training.steps,
            }
        names_given, parts = zip(*problem.named_tasks(tasks), strict=True)
        n = episodes or max(-(-n // len(parts)), 10)
        played = [Region(problem.space, part).sample(n, rng) for part in parts]
        scores = training.evaluate(played[0].concatenate(played), seed)[0]
        by_task = [
            {"task": name, **_summary(row)}
            for name, row in zip(names_given, scores.reshape(-1, n), strict=True)
        ]
        return {**_summary(scores), "steps": training.steps, "tasks": by_task}


def _summary(scores: np.ndarray) -> dict[str, Any]:
    mean, low, high = mean_interval(scores)
    return {"score": mean, "interval": [low, high], "episodes": len(scores)}


def stored_config(folder: Path) -> RunConfig:
    if (folder / names.COMPARISON).exists():
        raise CurrlError(
            f"{folder} holds a comparison. Give one of its runs, such as {folder}/uniform/seed-0."
        )
    return parse_config(names.read_description(folder / names.CONFIG)["config"])


@contextlib.contextmanager
def training_on(env: Env, **settings: Any) -> Iterator[Any]:
    """The untrained learner that `train` would start with, in memory, and on one core for timing."""
    config, problem = load(env, **settings)
    with limited_threads(1), started(problem, config) as (_, training):
        yield training


@contextlib.contextmanager
def started(problem: BaseProblem, config: RunConfig) -> Iterator[tuple[BaseProblem, Training]]:
    """The configured problem and its untrained learner. The caller's generators and threads are put back."""
    from currl.agents.threads import kernel_threads, thread_count
    from currl.wrappers.global_randomness import own_randomness

    problem = configured(problem, config)
    with (
        # A run on its own may use the cores that its caller has. Workers, local or Ray's, are given fewer.
        kernel_threads(max(config.threads, thread_count())),
        limited_threads(config.threads),
        own_randomness(config.seed),
        contextlib.closing(problem.start(config.seed)) as training,
    ):
        yield problem, training

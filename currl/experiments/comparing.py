"""`currl.compare` and `currl.resume`."""

import dataclasses
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from currl.errors import CurrlError, check_integer
from currl.experiments import folder as names
from currl.experiments.arms import BASELINE, Sweep, make_arms
from currl.experiments.comparison import Comparison
from currl.experiments.config import RunConfig
from currl.experiments.jobs import Job, LocalPool
from currl.experiments.parallel import usable_cores
from currl.experiments.problems import Env, base_problem, load, short_name
from currl.experiments.progress import progress_bars
from currl.experiments.training import RunResult, lengthened, resume_run
from currl.experiments.verdict import summarise
from currl.locking import FolderLock
from currl.problem import BaseProblem
from currl.storage import write_json
from currl.teachers import TEACHERS

MAX_RUNS = 100_000


@dataclass(frozen=True)
class ComparisonResult:
    folder: Path
    summary: dict[str, Any]  # the contents of summary.json

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]


def compare(
    env: Env,
    teachers: str | Sequence[str] = ("auto",),
    seeds: int = 5,
    *,
    sweep: Sweep | None = None,
    baseline: bool = True,
    out: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> ComparisonResult:
    """Train with each teacher on `seeds` seeds, counting up from `seed`, and judge them against uniform.

    `sweep` maps keys such as "teacher.sharpness" or "learner.gamma" to lists of values.
    `ray` is a cluster's address. `settings` are those of a TOML config.
    """
    names.check_unused(out)
    if settings.get("teacher") is not None:
        raise CurrlError(f"compare takes a list: write teachers={[settings['teacher']]}.")
    listed = [name.strip() for name in (teachers.split(",") if isinstance(teachers, str) else teachers)]
    listed = list(dict.fromkeys([*filter(None, listed), *[BASELINE] * baseline]))
    if not listed:
        raise CurrlError("Name at least one teacher, such as --teachers auto.")
    config, problem = load(env, **settings)
    arms = make_arms(problem, config, listed, sweep or {})
    seed_list = list(
        range(config.seed, config.seed + check_integer("seeds", seeds, 1, MAX_RUNS // len(arms)))
    )
    given = problem if config.env is None else None
    with _workers(workers, ray, len(arms) * seeds) as pool:
        # Before the folder exists, and before any arm has spent hours.
        pool.check([_job(arm.name, Path(), arm.config, given) for arm in arms])
        folder, lock = names.claim(out, f"{short_name(config)}-comparison")
        with lock:
            comparison = Comparison.write(folder, arms, seed_list)
            if progress:
                names.announce(folder)
            return _complete(comparison, given, pool, progress)


def resume(
    folder: str | Path,
    *,
    steps: int | None = None,
    problem: BaseProblem | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> RunResult | ComparisonResult:
    """Finish a run or a comparison from its last good checkpoints. `steps` sets a longer total."""
    folder = Path(folder)
    if not (folder / names.COMPARISON).exists():
        with progress_bars(progress) as show:
            return resume_run(folder, problem, lambda status: show(folder.name, status), steps)
    with FolderLock(folder):
        comparison = Comparison.read(folder)
        if problem is None:
            base_problem(comparison.arms[0].config)  # its file may register teachers
        if steps is not None:
            arms = [dataclasses.replace(arm, config=lengthened(arm.config, steps)) for arm in comparison.arms]
            comparison = Comparison.write(folder, arms, comparison.seeds)
        with _workers(workers, ray, len(_unfinished(comparison))) as pool:
            return _complete(comparison, problem, pool, progress)


def _job(name: str, folder: Path, config: RunConfig, problem: BaseProblem | None) -> Job:
    return Job(name, folder.absolute(), config, problem, TEACHERS[str(config.teacher)])


def _workers(count: int | None, ray: str | None, runs: int) -> Any:
    if ray is not None:
        from currl.experiments.cluster import Cluster

        return Cluster(ray)
    return LocalPool(min(usable_cores() if count is None else check_integer("workers", count, 1), runs))


def _unfinished(comparison: Comparison) -> list[tuple[str, Path, RunConfig]]:
    """Seed by seed, so that a comparison cut short is still paired."""
    return [
        (f"{arm.name}, seed {seed}", run.folder, arm.config.updated(seed=seed))
        for position, seed in enumerate(comparison.seeds)
        for arm in comparison.arms
        if not arm.config.is_finished((run := comparison.runs[arm.name][position]).result)
    ]


def _complete(
    comparison: Comparison, problem: BaseProblem | None, pool: Any, progress: bool
) -> ComparisonResult:
    jobs = [_job(*run, problem) for run in _unfinished(comparison)]
    if skipped := len(comparison.arms) * len(comparison.seeds) - len(jobs):
        print(f"Skipping {skipped} finished runs; {len(jobs)} remain.", file=sys.stderr)
    try:
        with progress_bars(progress) as show:
            pool.run(jobs, show)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Continue with: {names.resume_command(comparison.folder)}") from None
    comparison = Comparison.read(comparison.folder)
    summary = summarise(comparison)
    write_json(comparison.folder / names.SUMMARY, summary)
    # Only now, since workers import this module and have no use for these.
    from currl.experiments.comparison_events import write_comparison
    from currl.experiments.reporting import write_report

    write_comparison(comparison, summary)
    write_report(comparison, summary)
    return ComparisonResult(comparison.folder, summary)

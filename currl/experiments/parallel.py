"""Independent jobs side by side, one process and one thread each."""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_one_thread() -> None:
    """Small networks gain nothing from threads, and runs side by side would fight over them."""
    import threadpoolctl
    import torch

    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


def parallel_map(function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> list[T]:
    """`function(*job)` for each job, in order. `function` must be importable by name."""
    jobs = list(jobs)
    workers = min(usable_cores(), len(jobs))
    if workers <= 1:
        return [function(*job) for job in jobs]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), use_one_thread) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))

"""How many threads the learner's kernels use. Their results are the same with any number."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar

import torch

from currl.errors import check_integer

MAX_THREADS = 8  # adding up the gradient and Adam's step run on one, so more would gain little

_chosen: ContextVar[int | None] = ContextVar("kernel_threads", default=None)


def thread_count() -> int:
    """As many as torch has, within the cores that this process may use."""
    threads = torch.get_num_threads()
    return min(_chosen.get() or (1 if threads == 1 else min(threads, _usable_cores())), MAX_THREADS)


@contextlib.contextmanager
def kernel_threads(threads: int) -> Iterator[None]:
    """Within the block, the kernels use this many threads, whatever torch does."""
    token = _chosen.set(check_integer("threads", threads, 1))
    try:
        yield
    finally:
        _chosen.reset(token)


@functools.cache
def _usable_cores() -> int:
    import joblib

    return joblib.cpu_count()  # unlike torch, it heeds a container's quota

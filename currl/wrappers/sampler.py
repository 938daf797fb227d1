"""A torch sampler that lets a teacher choose a `DataLoader`'s examples."""

import io
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Sampler

from currl.errors import CurrlError, check_integer
from currl.state import State, Stateful
from currl.tasks import Tasks
from currl.tasks.batch import UNTRAINED
from currl.teacher import Teacher
from currl.wrappers.example_picker import ExamplePicker
from currl.wrappers.losses import check_data_teacher, mean_weights, per_example, tell_losses
from currl.wrappers.teacher_log import TeacherLog

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

MOST_EXAMPLES_BETWEEN_LOGS = 100_000
_NUMPY = "numpy bytes"


class TeacherSampler(Stateful, Sampler[int]):
    """Pass it as a `DataLoader`'s `sampler=`, and train on what `tell(losses)` returns for each batch.

    Losses are credited in the order in which the examples were drawn. The teacher is asked and told in
    blocks, at moments that depend only on how many losses have come back. So workers and prefetching do not
    change the examples, as long as the loader holds at most `ahead` of them.

    Args:
        teacher: on a space with one dimension, whose values are positions in the data set.
        groups: each example's group, if the dimension's values are groups instead. The sampler then draws
            an example at random from each group that the teacher names.
        epoch_size: examples in one pass over the loader; by default, as many as the data set has.
        ahead: how many examples are chosen before their turn. Less makes the teacher react sooner.
        block: examples in one call of the teacher.
        writer: gets the teacher's scalars and histograms, once an epoch or every 100,000 examples.
    """

    state_fields = ("teacher", "log", "_queue", "_examples", "_losses", "_settled", "_drawn", "_lead")

    def __init__(
        self,
        teacher: Teacher,
        groups: ArrayLike | None = None,
        *,
        epoch_size: int | None = None,
        ahead: int = 2048,
        block: int = 2048,
        writer: "SummaryWriter | None" = None,
    ) -> None:
        check_data_teacher(teacher)
        self.teacher = teacher
        self._picker = ExamplePicker(teacher.space, groups)
        self.epoch_size = check_integer(
            "epoch_size", self._picker.size if epoch_size is None else epoch_size, 1
        )
        self.ahead = check_integer("ahead", ahead, 0)
        self.block = check_integer("block", block, 1)
        if writer is not None and not hasattr(writer, "add_scalar"):
            raise CurrlError(f"writer must be a torch.utils.tensorboard.SummaryWriter, not {writer!r}.")
        self.writer = writer
        self.log = TeacherLog(teacher)
        # Positions count from the start of the epoch. The queue begins at position `_settled`.
        self._queue = teacher.space.tasks([]).table  # tasks asked for, and not yet told to the teacher
        self._examples = np.empty(0, np.int64)  # the example of each queued task
        self._losses: list[float] = []  # of the head of the queue; NaN for a skipped example
        self._settled = 0
        self._drawn = 0  # the end of `_chunk`
        self._chunk: Iterator[int] = iter([])  # what the loader is reading
        self._lead: int | None = None  # how far the loader was ahead at this epoch's first `tell`
        self._epoch: object = None  # identifies the one iteration that may go on
        self._weights: list[torch.Tensor] = []  # of the coming batches' losses, the next batch's last
        self._weighted = (0, torch.float32)  # the size and type of those batches

    def __len__(self) -> int:
        return self.epoch_size

    def __iter__(self) -> Iterator[int]:
        # The loader reads lists at C speed. Nothing runs until it does, which matters: a loader with
        # workers makes two iterators and reads only the second.
        return itertools.chain.from_iterable(self._chunks())

    def tell(self, losses: Any) -> torch.Tensor:
        """Report the loss of each example of the next batch, and get the loss to train on.

        That is the mean, without the examples that the teacher handed out only to have them scored.
        """
        # This runs between two updates, on cold caches: every call into NumPy or torch costs 1% of a small
        # network's step. Hence the plain lists, and the weights that are made for many batches at once.
        if type(losses) is not torch.Tensor or losses.ndim != 1:
            losses = per_example(losses)
        values = losses.tolist()
        n = len(values)
        lead = self._lead_after(n)
        if not math.isfinite(sum(values)):
            row = int(np.isfinite(values).argmin())
            raise CurrlError(
                f"The loss of example {self._examples[len(self._losses) + row]} is "
                f"{'NaN' if math.isnan(values[row]) else values[row]}. Check that example for NaN, or lower "
                f"the learning rate; sampler.skip({n}) goes on without this batch. The teacher is unchanged."
            )
        if not self._weights or self._weighted != (n, losses.dtype):
            losses = per_example(losses)
            self._weigh_batches(losses)
        loss = losses.dot(self._weights.pop())  # also cheaper to differentiate than a mean
        self._record(values, lead)
        return loss

    def skip(self, n: int) -> None:
        """Call this in place of `tell` for a batch of n examples that gets no losses."""
        lead = self._lead_after(check_integer("The number of skipped examples", n, 1))
        self._weights.clear()
        self._record([math.nan] * n, lead)

    def state_dict(self) -> State:
        """The teacher's state too. After loading, an epoch starts at the first example without a loss.

        It holds no NumPy objects, which `torch.load` would refuse.
        """
        return _without_numpy({**super().state_dict(), "_drawn": self._read()})

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(_with_numpy(state))
        self._end_iteration()

    def _read(self) -> int:
        return self._drawn - operator.length_hint(self._chunk)

    def _lead_after(self, n: int) -> int:
        """How many examples the loader will still hold. It prefetches a fixed number, so more is a gap."""
        waiting = self._read() - self._settled - len(self._losses)
        if not 0 < n <= waiting:
            raise CurrlError(
                f"Got {n} losses, but {waiting} examples are waiting for one. Pass this sampler to the "
                "DataLoader as sampler=, and call tell once a batch, with one loss an example."
            )
        if self._lead is not None and waiting - n > self._lead:
            raise CurrlError(
                f"{waiting - n - self._lead} examples got no loss, so these would be credited to the wrong "
                "ones. For every batch, call tell with one loss an example, or skip(len(batch))."
            )
        return waiting - n

    def _weigh_batches(self, losses: torch.Tensor) -> None:
        """Prepare the weights of this batch and the next few, supposing that they are of its size."""
        n = len(losses)
        untrained = self._queue[len(self._losses) :, UNTRAINED][: n + self.block + self.ahead]
        batches = len(untrained) // n
        if np.count_nonzero(untrained):
            weights = mean_weights(untrained[: batches * n].reshape(batches, n)[::-1] == 0)
            self._weights = list(losses.new_tensor(weights).unbind())
        else:
            self._weights = [losses.new_full((n,), 1 / n)] * batches
        self._weighted = (n, losses.dtype)

    def _record(self, losses: list[float], lead: int) -> None:
        if self._lead is None:
            self._lead = lead
        self._losses += losses
        while len(self._losses) >= self.block:
            self._settle(self.block)
            self._fill(self._settled + self.block + self.ahead)
        if self._settled + len(self._losses) == self.epoch_size:
            self._settle(len(self._losses))

    def _chunks(self) -> Iterator[Iterator[int]]:
        self._start_epoch()
        self._epoch = epoch = object()
        while self._epoch is epoch:
            if self._drawn == self.epoch_size:
                return
            start = self._drawn - self._settled
            if start == len(self._queue):  # no losses are coming back, or the loader is far ahead
                self._fill(self._drawn + max(start, 1))  # doubling keeps the copying linear
            examples = self._examples[start : start + self.block].tolist()
            self._drawn += len(examples)
            self._chunk = iter(examples)
            yield self._chunk
        raise CurrlError(
            "The sampler was restarted in the middle of this loop. Give any other loop over the data, such "
            "as an evaluation, a DataLoader without this sampler."
        )

    def _start_epoch(self) -> None:
        self._settle(len(self._losses))
        if self._lead is None:  # a loop that tells nothing has used whatever it read
            self._drop(self._read())
        # What is left was prefetched, or dropped with a short batch, and never trained on. It comes first.
        self._end_iteration()
        self._settled = self._drawn = 0
        self._lead = None
        self._fill(self.block + self.ahead)

    def _end_iteration(self) -> None:
        self._epoch = None
        self._weights.clear()
        list(self._chunk)  # so that a loop still under way fails at its next example

    def _fill(self, position: int) -> None:
        """Queue tasks up to `position`, but none of the next epoch, which should see all of this one."""
        starts = range(self._settled + len(self._queue), min(position, self.epoch_size), self.block)
        blocks = [self.teacher.ask(min(self.block, self.epoch_size - start)) for start in starts]
        if blocks:
            examples = [self._picker.examples(tasks, self.teacher.rng) for tasks in blocks]
            self._examples = np.concatenate([self._examples, *examples])
            self._queue = np.concatenate([self._queue, *(tasks.table for tasks in blocks)])

    def _settle(self, n: int) -> None:
        tasks, losses = Tasks(self.teacher.space, self._queue[:n]), np.fromiter(self._losses, float, n)
        skipped = np.isnan(losses)
        if skipped.any():
            tasks, losses = tasks[~skipped], losses[~skipped]
        tell_losses(self.teacher, tasks, losses)
        del self._losses[:n]
        self._drop(n)
        if self.writer is not None and n:
            self.log.hear(tasks, -losses)
            told, every = self.teacher.told, min(self.epoch_size, MOST_EXAMPLES_BETWEEN_LOGS)
            if told // every > (told - len(losses)) // every:
                self.log.write(self.writer, told)

    def _drop(self, n: int) -> None:
        self._queue, self._examples = self._queue[n:], self._examples[n:]
        self._settled += n


def _without_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {_NUMPY: torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)}
    return _each(_without_numpy, value)


def _with_numpy(value: Any) -> Any:
    if isinstance(value, dict) and _NUMPY in value:
        array = np.load(io.BytesIO(value[_NUMPY].numpy(force=True).tobytes()), allow_pickle=False)
        return array if array.ndim else array[()]
    return _each(_with_numpy, value)


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(each) for key, each in value.items()}
    return type(value)(map(change, value)) if type(value) in (list, tuple) else value

"""Sequence tasks for an LSTM: it reads a question, and writes the answer a character at a time."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from currl.errors import CurrlError, check_integer
from currl.supervised.problem import Batch, SupervisedProblem
from currl.tasks import Int, Tasks

NO_ANSWER = -100  # the target of a position in the question, or in the padding
ANSWER_SYMBOLS = 12  # answers use only the first symbols of an alphabet, and every alphabet opens with 0 to 9
INPUT_WIDTH = 16


class CharacterLstm(nn.Module):
    """From (n, time, channels) symbols to (time, n, ANSWER_SYMBOLS) logits of the next answer character."""

    def __init__(self, symbols: int, channels: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(symbols, INPUT_WIDTH // channels)
        self.lstm = nn.LSTM(INPUT_WIDTH, hidden, layers)
        self.head = nn.Linear(hidden, ANSWER_SYMBOLS)
        with torch.no_grad():
            # The digits start in order along one line, which saves a small network most of its training.
            self.embedding.weight[:10] = 0
            self.embedding.weight[:10, 0] = torch.linspace(-3, 3, 10)
            for name, parameter in self.lstm.named_parameters():
                if name.startswith("bias_ih"):
                    parameter[hidden : 2 * hidden] += 1  # the forget gates start open
                elif name == "weight_ih_l0":
                    parameter.normal_(0, 0.2)

    def forward(self, symbols: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(self.embedding(symbols.transpose(0, 1)).flatten(2))[0])


@dataclass(kw_only=True)
class SequenceProblem(SupervisedProblem):
    """Examples are made afresh for each task. The LSTM is fed the true answer so far.

    Teachers hear each training example's score from before the update, so they need no validation set.
    """

    hidden: int = 64
    layers: int = 1
    learner: str = "muon"
    space: Any = field(default=None)
    eval_episodes: int = 2000

    tells_scores = True
    alphabet: ClassVar[str]
    #: Whether an example scores 1 only if all of its answer is right. Otherwise, its share of characters.
    scores_whole_answers: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("hidden", self.hidden, 1, 8192)
        check_integer("layers", self.layers, 1, 16)

    def check_space(self, *layouts: dict[str, int]) -> None:
        """The space must have the dimensions of one layout, each an `Int` from 1 up to at most its limit."""
        dimensions = self.space.dimensions
        for limits in layouts:
            if dimensions.keys() == limits.keys() and all(
                type(each) is Int and 1 <= each.low <= each.high <= limits[name]
                for name, each in dimensions.items()
            ):
                return
        wanted = (
            " and ".join(f"{name} within Int(1, {top})" for name, top in each.items()) for each in layouts
        )
        raise CurrlError(f"{type(self).__name__} needs {', or '.join(wanted)}; not {self.space}.")

    @property
    def channels(self) -> int:
        """Symbols read at a time."""
        return 1

    @abstractmethod
    def examples(
        self, tasks: Tasks, rng: np.random.Generator, held_out: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Symbols, (n, time, channels), and the answer due after each, (n, time). Padding comes last."""

    def make_model(self) -> nn.Module:
        return CharacterLstm(len(self.alphabet), self.channels, self.hidden, self.layers)

    def batches(self, tasks: Tasks, size: int, rng: np.random.Generator, held_out: bool) -> Iterator[Batch]:
        symbols, answers = self.examples(tasks, rng, held_out)
        lengths = answers.shape[1] - (answers[:, ::-1] != NO_ANSWER).argmax(axis=1)
        for start in range(0, len(tasks), size):
            rows = slice(start, start + size)
            longest = lengths[rows].max()
            yield (
                torch.from_numpy(symbols[rows, :longest]),
                torch.from_numpy(answers[rows, :longest].T.copy()),
            )

    def losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Minus the log-probability of each whole answer."""
        # With the classes in the middle, softmax runs along the examples in whole vectors.
        return nn.functional.cross_entropy(outputs.transpose(1, 2), targets, reduction="none").sum(0)

    def scores(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        right, asked = (outputs.argmax(2) == targets).sum(0), (targets != NO_ANSWER).sum(0)
        return (right == asked).float() if self.scores_whole_answers else right / asked

    def every_task(self, copies: int = 1) -> Tasks:
        """With the last dimension changing fastest, and the copies of a task side by side."""
        ranges = [range(each.low, each.high + 1) for each in self.space.dimensions.values()]
        return self.space.from_codes(np.repeat(list(itertools.product(*ranges)), copies, axis=0))

"""Decimal addition, as in Matiisen et al. 2017, "Teacher-Student Curriculum Learning".

Departures: one LSTM reads the question and its own answer so far, in place of an encoder and a decoder.
Leading zeros are kept. By default it reads the operands side by side, as they are written on paper, which it
learns many times sooner than the paper's text "a+b".
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from currl.errors import check_flag
from currl.supervised.sequences import NO_ANSWER, SequenceProblem
from currl.tasks import Int, Tasks, TaskSpace

MAX_DIGITS = 18  # sums fit in 64 bits
PLUS, EQUALS, BLANK = 10, 11, 12
_POWERS = 10 ** np.arange(MAX_DIGITS + 1)


@dataclass(kw_only=True)
class Addition(SequenceProblem):
    """The space is `digits`, for both operands, or `left` and `right`: the number of digits of each.

    The question is read from the units up, and the answer is written from the top digit down. Only a wholly
    right answer scores. `columns=False` gives the question as text, one character at a time.
    """

    columns: bool = True
    steps: int = 400_000
    threshold: float | None = 0.99
    teacher: str = "tscl-sampling"

    alphabet = "0123456789+= "
    scores_whole_answers = True
    learner_defaults: ClassVar = {
        "round_batches": 20,
        "learning_rate": 0.01,
        "half_life_steps": 200_000,
        "weight_decay": 0.02,
    }

    def __post_init__(self) -> None:
        if self.space is None:
            self.space = TaskSpace(digits=Int(1, 5))
        super().__post_init__()
        self.check_space({"digits": MAX_DIGITS}, {"left": MAX_DIGITS, "right": MAX_DIGITS})
        check_flag("columns", self.columns)

    @property
    def channels(self) -> int:
        return 2 if self.columns else 1

    def examples(
        self, tasks: Tasks, rng: np.random.Generator, held_out: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        names = ("digits", "digits") if "digits" in self.space.dimensions else ("left", "right")
        left, right = (tasks[name][:, None] for name in names)
        a, b = rng.integers(_POWERS[left]), rng.integers(_POWERS[right])
        longer = np.maximum(left, right)
        equals = longer if self.columns else left + right + 1  # its position; the answer is due from there on
        time = np.arange((equals + longer).max() + 1)
        answers = _digits(a + b, longer + equals - time, longer + 1, NO_ANSWER)
        if self.columns:
            question = [_digits(a, time, left, BLANK), _digits(b, time, right, BLANK)]
        else:
            question = [_digits(b, time, right, _digits(a, time - right - 1, left, PLUS))]
        symbols = np.stack([np.where(time < equals, each, EQUALS) for each in question], axis=2)
        np.copyto(symbols[:, 1:, 0], answers[:, :-1], where=answers[:, :-1] != NO_ANSWER)
        return symbols, answers

    def manual_lessons(self) -> list[Any]:
        """The paper's hand-made curriculum, for `staged`: by the longer operand, then every task alike."""
        tasks = list(self.every_task())
        lengths = sorted({max(task.values()) for task in tasks})
        return [*([task for task in tasks if max(task.values()) == length] for length in lengths), {}]


def _digits(numbers: np.ndarray, places: np.ndarray, count: np.ndarray, otherwise: Any) -> np.ndarray:
    """The digit in each place, 0 for the units, if the place is among the first `count`."""
    digits = numbers // _POWERS[places.clip(0, MAX_DIGITS)] % 10
    return np.where((places >= 0) & (places < count), digits, otherwise)


problem = Addition()

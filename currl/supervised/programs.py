"""Short Python programs that print one integer (Zaremba and Sutskever 2014, "Learning to Execute").

Departures: a program has one length and one nesting. The authors' code draws them anew for every literal,
which leaves no task to credit a score to. The LSTM reads a keyword as one symbol, which halves its work.
"""

import random
import zlib
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from currl.errors import check_integer
from currl.supervised.sequences import NO_ANSWER, SequenceProblem
from currl.tasks import Int, Tasks, TaskSpace

MAX_LENGTH, MAX_NESTING = 15, 20
VARIABLES = "abcdefghijklmnopqrstuvw"  # x counts loops
KEYWORDS = {"print(": "P", "for x in range(": "F", " if ": "I", " else ": "E"}
ALPHABET = "0123456789-.+*()<>=:\n#PFIE" + VARIABLES  # "#" ends a program, and "." its answer
_SYMBOLS = bytes.maketrans(ALPHABET.encode(), bytes(range(len(ALPHABET))))

Operand = tuple[str, int]  # an expression and its value


def random_program(length: int, nesting: int, rng: random.Random, held_out: bool = False) -> tuple[str, int]:
    """A program of `nesting` operations on numbers up to 10**`length`, and the integer that it prints.

    A third of all programs, chosen by their hash, is held out: training never sees them.
    """
    length = check_integer("A program's length", length, 1, MAX_LENGTH)
    return _program(length, check_integer("A program's nesting", nesting, 1, MAX_NESTING), rng, held_out)


def _program(length: int, nesting: int, rng: random.Random, held_out: bool) -> tuple[str, int]:
    while True:
        writer = _Writer(length, rng)
        result = writer.literal()
        for _ in range(nesting):
            result = rng.choice(_OPERATIONS)(writer, result)
        text = "".join(writer.lines) + f"print({result[0]})"
        if (zlib.crc32(text.encode()) % 3 == 0) == held_out:
            return text, result[1]


@dataclass(kw_only=True)
class Programs(SequenceProblem):
    """The space is `length` and `nesting`.

    The score is the share of the answer's characters, its end mark included, that the LSTM predicts.
    """

    steps: int = 200_000
    teacher: str = "combined"

    alphabet = ALPHABET
    scores_whole_answers = False
    learner_defaults: ClassVar = {
        "batch_size": 128,
        "round_batches": 10,
        "learning_rate": 0.02,
        "half_life_steps": 100_000,
        "weight_decay": 0.02,
    }

    def __post_init__(self) -> None:
        if self.space is None:
            self.space = TaskSpace(length=Int(1, 3), nesting=Int(1, 2))
        super().__post_init__()
        self.check_space({"length": MAX_LENGTH, "nesting": MAX_NESTING})

    def examples(
        self, tasks: Tasks, rng: np.random.Generator, held_out: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        source = random.Random(int(rng.integers(2**63)))  # ten times as fast as NumPy's, one number at a time
        sizes = zip(tasks["length"].tolist(), tasks["nesting"].tolist(), strict=True)
        programs = [_program(length, nesting, source, held_out) for length, nesting in sizes]
        page = "|".join(f"{text}#{value}." for text, value in programs)
        for keyword, symbol in KEYWORDS.items():
            page = page.replace(keyword, symbol)
        lines = np.array(page.encode().translate(_SYMBOLS).split(b"|"))  # padded with zeros
        symbols = lines.view(np.uint8).reshape(len(lines), -1).astype(np.int64)
        starts, ends = ((symbols == ALPHABET.index(mark)).argmax(axis=1)[:, None] for mark in "#.")
        time = np.arange(symbols.shape[1] - 1)
        asked = (time >= starts) & (time < ends)
        return symbols[:, :-1, None], np.where(asked, symbols[:, 1:], NO_ANSWER)


class _Writer:
    """Each operation combines the result so far with new literals."""

    def __init__(self, length: int, rng: random.Random) -> None:
        self.length = length
        self.rng = rng
        self.lines: list[str] = []
        self._unused = list(VARIABLES)

    def literal(self, highest: int | None = None) -> Operand:
        value = 1 + int(self.rng.random() * (highest or 10**self.length))
        return str(value), value

    def _among_literals(self, operand: Operand, count: int) -> list[Operand]:
        operands = [self.literal() for _ in range(count)]
        operands.insert(self.rng.randrange(count + 1), operand)
        return operands

    def _sign(self) -> tuple[str, int]:
        return ("+", 1) if self.rng.random() < 0.5 else ("-", -1)

    def _variable(self, code: str) -> str:
        name = self._unused.pop(self.rng.randrange(len(self._unused)))
        self.lines.append(f"{name}={code}\n")
        return name

    def identity(self, operand: Operand) -> Operand:
        return operand

    def add(self, operand: Operand) -> Operand:
        (left, a), (right, b) = self._among_literals(operand, 1)
        symbol, sign = self._sign()
        return f"({left}{symbol}{right})", a + sign * b

    def multiply(self, operand: Operand) -> Operand:
        # One factor is small, so that the product can be worked out in one pass.
        (left, a), (right, b) = self.rng.sample([operand, self.literal(4 * self.length)], 2)
        return f"({left}*{right})", a * b

    def assign(self, operand: Operand) -> Operand:
        (stored, a), (other, b) = self._among_literals(operand, 1)
        symbol, sign = self._sign()
        return f"({self._variable(stored)}{symbol}{other})", a + sign * b

    def loop(self, operand: Operand) -> Operand:
        (first, a), (step, b) = self._among_literals(operand, 1)
        name, (symbol, sign), (_, count) = self._variable(first), self._sign(), self.literal(4 * self.length)
        self.lines.append(f"for x in range({count}):{name}{symbol}={step}\n")
        return name, a + sign * count * b

    def branch(self, operand: Operand) -> Operand:
        (then, a), (left, b), (right, c), (otherwise, d) = self._among_literals(operand, 3)
        symbol, holds = ("<", b < c) if self.rng.random() < 0.5 else (">", b > c)
        return f"({then} if {left}{symbol}{right} else {otherwise})", a if holds else d


_OPERATIONS = (_Writer.identity, _Writer.add, _Writer.multiply, _Writer.assign, _Writer.loop, _Writer.branch)

# An LSTM of this size seldom reaches the paper's 95%, so each stage also has a time limit.
_PROMOTION = {"promote_score": 0.95, "promote_steps": 15_000}
problem = Programs(
    target={"length": 3, "nesting": 2}, teacher_options={"naive": _PROMOTION, "combined": _PROMOTION}
)

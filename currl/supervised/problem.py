"""What the supervised training loop needs to know of a data set, or of a generator of examples."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from currl.errors import CurrlError, check_integer, check_number, check_options, unknown, whole
from currl.problem import BaseProblem
from currl.supervised.optimizers import OPTIMIZERS
from currl.tasks import Tasks

if TYPE_CHECKING:
    from currl.supervised.training import SupervisedTraining

Batch = tuple[Any, Any]  # inputs and targets
MAX_ROUND = 10_000_000  # examples
_OPTIMIZER_OPTIONS = {"learning_rate", "weight_decay"}


@dataclass
class LearnerSettings:
    """The `learner_options` of a supervised problem."""

    batch_size: int = 64
    round_batches: int = 8  # updates between two calls of the teacher
    learning_rate: float = 1e-3
    half_life_steps: int | None = None  # of the learning rate
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_integer("batch_size", self.batch_size, 1, MAX_ROUND)
        check_integer("round_batches", self.round_batches, 1, MAX_ROUND // self.batch_size)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("weight_decay", self.weight_decay, 0)
        if self.half_life_steps is not None:
            check_integer("half_life_steps", whole(self.half_life_steps), 1)
        if self.max_gradient_norm is not None:
            check_number("max_gradient_norm", self.max_gradient_norm, 1e-30)
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError, TypeError) as error:
            raise CurrlError(f"Cannot use the device {self.device!r}: {error}. Try 'cpu'.") from None

    @property
    def round_size(self) -> int:
        return self.batch_size * self.round_batches


@dataclass(kw_only=True)
class SupervisedProblem(BaseProblem):
    """Each task yields one example, and a step is one example.

    `learner` names the optimiser, unless `optimizer` builds one from the model's parameters.
    """

    learner: str = "adam"
    optimizer: Callable[[Iterator[nn.Parameter]], torch.optim.Optimizer] | None = None

    #: Whether teachers hear `scores`. Otherwise they hear minus the loss.
    tells_scores: ClassVar[bool] = False
    learner_defaults: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner not in OPTIMIZERS:
            raise unknown("supervised learner", self.learner, OPTIMIZERS)
        check_options("learner", LearnerSettings, self.learner_options)
        if self.optimizer is not None and (given := _OPTIMIZER_OPTIONS & self.learner_options.keys()):
            raise CurrlError(f"This problem builds its own optimizer, so set {min(given)} there.")

    @abstractmethod
    def make_model(self) -> nn.Module: ...

    @abstractmethod
    def batches(self, tasks: Tasks, size: int, rng: np.random.Generator, held_out: bool) -> Iterator[Batch]:
        """One example for each task, in order, `size` at a time."""

    @abstractmethod
    def losses(self, outputs: Any, targets: Any) -> torch.Tensor:
        """One an example."""

    @abstractmethod
    def scores(self, outputs: Any, targets: Any) -> torch.Tensor:
        """One an example; higher is better."""

    def start(self, seed: int) -> "SupervisedTraining":
        from currl.supervised.training import SupervisedTraining

        return SupervisedTraining(self, seed)

    def with_learner(self, learner: str) -> Self:
        return replace(self, learner=learner, optimizer=None)

    def learner_settings(self) -> dict[str, Any]:
        settings = asdict(LearnerSettings(**self.learner_defaults | self.learner_options))
        unused = () if self.optimizer is None else _OPTIMIZER_OPTIONS
        return {name: value for name, value in settings.items() if name not in unused}

"""`currl.DataProblem`: a data set and a torch model, for `currl train` and `currl compare`."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from currl.errors import CurrlError
from currl.supervised.problem import Batch, SupervisedProblem
from currl.tasks import Index, Tasks, TaskSpace

DEFAULT_EPOCHS = 30
_CURVE_EPISODES = 8000  # an eighth of the episodes trace a run's curve, so it sees up to 1,000 examples


@dataclass(eq=False)
class DataProblem(SupervisedProblem):
    """A task is one training example, and a run's score is the mean score on `test`.

    Args:
        model: a function that builds a torch module, or a module, of which every run trains a copy.
        train, test: each a pair of arrays (inputs, targets), or a torch data set of such pairs.
        loss, score: functions of (outputs, targets) that give one number an example. Integer targets default
            to cross-entropy and accuracy, and real ones to squared error. With a loss of your own, or real
            targets, the default score is minus the loss.
        groups, features: as in `Index`. Arrays with class labels are grouped by class.
        steps: examples to train on; by default, 30 epochs.
    """

    model: Callable[[], nn.Module] | nn.Module
    train: Any
    test: Any
    _: KW_ONLY
    loss: Callable[[Any, Any], torch.Tensor] | None = None
    score: Callable[[Any, Any], torch.Tensor] | None = None
    groups: ArrayLike | None = None
    features: ArrayLike | None = None
    space: TaskSpace = None  # type: ignore[assignment]
    steps: int = None  # type: ignore[assignment]
    eval_episodes: int = None  # type: ignore[assignment]
    teacher: str = "self-paced"

    def __post_init__(self) -> None:
        if not callable(self.model):
            raise CurrlError(
                f"model must be a torch module or a function that builds one: {self.model!r:.80}"
            )
        for name in ("loss", "score", "optimizer"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise CurrlError(f"A DataProblem's {name} must be a function, not {getattr(self, name)!r}.")
        if self.target is not None:
            raise CurrlError("A DataProblem is scored on its test examples, so it takes no target.")
        self.train, self.test = Examples.of("train", self.train), Examples.of("test", self.test)
        if self.space is None:
            labels = self.train.labels()
            if labels is not None and self.loss is None:
                _check_classes(labels)
            groups = labels if self.groups is None and self.loss is None else self.groups
            self.space = TaskSpace(example=Index(len(self.train), self.features, groups))
        if self.steps is None:
            self.steps = DEFAULT_EPOCHS * len(self.train)
        if self.eval_episodes is None:
            self.eval_episodes = min(max(len(self.test), _CURVE_EPISODES), 1_000_000)
        super().__post_init__()
        index, *others = self.space.dimensions.values()
        if others or not isinstance(index, Index) or index.size != len(self.train):
            raise CurrlError(f"The tasks here are the {len(self.train):,} examples. Leave out the space.")
        self._test_space = TaskSpace(test_example=Index(len(self.test)))

    def make_model(self) -> nn.Module:
        model = copy.deepcopy(self.model) if isinstance(self.model, nn.Module) else self.model()
        if not isinstance(model, nn.Module):
            raise CurrlError(f"The model function must return a torch module, not {model!r:.80}.")
        return model

    def evaluation_tasks(self, n: int, rng: np.random.Generator) -> Tasks:
        """n test examples, or all of them once if there are fewer."""
        chosen = rng.choice(len(self.test), min(n, len(self.test)), replace=False)
        return self._test_space.from_codes(np.sort(chosen)[:, None])

    def batches(self, tasks: Tasks, size: int, rng: np.random.Generator, held_out: bool) -> Iterator[Batch]:
        examples = self.test if tasks.space == self._test_space else self.train
        return map(examples.batch, torch.from_numpy(tasks.codes[:, 0].astype(np.int64)).split(size))

    def losses(self, outputs: Any, targets: Any) -> torch.Tensor:
        if self.loss is not None:
            return self.loss(outputs, targets)
        if not isinstance(outputs, torch.Tensor) or not isinstance(targets, torch.Tensor):
            raise CurrlError(
                f"The default loss needs tensors, not a {type(outputs).__name__} of outputs and a "
                f"{type(targets).__name__} of targets. Number any classes from 0, or give loss=."
            )
        if targets.is_floating_point():
            return _squared_errors(outputs, targets)
        labels = _labels(outputs, targets)
        try:
            # No label is ignored: by default, -100 would silently count as a loss of 0.
            return nn.functional.cross_entropy(outputs, labels, reduction="none", ignore_index=-(2**62))
        except IndexError as error:
            raise CurrlError(
                f"{error} The model has {outputs.shape[1]} outputs, so classes must be numbered from 0 to "
                f"{outputs.shape[1] - 1}. For regression, give the targets as floats."
            ) from None

    def scores(self, outputs: Any, targets: Any) -> torch.Tensor:
        if self.score is not None:
            return self.score(outputs, targets)
        losses = self.losses(outputs, targets)
        if self.loss is not None or targets.is_floating_point():
            return -losses
        return torch.where(losses.isnan(), losses, outputs.argmax(1) == _labels(outputs, targets))


class Examples:
    """Reads batches: from arrays in one step, and from any other data set an example at a time."""

    def __init__(self, name: str, source: Any) -> None:
        self.name = name
        if type(source) is TensorDataset:
            source = source.tensors
        self.arrays: tuple[torch.Tensor, torch.Tensor] | None = None
        if isinstance(source, tuple):
            if len(source) != 2:
                raise CurrlError(f"{name} must be a pair (inputs, targets), not {len(source)} arrays.")
            inputs, targets = _tensor(f"{name} inputs", source[0]), _tensor(f"{name} targets", source[1])
            if len(inputs) != len(targets):
                raise CurrlError(f"{name} has {len(inputs):,} inputs but {len(targets):,} targets.")
            self.arrays, source = (inputs, targets), inputs
        elif isinstance(source, IterableDataset | str) or not hasattr(source, "__getitem__"):
            raise CurrlError(
                f"{name} must be a pair of arrays (inputs, targets), or a data set that can be indexed, not "
                f"a {type(source).__name__}. For a DataLoader, give its .dataset."
            )
        elif hasattr(source, "shape") or (
            isinstance(source, list) and source and hasattr(source[0], "shape")
        ):
            raise CurrlError(f"Give {name} as a tuple (inputs, targets), not as a {type(source).__name__}.")
        self.source = source
        if not len(source):
            raise CurrlError(f"{name} has no examples.")

    @classmethod
    def of(cls, name: str, source: Any) -> "Examples":
        return source if isinstance(source, cls) else cls(name, source)

    def __len__(self) -> int:
        return len(self.source)

    def labels(self) -> np.ndarray | None:
        """The classes, where they are known without reading every example."""
        if self.arrays is None or self.arrays[1].is_floating_point() or self.arrays[1].numel() != len(self):
            return None
        return self.arrays[1].numpy(force=True).ravel()

    def batch(self, rows: torch.Tensor) -> Batch:
        if self.arrays is not None:
            inputs, targets = (each.index_select(0, rows.to(each.device)) for each in self.arrays)
            return inputs, targets
        batch = default_collate([self.source[row] for row in rows.tolist()])
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise CurrlError(f"Each {self.name} example must be a pair (input, target).")
        return batch[0], batch[1]


def _tensor(name: str, values: Any) -> torch.Tensor:
    """Real numbers become float32, as a model's weights are. A tensor keeps its type."""
    if not isinstance(values, torch.Tensor):
        try:
            array = np.asarray(values)
            if array.dtype.kind in "US":
                raise ValueError("they are text")
            array = array if array.dtype.kind in "biu" else array.astype(np.float32, copy=False)
        except (TypeError, ValueError) as error:
            raise CurrlError(
                f"The {name} are not all numbers ({error}). Number any classes from 0, and encode or drop "
                "any other text."
            ) from None
        values = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if values.ndim == 0:
        raise CurrlError(f"The {name} must have one row an example, not be a single number.")
    if values.is_floating_point() and not values.sum().isfinite():  # the sum needs no second array
        bad = values.isfinite().logical_not().reshape(len(values), -1).nonzero()
        if len(bad):
            row, column = bad[0].tolist()
            raise CurrlError(
                f"The {name} hold {len(bad):,} missing or infinite values, the first in row {row}, column "
                f"{column} (counting from 0). Fill them, or drop those rows."
            )
    return values


def _check_classes(labels: np.ndarray) -> None:
    if labels.min() == labels.max():
        raise CurrlError(f"Every training example is of class {labels[0]}. Give two classes or more.")
    if labels.min() < 0:
        raise CurrlError(f"There is a class {labels.min()}. Number the classes from 0.")


def _labels(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if outputs.ndim != 2 or outputs.shape[1] < 2 or targets.numel() != len(outputs):
        raise CurrlError(
            f"Integer targets of shape {tuple(targets.shape)} are taken as classes, which need one output a "
            f"class, not outputs of shape {tuple(outputs.shape)}. For regression, give the targets as "
            "floats; for anything else, give loss=."
        )
    return targets.flatten().long()


def _squared_errors(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    # Left to itself, torch would broadcast (n, 1) against (n,), and compare every pair.
    if outputs.numel() != targets.numel():
        raise CurrlError(
            f"Real targets of shape {tuple(targets.shape)} need as many outputs, not {tuple(outputs.shape)}. "
            "If they are classes, give them as integers."
        )
    return (outputs - targets.reshape_as(outputs)).square().reshape(len(outputs), -1).mean(1)

"""Per-example losses, on their way from a torch model to a teacher."""

from typing import Any

import numpy as np
import torch

from currl.errors import CurrlError
from currl.tasks import Tasks
from currl.teacher import Teacher


def check_data_teacher(teacher: Teacher) -> None:
    if not isinstance(teacher, Teacher):
        raise CurrlError(f"Expected a teacher from currl.make_teacher, not {teacher!r}.")
    if missing := set(teacher.needs) - {"value_loss", "length"}:
        raise CurrlError(
            f"{type(teacher).__name__} needs {sorted(missing)}, which a data set does not have. Choose "
            "another teacher."
        )


def tell_losses(teacher: Teacher, tasks: Tasks, losses: np.ndarray, scores: np.ndarray | None = None) -> None:
    """To a teacher made for environments, an example is a one-step episode whose value loss is its loss."""
    signals = {name: losses if name == "value_loss" else np.ones(len(losses)) for name in teacher.needs}
    teacher.tell(tasks, -losses if scores is None else scores, **signals)


def per_example(losses: Any, name: str = "loss") -> torch.Tensor:
    """`losses` as a floating-point vector, still attached to its graph."""
    if not isinstance(losses, torch.Tensor) or not losses.is_floating_point():
        try:
            losses = torch.as_tensor(losses, dtype=torch.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise CurrlError(f"The {name} values must be numbers, one an example: {error}") from None
    if losses.ndim == 1:
        return losses
    if losses.ndim == 0:
        raise CurrlError(
            f"Got one {name} for the whole batch, but one an example is needed. Do not average them: give "
            'torch\'s losses reduction="none".'
        )
    if losses.numel() != len(losses):
        raise CurrlError(
            f"Got {name} values of shape {tuple(losses.shape)}, but one an example is needed. Reduce the "
            "other axes, as in losses.flatten(1).mean(1)."
        )
    return losses.flatten()


def mean_weights(trained: np.ndarray) -> np.ndarray:
    """Weights that average the examples marked true along the last axis; all zero if there are none."""
    return trained / np.maximum(trained.sum(axis=-1, keepdims=True), 1)

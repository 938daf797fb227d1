"""The optimisers that a supervised problem names as its `learner`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from currl.registry import Registry

# A quintic that, applied five times, takes every singular value in (0.002, 1] close to 1.
_QUINTIC = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_TYPICAL_ADAM_STEP = 0.2  # root mean square, in learning rates


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's step orthogonalised (Jordan et al. 2024).

    torch's own takes only matrices, and multiplies in bfloat16, which many processors emulate. This one
    stays in the parameters' type, and gives a vector a step of fixed length.
    """

    def __init__(
        self, params: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.0, momentum: float = 0.9
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state["average"] = torch.zeros_like(parameter)
                average = state["average"].lerp_(parameter.grad, 1 - group["momentum"])
                direction = parameter.grad.lerp(average, group["momentum"])
                direction /= torch.linalg.vector_norm(direction).clamp_(min=1e-20)
                longer_side = parameter.numel()
                if parameter.ndim > 1:
                    matrix = direction.flatten(1)
                    direction, longer_side = orthogonalised(matrix).reshape_as(parameter), max(matrix.shape)
                    if group["weight_decay"]:
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(direction, alpha=-group["lr"] * _TYPICAL_ADAM_STEP * longer_side**0.5)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """A matrix of norm at most 1, with its singular values moved towards 1."""
    if len(matrix) < matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = matrix.T @ matrix
        matrix = matrix.addmm(matrix, gram.addmm(gram, gram, beta=cubic, alpha=quintic), beta=linear)
    return matrix


OPTIMIZERS: Registry[Callable[..., torch.optim.Optimizer]] = Registry(
    "supervised learner",
    None,
    {
        "adam": partial(torch.optim.AdamW, fused=True),
        "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
        "muon": Muon,
    },
)

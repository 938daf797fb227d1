"""Progressive networks (Rusu et al., 2016) as a plain torch module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from currl.agents.networks import check_widths, fit_convolutions
from currl.errors import CurrlError, check_flag, check_integer, check_number, unknown

LATERALS = ("linear", "adapter")
_CLIP = 10.0  # deviations from the mean, as in VecNormalize


class Normaliser(nn.Module):
    """Standardises by running moments, which follow its inputs in training mode until it is frozen.

    A picture's pixels share one deviation. With its own, a pixel that is seldom lit would drown all others
    in a later task that lights it.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.frozen = False
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(*shape))
        self.register_buffer("variance", torch.ones(*shape))

    @torch.no_grad()
    def observe(self, inputs: Tensor) -> None:
        self.count += len(inputs)
        share, shift = len(inputs) / self.count.item(), inputs.mean(0) - self.mean
        self.variance.lerp_(inputs.var(0, correction=0), share).add_(share * (1 - share) * shift**2)
        self.mean += share * shift

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training and not self.frozen:
            self.observe(inputs)
        variance = self.variance.mean() if self.variance.ndim == 3 else self.variance
        return ((inputs - self.mean) * (variance + 1e-8).rsqrt()).clamp(-_CLIP, _CLIP)


class Adapter(nn.Module):
    """ReLU(V α h): scales each earlier column's features, and projects them all to one column's width."""

    def __init__(self, shape: Sequence[int], columns: int, alpha: float) -> None:
        super().__init__()
        width = shape[0]
        self.alpha = nn.Parameter(torch.full((columns,), alpha))
        self.projection = (
            nn.Linear(columns * width, width) if len(shape) == 1 else nn.Conv2d(columns * width, width, 1)
        )

    def forward(self, features: list[Tensor]) -> Tensor:
        scaled = [alpha * each for alpha, each in zip(self.alpha, features, strict=True)]
        return self.projection(torch.cat(scaled, dim=1)).relu()


class Column(nn.Module):
    """The last of `layers` is the head. Each after the first holds [W | U], its own and lateral weights."""

    def __init__(self, network: ProgressiveNetwork, outputs: int) -> None:
        super().__init__()
        earlier, shapes = len(network.columns), network.shapes
        adapted = earlier > 0 and network.lateral == "adapter"
        self.normaliser = Normaliser(shapes[0]) if network.normalize else nn.Identity()
        self.adapters = nn.ModuleList(Adapter(each, earlier, network.alpha) for each in shapes[1:] if adapted)
        self.layers = nn.ModuleList()
        for depth, (source, target) in enumerate(zip(shapes, [*shapes[1:], (outputs,)], strict=True)):
            parts = 1 if depth == 0 else 2 if adapted else 1 + earlier
            if depth < len(network.convolutions):
                self.layers.append(nn.Conv2d(parts * source[0], *network.convolutions[depth]))
            else:
                self.layers.append(nn.Linear(parts * math.prod(source), target[0]))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d) and module.bias is not None:
                nn.init.orthogonal_(module.weight, 1 if module is self.head else math.sqrt(2))
                nn.init.zeros_(module.bias)

    @property
    def head(self) -> Any:
        return self.layers[-1]

    def forward(self, inputs: Tensor, earlier: list[list[Tensor]], depth: int) -> list[Tensor]:
        """The values of its first `depth` layers. `earlier` has the same for each column before it."""
        values, value = [], self.normaliser(inputs)
        for index, layer in zip(range(depth), self.layers, strict=False):
            if index and earlier:
                lateral = [column[index - 1] for column in earlier]
                value = torch.cat(
                    [value, *([self.adapters[index - 1](lateral)] if self.adapters else lateral)], 1
                )
            value = layer(value.flatten(1) if isinstance(layer, nn.Linear) else value)
            value = value if index == len(self.layers) - 1 else value.relu()
            values.append(value)
        return values

    def freeze(self) -> None:
        self.requires_grad_(False)
        for parameter in self.parameters():
            # Out of any engine's shared storage, since a product's rounding can depend on its alignment.
            parameter.data, parameter.grad = parameter.data.clone(), None
        if isinstance(self.normaliser, Normaliser):
            self.normaliser.frozen = True


class ProgressiveNetwork(nn.Module):
    """Columns of one shape, each of which reads the layers of those before it. Only the newest trains.

    `convolutions` lists (maps, kernel, stride), for inputs of shape (channels, height, width); `layers` are
    the dense widths after them. It starts with one column, whose head has `outputs` numbers.
    """

    def __init__(
        self,
        input_shape: int | Sequence[int],
        outputs: int,
        layers: Sequence[int] = (64, 64),
        convolutions: Sequence[Sequence[int]] = (),
        lateral: str = "linear",
        alpha: float = 1.0,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        if lateral not in LATERALS:
            raise unknown("kind of lateral", lateral, LATERALS)
        self.lateral, self.alpha = lateral, check_number("alpha", alpha)
        self.normalize = check_flag("normalize", normalize)
        first = tuple(input_shape) if isinstance(input_shape, Sequence) else (input_shape,)
        #: The shapes are of one input, and then of each hidden layer.
        self.convolutions, self.shapes = fit_convolutions(first, convolutions)
        self.shapes += [(width,) for width in check_widths(layers)]
        if len(self.shapes) == 1:
            raise CurrlError(
                "A column needs a hidden layer for the next to read. Give layers, such as [64, 64]."
            )
        self.columns: Any = nn.ModuleList()
        self.add_column(outputs)

    def add_column(self, outputs: int) -> Column:
        """Freeze the columns so far, and start a new one. Make a new optimiser afterwards."""
        column = Column(self, check_integer("outputs", outputs, 1)).train(self.training)
        if self.columns:
            self.columns[-1].freeze()
            column.to(self.columns[-1].head.weight)
        self.columns.append(column)
        return column

    def values(self, inputs: Tensor, depths: Sequence[int]) -> list[list[Tensor]]:
        """[column][layer]: the first `depths[k]` layers of each column k."""
        values: list[list[Tensor]] = []
        for column, depth in zip(self.columns, depths, strict=False):
            values.append(column(inputs, values, depth))
        return values

    def trace(self, inputs: Tensor, column: int = -1) -> list[list[Tensor]]:
        """[column][layer]: all that `column` computes and reads. The very last entry is its output."""
        count, hidden = len(self.columns), len(self.shapes) - 1
        column = check_integer("column", column, -count, count - 1) % count
        return self.values(inputs, [hidden] * column + [hidden + 1])

    def forward(self, inputs: Tensor, column: int = -1) -> Tensor:
        return self.trace(inputs, column)[-1][-1]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        """Take on the saved number of columns, and their heads' sizes, before torch loads their weights."""
        saved: list[int] = []
        while (key := f"{prefix}columns.{len(saved)}.layers.{len(self.shapes) - 1}.bias") in state_dict:
            saved.append(len(state_dict[key]))
        if saved and saved != [column.head.out_features for column in self.columns]:
            weight = self.columns[0].head.weight
            del self.columns[:]
            for outputs in saved:
                self.add_column(outputs).to(weight)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

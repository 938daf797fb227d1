"""A sheet of samples through the dense layers, forwards and backwards."""

from typing import Any

import numpy as np

from currl.agents.kernels import places as at
from currl.agents.kernels import tiles
from currl.agents.kernels.scalars import inner
from currl.agents.kernels.tiles import STRIDE, TILE_COLUMNS


@inner
def gather(values: Any, row: int, table: Any, categories: Any, order: Any, start: int, n: int) -> None:
    """Copy `table[order[start:start + n]]` into columns; a field with categories becomes one-hot rows."""
    for field in range(table.shape[1]):
        if categories[field] == 0:
            for i in range(n):
                values[row, i] = table[order[np.uint64(start + i)], field]
            row += 1
            continue
        for category in range(categories[field]):
            for i in range(n):
                values[row + category, i] = 0
        for i in range(n):
            code = table[order[np.uint64(start + i)], field]
            if 0 <= code < categories[field]:
                values[row + int(code), i] = 1
            else:
                values[row, i] = np.nan
        row += categories[field]


@inner
def forward(parameters: Any, layers: Any, values: Any, n: int) -> None:
    width = (n + TILE_COLUMNS - 1) // TILE_COLUMNS
    for index in range(len(layers)):
        layer = layers[index]
        inputs, outputs = layer[at.INPUTS], layer[at.OUTPUTS]
        for row in range(0, outputs, 6):
            arguments = (
                (parameters, layer[at.WEIGHTS] + row * inputs),
                (parameters, layer[at.BIASES] + row),
                (values, layer[at.SOURCE] * STRIDE),
                (values, (layer[at.TARGET] + row) * STRIDE),
                inputs,
                outputs - row,
                width,
                layer[at.ACTIVATION],
            )
            if outputs - row > 4:
                tiles.forward_6(arguments)
            else:
                tiles.forward_4(arguments)


@inner
def backward(parameters: Any, gradient: Any, layers: Any, values: Any, slopes: Any, n: int) -> None:
    """Add the block's share to `gradient`, given the slopes at the outputs."""
    width = (n + TILE_COLUMNS - 1) // TILE_COLUMNS
    for index in range(len(layers) - 1, -1, -1):
        layer = layers[index]
        inputs, outputs = layer[at.INPUTS], layer[at.OUTPUTS]
        source, target = layer[at.SOURCE] * STRIDE, layer[at.TARGET] * STRIDE
        ones = (values, np.int64(at.ONES * STRIDE))
        tiles.outer_1((ones, (slopes, target), (gradient, layer[at.BIASES]), np.int64(1), outputs, width))
        for row in range(0, outputs, 3):
            left, into = (slopes, target + row * STRIDE), (gradient, layer[at.WEIGHTS] + row * inputs)
            products = (left, (values, source), into, outputs - row, inputs, width)
            if outputs - row > 1:
                tiles.outer_3(products)
            else:
                tiles.outer_1(products)
        if layer[at.SOURCE_ACTIVATION] == at.NO_SLOPE:
            continue
        for row in range(0, inputs, 6):
            arguments = (
                (parameters, layer[at.WEIGHTS] + row),
                (slopes, target),
                (values, source + row * STRIDE),
                (slopes, source + row * STRIDE),
                inputs,
                outputs,
                inputs - row,
                width,
                layer[at.SOURCE_ACTIVATION],
                layer[at.ADDS],
            )
            if inputs - row > 4:
                tiles.backward_6(arguments)
            else:
                tiles.backward_4(arguments)

"""Samples through convolutions and dense layers, forwards and backwards.

A sample's values lie in one row of `net.stride` floats, with each picture's channels last. Its slopes lie
likewise in another array. A dense layer is a convolution with one patch. A patch is some runs of adjacent
numbers, one for each line of the kernel.
"""

from typing import Any, NamedTuple

import numpy as np

from currl.agents.kernels import places as at
from currl.agents.kernels import row_tiles
from currl.agents.kernels.row_tiles import PANEL
from currl.agents.kernels.scalars import inner, merged
from currl.agents.kernels.vectors import IDENTITY, LANES, TANH

# The columns of `layers`. A layer with no RUNS has no weights: it copies its TAPS to its CELLS' first place.
OUTPUTS, RUNS, RUN, PIXELS, ACTIVATION, HAS_SOURCE_SLOPES = range(6)
# Offsets of its weights: in the parameters, then in `packed`, as panels and in the order of the taps.
WEIGHTS, BIASES, PANELS, REORDERED = range(6, 10)
AS_STORED = -1  # for REORDERED, where the parameters have that order already
# Offsets of its tables. For each sample and pixel: where the patch starts, and where the outputs do.
PATCHES, CELLS = range(10, 12)
# For each input of a patch: its place in the patch, in a panel, and among one output's stored weights.
TAPS, PANEL_ROWS, STORED_TAPS = range(12, 15)
# For each output: its number, and where its weights start.
COUNT, WEIGHT_ROWS = range(15, 17)
COLUMNS = 17

_PATCHES_AT_ONCE = 128  # so that a product's operands stay in the nearest cache


class Net(NamedTuple):
    storage: np.ndarray
    packed: np.ndarray
    layers: np.ndarray
    tables: np.ndarray
    stride: int


@inner
def _multiply(tables: Any, left: Any, right: Any, target: Any, biases: Any, sizes: Any, finish: Any) -> None:
    """`row_tiles.product` for all columns. An operand is an array, an offset, and its tables' offsets."""
    (rows, width, depth), next_panel, column = sizes, right[3], 0
    while column < width:
        remaining = width - column
        arguments = (
            (left[0], left[1]),
            (tables, left[2]),
            (tables, left[3]),
            (right[0], right[1] + column // PANEL * next_panel),
            (tables, right[2]),
            next_panel,
            (target[0], target[1] + column),
            (tables, target[2]),
            (biases[0], biases[1] + column),
            rows,
            remaining,
            depth,
            finish[0],
            finish[1],
        )
        if rows <= 4 and remaining > 3 * LANES:
            row_tiles.low_product(arguments)
            column += PANEL
        elif remaining > LANES:
            row_tiles.product(arguments)
        else:
            row_tiles.narrow_product(arguments)
        column += PANEL


@inner
def forward(net: Any, begin: int, end: int, values: Any, n: int) -> None:
    """Those layers, on the first n rows."""
    tables, zero = net.tables, np.int64(0)
    for index in range(begin, end):
        layer = net.layers[index]
        outputs, depth, patches = layer[OUTPUTS], layer[RUNS] * layer[RUN], n * layer[PIXELS]
        if layer[RUNS] == 0:
            taps = tables[layer[TAPS] :]
            for sample in range(n):
                row, copies = values[sample * net.stride :], values[tables[layer[CELLS] + sample] :]
                for i in range(outputs):
                    copies[i] = row[np.uint64(taps[i])]
            continue
        for first in range(0, patches, _PATCHES_AT_ONCE):
            rows, cells = min(_PATCHES_AT_ONCE, patches - first), layer[CELLS] + first
            _multiply(
                tables,
                (values, zero, layer[PATCHES] + first, layer[TAPS]),
                (net.packed, layer[PANELS], layer[PANEL_ROWS], depth * PANEL),
                (values, zero, cells),
                (net.storage[at.PARAMETERS], layer[BIASES]),
                (rows, outputs, depth),
                (zero, layer[ACTIVATION]),
            )
            if layer[ACTIVATION] == TANH:
                row_tiles.squash(((values, zero), (tables, cells), rows, outputs))


@inner
def to_weights(net: Any, layer: Any, values: Any, slopes: Any, gradient: Any, first: int, rows: int) -> None:
    """Add some patches' share to the layer's `gradient`, with its weights in the order of the taps."""
    tables, zero, cells, outputs = net.tables, np.int64(0), layer[CELLS] + first, layer[OUTPUTS]
    biases = (gradient, layer[BIASES])
    row_tiles.before_activation(
        ((values, zero), (slopes, zero), biases, (tables, cells), rows, outputs, layer[ACTIVATION])
    )
    for tap in range(0, layer[RUNS] * layer[RUN], layer[RUN]):
        _multiply(
            tables,
            (slopes, zero, layer[COUNT], cells),
            (values, tables[layer[TAPS] + tap], layer[PATCHES] + first, np.int64(PANEL)),
            (gradient, layer[WEIGHTS] + tap, layer[WEIGHT_ROWS]),
            biases,
            (outputs, layer[RUN], rows),
            (np.int64(1), np.int64(IDENTITY)),
        )


@inner
def to_source(net: Any, layer: Any, slopes: Any, first: int, rows: int) -> None:
    """Add some patches' slopes at the layer's source, from those before its activation."""
    tables, weights, start = net.tables, net.packed, layer[REORDERED]
    if start == AS_STORED:
        weights, start = net.storage[at.PARAMETERS], layer[WEIGHTS]
    for tap in range(0, layer[RUNS] * layer[RUN], layer[RUN]):
        _multiply(
            tables,
            (slopes, np.int64(0), layer[CELLS] + first, layer[COUNT]),
            (weights, start + tap, layer[WEIGHT_ROWS], np.int64(PANEL)),
            (slopes, tables[layer[TAPS] + tap], layer[PATCHES] + first),
            (weights, start),
            (rows, layer[RUN], layer[OUTPUTS]),
            (np.int64(1), np.int64(IDENTITY)),
        )


@inner
def backward(net: Any, begin: int, end: int, values: Any, slopes: Any, gradient: Any, n: int) -> None:
    """Those layers, last first. Slopes at their sources are added to what is there."""
    for index in range(end - 1, begin - 1, -1):
        layer = net.layers[index]
        if layer[RUNS]:
            patches = n * layer[PIXELS]
            for first in range(0, patches, _PATCHES_AT_ONCE):
                rows = min(_PATCHES_AT_ONCE, patches - first)
                to_weights(net, layer, values, slopes, gradient, first, rows)
                if layer[HAS_SOURCE_SLOPES]:
                    to_source(net, layer, slopes, first, rows)
        elif layer[HAS_SOURCE_SLOPES]:
            taps = net.tables[layer[TAPS] :]
            for sample in range(n):
                row, copies = slopes[sample * net.stride :], slopes[net.tables[layer[CELLS] + sample] :]
                for i in range(layer[OUTPUTS]):
                    row[np.uint64(taps[i])] += copies[i]


@merged
def pack_weights(net: Any, part: int, parts: int) -> None:
    """Copy a share of each layer's weights to where the products read them."""
    for layer in net.layers:
        outputs, depth, stored = layer[OUTPUTS], layer[RUNS] * layer[RUN], net.tables[layer[STORED_TAPS] :]
        for first in range(part * PANEL, outputs, parts * PANEL):
            weights = net.storage[at.PARAMETERS][layer[WEIGHTS] + first * depth :]
            panel, width = net.packed[layer[PANELS] + first * depth :], min(PANEL, outputs - first)
            for tap in range(depth):
                for i in range(width):
                    panel[np.uint64(tap * PANEL + i)] = weights[np.uint64(i * depth + stored[tap])]
            if layer[REORDERED] != AS_STORED:
                reordered = net.packed[layer[REORDERED] + first * depth :]
                for i in range(width):
                    for tap in range(depth):
                        reordered[np.uint64(i * depth + tap)] = weights[np.uint64(i * depth + stored[tap])]


@inner
def restore_order(net: Any, gradient: Any, spare: Any) -> None:
    """Put the weights' slopes into the order in which the weights are stored."""
    for layer in net.layers:
        if layer[REORDERED] != AS_STORED:
            depth, stored = layer[RUNS] * layer[RUN], net.tables[layer[STORED_TAPS] :]
            for output in range(layer[OUTPUTS]):
                own = gradient[layer[WEIGHTS] + output * depth :]
                for tap in range(depth):
                    spare[tap] = own[tap]
                for tap in range(depth):
                    own[np.uint64(stored[tap])] = spare[tap]

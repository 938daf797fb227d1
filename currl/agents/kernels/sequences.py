"""Acting with an LSTM, and PPO's gradient through time.

Each column of a sheet follows one sequence. `tape` is (steps, rows, STRIDE): a sheet of values for every
step. One sheet of slopes serves them all, and carries the memory's slopes from a step to the one before.
`core` holds the index of the gates in `layers`, the cell's first row and its number of units.
"""

from typing import Any

import numpy as np

from currl.agents import lstm_tiles, tiles
from currl.agents.kernels import places as at
from currl.agents.kernels.distributions import (
    categorical_log_probs,
    categorical_slopes,
    gaussian_log_probs,
    gaussian_slopes,
)
from currl.agents.kernels.network import backward, forward, gather
from currl.agents.kernels.scalars import entry, f32, inner
from currl.agents.kernels.training import _adam, _surrogate, _value_slopes
from currl.agents.tiles import BLOCK, STRIDE, TILE_COLUMNS

GATES, CELL_ROW, UNITS = range(3)


@inner
def _remember(parameters: Any, layers: Any, core: Any, values: Any, n: int) -> None:
    """From the inputs and the last memory to the new memory."""
    forward(parameters, layers[: core[GATES] + 1], values, n)
    lstm_tiles.cell_forward(((values, core[CELL_ROW] * STRIDE), core[UNITS], -(-n // TILE_COLUMNS)))


@inner
def _load_memory(values: Any, core: Any, memory: Any, continues: Any, start: int, n: int) -> None:
    for unit in range(memory.shape[1]):
        row = np.uint64(core[CELL_ROW] + unit)
        for i in range(n):
            values[row, i] = memory[np.uint64(start + i), unit] * continues[np.uint64(start + i)]


@entry
def recall(
    parameters: Any,
    layers: Any,
    core: Any,
    first_input: int,
    values: Any,
    categories: Any,
    observations: Any,
    order: Any,
    memory: Any,
    continues: Any,
    next_memory: Any,
) -> None:
    """Fill `next_memory` (n, 2 × units) from one step of observations."""
    for start in range(0, len(observations), BLOCK):
        n = min(BLOCK, len(observations) - start)
        gather(values, first_input, observations, categories, order, start, n)
        _load_memory(values, core, memory, continues, start, n)
        _remember(parameters, layers, core, values, n)
        first = core[CELL_ROW] + lstm_tiles.OUTPUT * core[UNITS]
        for i in range(n):
            for unit in range(memory.shape[1]):
                next_memory[np.uint64(start + i), unit] = values[np.uint64(first + unit), i]


@inner
def _output_slopes(
    storage: Any, layout: Any, values: Any, slopes: Any, trained: Any, n: int, weights: Any, statistics: Any
) -> None:
    """PPO's loss on one step of each sequence. Columns that are not `trained` add nothing."""
    parameters, gradient = storage[0], storage[1]
    first, last, log_std = layout[at.FIRST_OUTPUT], layout[at.VALUE], layout[at.LOG_STD]
    mean, scale, share, bonus, value_weight, clip, value_clip = weights
    for i in range(n):
        values[at.LOG_PROB, i] = values[at.ENTROPY, i] = 0
    if log_std == at.CATEGORICAL:
        categorical_log_probs(values, slopes, first, last, n)
    else:
        gaussian_log_probs(values, first, last, n, parameters, log_std)
    count = n
    for i in range(n):
        if not trained[i]:
            count -= 1
            values[at.ADVANTAGE, i], values[at.ENTROPY, i] = mean, 0
            values[at.OLD_LOG_PROB, i] = values[at.LOG_PROB, i]
            values[at.RETURN, i] = values[at.OLD_VALUE, i] = values[last, i]
    _surrogate(values, n, mean, scale, share, clip, statistics)
    if log_std == at.CATEGORICAL:
        categorical_slopes(values, slopes, first, last, n, bonus)
    else:
        for j in range(last - first):
            slope = gaussian_slopes(values, slopes, first + j, n, parameters[log_std + j])
            gradient[log_std + j] += slope - bonus * count
    statistics[at.VALUE_LOSS] += share * _value_slopes(values, slopes, last, n, value_clip, value_weight)
    for i in range(n + -n % TILE_COLUMNS):
        if i >= n or not trained[i]:
            for row in range(first, last + 1):
                slopes[row, i] = 0


@inner
def _through_activation(layer: Any, values: Any, slopes: Any, n: int) -> None:
    """The gates read the memory too, so `backward` cannot apply the slope of the layer beneath them."""
    for row in range(layer[at.TARGET], layer[at.TARGET] + layer[at.OUTPUTS]):
        outputs, pulls = values[row], slopes[row]
        if layer[at.ACTIVATION] == tiles.RELU:
            for i in range(n):
                pulls[i] *= f32(outputs[i] > 0)
        else:
            for i in range(n):
                pulls[i] *= f32(1) - outputs[i] * outputs[i]


@entry
def train_sequences(
    storage: Any,
    steps: Any,
    layers: Any,
    layout: Any,
    core: Any,
    tape: Any,
    slopes: Any,
    categories: Any,
    observations: Any,
    records: Any,
    plain: Any,
    order: Any,
    memory: Any,
    continues: Any,
    trained: Any,
    weights: Any,
    settings: Any,
    statistics: Any,
) -> int:
    """One minibatch and its step of Adam. Returns how it ended.

    `order` and `trained` are (steps, sequences). `continues` has a last row of zeros more, and its width is
    rounded up to whole tiles. `memory` is what each sequence begins with.
    """
    parameters, gradient = storage[0], storage[1]
    (length, sequences), gates, cell = order.shape, core[GATES], core[CELL_ROW] * STRIDE
    for i in range(len(gradient)):
        gradient[i] = 0
    for start in range(0, sequences, BLOCK):
        n = min(BLOCK, sequences - start)
        width = -(-n // TILE_COLUMNS)
        _load_memory(tape[0], core, memory, continues[0], start, n)
        for time in range(length):
            values = tape[time]
            if time:
                flags = (continues[time], start)
                lstm_tiles.carry(((values, cell), (tape[time - 1], cell), flags, core[UNITS], width))
            gather(values, layout[at.VALUE] + 1, observations, categories, order[time], start, n)
            _remember(parameters, layers, core, values, n)
        for time in range(length - 1, -1, -1):
            values, flags = tape[time], (continues[time + 1], start)
            gather(values, np.int64(at.ADVANTAGE), records, plain, order[time], start, n)
            forward(parameters, layers[gates + 1 :], values, n)
            _output_slopes(storage, layout, values, slopes, trained[time, start:], n, weights, statistics)
            backward(parameters, gradient, layers[gates + 1 :], values, slopes, n)
            lstm_tiles.cell_backward(((values, cell), (slopes, cell), flags, core[UNITS], width))
            backward(parameters, gradient, layers[gates : gates + 1], values, slopes, n)
            if gates:
                _through_activation(layers[gates - 1], values, slopes, n)
                backward(parameters, gradient, layers[:gates], values, slopes, n)
    if statistics[at.KL] > settings[at.MAX_KL]:
        return at.REACHED_MAX_KL
    if not _adam(parameters, gradient, storage[2], storage[3], steps[0] + 1.0, settings):
        return at.NOT_FINITE
    for i in range(len(steps)):
        steps[i] += 1
    return at.FINISHED

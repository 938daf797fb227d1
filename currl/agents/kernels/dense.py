"""Acting and training with dense layers. Each block of samples is a piece of work for some thread.

`network` is (storage, layers, layout, categories, sheets), with a sheet for each thread.
"""

from typing import Any

import numpy as np

from currl.agents.kernels import places as at
from currl.agents.kernels.descent import add, add_tally, clear, descend
from currl.agents.kernels.distributions import all_finite, draw
from currl.agents.kernels.loss import loss_slopes, loss_weights
from currl.agents.kernels.scalars import entry, inner
from currl.agents.kernels.sheets import backward, forward, gather
from currl.agents.kernels.team import ALL, LEADER, own_pieces, share
from currl.agents.kernels.tiles import BLOCK, TILE_COLUMNS


@entry
def act(arguments: Any, block: int, thread: int) -> int:
    """A job (see `team`) that fills `choices` (see `draw`). Returns 0 if a result is not finite."""
    team, (storage, layers, layout, categories, sheets), observations, order, choices = arguments
    if block == ALL:
        share(team, own_pieces(arguments), -(-len(observations) // BLOCK))
        return int(all_finite(choices[0]) and all_finite(choices[1]))
    parameters, values, start = storage[at.PARAMETERS], sheets[thread, 0], block * BLOCK
    n = min(BLOCK, len(observations) - start)
    gather(values, layout[at.VALUE] + 1, observations, categories, order, start, n)
    forward(parameters, layers, values, n)
    draw(parameters, layout, values, sheets[thread, 1], choices, start, n)
    return 0


@inner
def _find_slopes(arguments: Any, block: int, thread: int) -> int:
    """A job. Returns how many blocks the leader took."""
    team, network, data, (parts, tallies), order, weights, settings = arguments
    if block == ALL:
        return share(team, own_pieces(arguments), -(-len(order) // BLOCK))
    storage, layers, layout, categories, sheets = network
    observations, records, plain = data
    parameters, values, slopes = storage[at.PARAMETERS], sheets[thread, 0], sheets[thread, 1]
    start = block * BLOCK
    n, last = min(BLOCK, len(order) - start), layout[at.VALUE]
    gather(values, last + 1, observations, categories, order, start, n)
    gather(values, np.int64(at.ADVANTAGE), records, plain, order, start, n)
    forward(parameters, layers, values, n)
    clear(tallies[block])
    loss_slopes(parameters, layout, values, slopes, n, weights, settings, tallies[block])
    for row in range(layout[at.FIRST_OUTPUT], last + 1):  # columns that only fill a tile must add nothing
        for i in range(n, n + -n % TILE_COLUMNS):
            slopes[row, i] = 0
    gradient = storage[at.GRADIENT]
    if thread:
        gradient = parts[block]
        clear(gradient)
    backward(parameters, gradient, layers, values, slopes, n)
    return 0


@entry
def train_epoch(
    team: Any,
    network: Any,
    steps: Any,
    data: Any,
    sums: Any,
    order: Any,
    batch_size: int,
    settings: Any,
    statistics: Any,
) -> tuple[int, int]:
    """One pass over `order`. Returns how many rows of `statistics` it filled, and how the last one ended.

    `data` is (observations, records, a zero for each of the records' fields). `sums` is (parts, tallies),
    with a row of each for every block that can be under way at once.

    A block adds one term to each slope. The leader's blocks are the first, and add theirs in place; the
    helpers' follow in order. So the sum is the same whoever took which.
    """
    storage, layout, (parts, tallies) = network[0], network[2], sums
    gradient, most = storage[at.GRADIENT], len(tallies) * BLOCK
    for batch in range(len(statistics)):
        chosen = order[batch * batch_size : (batch + 1) * batch_size]
        weights = loss_weights(data[1], chosen, settings)
        clear(gradient)
        for start in range(0, len(chosen), most):
            rows = chosen[start : start + most]
            own = _find_slopes((team, network, data, sums, rows, weights, settings), ALL, LEADER)
            for block in range(-(-len(rows) // BLOCK)):
                if block >= own:
                    add(gradient, parts[block])
                add_tally(statistics[batch], gradient, layout, tallies[block])
        ending = descend(storage, steps, settings, statistics[batch])
        if ending != at.FINISHED:
            return batch + 1, ending
    return len(statistics), at.FINISHED

"""Acting and training on `rows`, with or without an LSTM. A sample with no memory is a sequence of one step.

`work` is (tapes, slopes, sheets), each with a part for every thread. A tape has a row for each step of each
sequence in a group, step by step. Slopes are kept for `shape.chunk` rows, and the loss works in a sheet.
`seen` is (numbers, pixels): the observations, one a row.
"""

from typing import Any, NamedTuple

import numpy as np

from currl.agents.kernels import places as at
from currl.agents.kernels import row_tiles, rows
from currl.agents.kernels.descent import add, add_tally, clear, descend
from currl.agents.kernels.distributions import all_finite, draw
from currl.agents.kernels.loss import loss_slopes, loss_weights
from currl.agents.kernels.scalars import entry, f32, inner, merged
from currl.agents.kernels.team import ALL, own_pieces, share

_SPAN = 1 << 14  # floats of the gradient that one piece adds up


class Shape(NamedTuple):
    layout: np.ndarray
    categories: np.ndarray  # for each of an observation's numbers: 0, or the length of its one-hot code
    number_places: np.ndarray  # where in a row each number goes
    pixel_places: np.ndarray
    pixel_scale: float
    outputs: int  # where the network's outputs lie in a row
    first_slope: int  # no slope before this place is read
    chunk: int  # the most rows that a layer takes at once
    heads: int  # the first layer after the LSTM's gates; 0 without an LSTM
    cell: int  # where the LSTM's cell lies in a row
    units: int


@inner
def _observe(shape: Any, seen: Any, index: int, row: Any) -> None:
    numbers, pixels, scale = seen[0][index], seen[1][index], f32(shape.pixel_scale)
    for field in range(len(pixels)):
        row[shape.pixel_places[field]] = f32(pixels[field]) * scale
    for field in range(len(numbers)):
        number, place, categories = numbers[field], shape.number_places[field], shape.categories[field]
        if categories == 0:
            row[place] = number
            continue
        code = row[np.int64(place) :][:categories]
        clear(code)
        if 0 <= number < categories:
            code[int(number)] = 1
        else:
            code[0] = np.nan


@merged
def _remember(net: Any, shape: Any, values: Any, n: int) -> None:
    """From n rows' observations and last memories to their new memories."""
    rows.forward(net, np.int64(0), shape.heads, values, n)
    for i in range(n):
        row_tiles.cell_forward(((values, i * net.stride + shape.cell), shape.units))


@entry
def pack(arguments: Any, part: int, _: int) -> int:
    """A job (see `team`), to run whenever the parameters have changed."""
    team, net = arguments
    if part == ALL:
        return share(team, own_pieces(arguments), team[1])
    rows.pack_weights(net, part, team[1])
    return 0


@entry
def act(arguments: Any, piece: int, thread: int) -> int:
    """A job that fills `choices` (see `draw`), in pieces of `size`. Returns 0 if a result is not finite.

    `continues` is 1 where a sample's memory is kept and 0 where it is cleared. Memories are flattened.
    """
    team, net, shape, (tapes, _, sheets), seen, (memory, continues, next_memory), choices, size = arguments
    if piece == ALL:
        share(team, own_pieces(arguments), -(-len(seen[0]) // size))
        return int(all_finite(choices[0]) and all_finite(choices[1]))
    values, sheet, start, width = tapes[thread], sheets[thread, 0], piece * size, 2 * shape.units
    n, first = min(size, len(seen[0]) - start), shape.layout[at.FIRST_OUTPUT]
    for i in range(n):
        _observe(shape, seen, start + i, values[i * net.stride :])
    if width:
        for i in range(n):
            cell = (values, i * net.stride + shape.cell)
            row_tiles.scale((cell, (memory, (start + i) * width), width, continues[start + i]))
        _remember(net, shape, values, n)
        for i in range(n):
            new = (values, i * net.stride + shape.cell + row_tiles.OUTPUT * shape.units)
            row_tiles.scale(((next_memory, (start + i) * width), new, width, f32(1)))
    rows.forward(net, shape.heads, len(net.layers), values, n)
    for i in range(n):
        for output in range(shape.layout[at.VALUE] + 1 - first):
            sheet[first + output, i] = values[i * net.stride + shape.outputs + output]
    draw(net.storage[at.PARAMETERS], shape.layout, sheet, sheets[thread, 1], choices, start, n)
    return 0


@merged
def _output_slopes(
    net: Any,
    shape: Any,
    values: Any,
    slopes: Any,
    sheet: Any,
    lesson: Any,
    order: Any,
    trained: Any,
    tally: Any,
) -> None:
    """The loss on the rows in `order` (steps, sequences). All slopes but those at their outputs become 0."""
    records, (mean, scale, part), settings = lesson
    weights = f32(mean), f32(scale), f32(part)
    first, n, count = shape.layout[at.FIRST_OUTPUT], order.shape[1], np.int64(0)
    outputs = shape.layout[at.VALUE] + 1 - first
    for time in range(len(order)):
        for i in range(n):
            if trained[time, i]:
                row, record = values[(time * n + i) * net.stride + shape.outputs :], records[order[time, i]]
                for field in range(len(record)):
                    sheet[0, at.ADVANTAGE + field, count] = record[field]
                for output in range(outputs):
                    sheet[0, first + output, count] = row[output]
                count += 1
    loss_slopes(net.storage[at.PARAMETERS], shape.layout, sheet[0], sheet[1], count, weights, settings, tally)
    count = np.int64(0)
    for time in range(len(order)):
        for i in range(n):
            row = slopes[(time * n + i) * net.stride :]
            clear(row[shape.first_slope : net.stride])
            if trained[time, i]:
                for output in range(outputs):
                    row[shape.outputs + output] = sheet[1, first + output, count]
                count += 1


@merged
def _unroll(net: Any, shape: Any, tape: Any, seen: Any, records: Any, memories: Any, order: Any) -> None:
    """Fill the tape up to the LSTM's outputs."""
    (memory, continues), n, width = memories, order.shape[1], 2 * shape.units
    for time in range(len(order)):
        for i in range(n):
            index, row = np.int64(order[time, i]), (time * n + i) * net.stride
            # Shuffled steps are seldom in the cache, so what will soon be read is sent for.
            soon = np.int64(order[time + 1, i] if time + 1 < len(order) else order[time, min(i + 4, n - 1)])
            row_tiles.fetch(((seen[0], soon * seen[0].shape[1]), seen[0].shape[1]))
            row_tiles.fetch(((records, index * records.shape[1]), records.shape[1]))
            _observe(shape, seen, index, tape[row:])
            if width:
                earlier = (tape, row - n * net.stride + shape.cell + row_tiles.OUTPUT * shape.units)
                source = earlier if time else (memory, index * width)
                row_tiles.scale(((tape, row + shape.cell), source, width, continues[index]))
        if width:
            _remember(net, shape, tape[time * n * net.stride :], n)


@merged
def _back_through_time(net: Any, shape: Any, values: Any, slopes: Any, continues: Any, order: Any) -> None:
    """The slopes at the gates and their source. Those at the last memory wait after the slopes' rows."""
    n, width, waiting = order.shape[1], 2 * shape.units, shape.chunk * net.stride
    for time in range(len(order) - 1, -1, -1):
        for i in range(n):
            cell = (time * n + i) * net.stride + shape.cell
            row_tiles.cell_backward(
                ((values, cell), (slopes, cell), (slopes, waiting + i * width), shape.units)
            )
        rows.to_source(net, net.layers[shape.heads - 1], slopes, time * n, n)
        for i in range(n):
            last = (slopes, (time * n + i) * net.stride + shape.cell)
            row_tiles.scale(((slopes, waiting + i * width), last, width, continues[order[time, i]]))


@entry
def find_slopes(arguments: Any, piece: int, thread: int) -> int:
    """A job that fills `parts` and `tallies` with each piece's share of a minibatch's gradient and loss.

    `seen`, the lesson's records and `memories` (flattened, then `continues`) have an entry for each step.
    The batch is two (steps, sequences) arrays, and how many sequences are on a tape at once.
    """
    team, net, shape, (tapes, all_slopes, sheets), seen, memories, lesson, (parts, tallies), batch = arguments
    if piece == ALL:
        return share(team, own_pieces(arguments), len(parts))
    (order, trained, group), tape, slopes, gradient = batch, tapes[thread], all_slopes[thread], parts[piece]
    (length, sequences), heads, gates = order.shape, shape.heads, shape.heads - 1
    clear(gradient)
    clear(tallies[piece])
    end = sequences * (piece + 1) // len(parts)
    for start in range(sequences * piece // len(parts), end, group):
        n = min(group, end - start)
        _unroll(net, shape, tape, seen, lesson[0], memories, order[:, start : start + n])
        clear(slopes[shape.chunk * net.stride :])
        for last in range(length, 0, -(shape.chunk // n)):
            first = max(last - shape.chunk // n, 0)
            values, count = tape[first * n * net.stride :], (last - first) * n
            steps, counted = order[first:last, start : start + n], trained[first:last, start : start + n]
            rows.forward(net, heads, len(net.layers), values, count)
            _output_slopes(net, shape, values, slopes, sheets[thread], lesson, steps, counted, tallies[piece])
            rows.backward(net, heads, len(net.layers), values, slopes, gradient, count)
            if heads:
                _back_through_time(net, shape, values, slopes, memories[1], steps)
                rows.to_weights(net, net.layers[gates], values, slopes, gradient, np.int64(0), count)
                rows.backward(net, np.int64(0), gates, values, slopes, gradient, count)
    return 0


@entry
def weigh(records: Any, order: Any, settings: Any) -> tuple[float, float, float]:
    """The weights in a lesson, which is (records, weights, settings)."""
    return loss_weights(records, order, settings)


@entry
def take_step(arguments: Any, span: int, _: int) -> int:
    """A job that adds up the pieces and ends the minibatch. Returns how it ended."""
    team, net, layout, steps, (parts, tallies), settings, statistics = arguments
    gradient = net.storage[at.GRADIENT]
    if span != ALL:
        total = gradient[span * _SPAN : (span + 1) * _SPAN]
        clear(total)
        for piece in range(len(parts)):
            add(total, parts[piece][span * _SPAN :])
        return 0
    share(team, own_pieces(arguments), -(-len(gradient) // _SPAN))
    rows.restore_order(net, gradient, parts[0])
    for piece in range(len(parts)):
        add_tally(statistics, gradient, layout, tallies[piece])
    return descend(net.storage, steps, settings, statistics)

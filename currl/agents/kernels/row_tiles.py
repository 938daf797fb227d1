"""Vector code for `rows`: one matrix product that serves every layer, activations, and the LSTM's cell.

Operands are reached through tables of offsets, so a convolution's patches are read where they lie. Loads
and stores may overhang a row's end by less than a vector, so every array has that much to spare.
"""

from collections.abc import Callable
from typing import Any

from currl.agents.kernels.vectors import INDEX, LANES, RELU, Emitter, as_intrinsic, constant

PANEL = 2 * LANES  # columns of a product's right operand that lie together
HEIGHT = 8 if LANES == 16 else 6  # as many rows as the registers hold totals for

_LINE = 16  # floats in a cache line

# A cell's part of a row is eight blocks of `units` numbers. A memory is the last two, or the first two.
LAST_OUTPUT, LAST_CELL, ADMIT, KEEP, CANDIDATE, SHOW, OUTPUT, CELL = range(8)
CELL_BLOCKS = 8


def _product(e: Emitter, height: int, vectors: int, *arguments: Any) -> None:
    """Some columns of a product, `height` rows at a time. For m < rows and n < width,

        target[target_rows[m] + n] = base + Σₖ left[left_rows[m] + left_depth[k]] × right[right_depth[k] + n]

    where the base is the target's old value if `adds`, else biases[n]. ReLU is applied on the way.
    """
    left, left_rows, left_depth, right, right_depth, next_panel, target, target_rows, biases = arguments[:9]
    rows, width, depth, adds, activation = arguments[9:]
    builder = e.builder

    def through(start: Any, table: Any, index: Any) -> Any:
        return e.at(start, builder.load(e.at(table, index)))

    columns = [e.at(e.at(right, v // 2, next_panel), v % 2 * LANES) for v in range(vectors)]
    adds = builder.icmp_signed("!=", adds, INDEX(0))
    floor = builder.select(
        builder.icmp_signed("==", activation, INDEX(RELU)), constant(0.0), constant(-float("inf"))
    )
    with e.loop(rows, height) as first:
        available = builder.sub(rows, first)
        starts = [through(left, left_rows, builder.add(first, row)) for row in e.rows(height, available)]
        for row in e.rows(height, available):  # a large layer's gradient is far from the cache
            for column in range(0, vectors * LANES, _LINE):
                e.prefetch(e.at(through(target, target_rows, builder.add(first, row)), column))
        totals = e.accumulators([constant(0.0)] * (height * vectors))
        with e.loop(depth) as index:
            operands = [e.load(through(column, right_depth, index)) for column in columns]
            for r, start in enumerate(starts):
                factor = e.splat(builder.load(through(start, left_depth, index)))
                for v, operand in enumerate(operands):
                    e.accumulate(totals[r * vectors + v], factor, operand)
        for r in range(height):
            with builder.if_then(builder.icmp_signed("<", INDEX(r), available), likely=True):
                row = through(target, target_rows, builder.add(first, INDEX(r)))
                for v in range(vectors):
                    cell = e.at(row, v * LANES)
                    base = e.load(e.at(builder.select(adds, row, biases), v * LANES))
                    value = builder.fadd(builder.load(totals[r * vectors + v]), base)
                    value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
                    if v < vectors - 1:
                        e.store(value, cell)
                    else:
                        e.store_first(value, cell, builder.sub(width, INDEX(v * LANES)))


def _squash(e: Emitter, values: Any, table: Any, rows: Any, width: Any) -> None:
    """tanh, in place."""
    with e.loop(rows) as row, e.loop(width, LANES) as column:
        cell = e.at(e.at(values, e.builder.load(e.at(table, row))), column)
        e.store_first(e.tanh(e.load(cell)), cell, e.builder.sub(width, column))


def _before_activation(e: Emitter, *arguments: Any) -> None:
    """Take slopes back through an activation, in place, and add them to the biases' slopes."""
    values, slopes, biases, table, rows, width, activation = arguments
    builder = e.builder
    with e.loop(width, LANES) as column:
        remaining, bias = builder.sub(width, column), e.at(biases, column)
        [total] = e.accumulators([e.load(bias)])
        with e.loop(rows) as row:
            offset = builder.add(builder.load(e.at(table, row)), column)
            [slope] = e.accumulators([e.load(e.at(slopes, offset))])
            e.through_activation(activation, [slope], [e.at(values, offset)])
            e.store_first(builder.load(slope), e.at(slopes, offset), remaining)
            builder.store(builder.fadd(builder.load(total), builder.load(slope)), total)
        e.store_first(builder.load(total), bias, remaining)


def _each_vector(e: Emitter, units: Any, body: Callable[[Callable, Callable], None]) -> None:
    """Emit `body(load, store)` for every vector of units. Both take a cell's start and one of its blocks."""
    with e.loop(units, LANES) as unit:

        def at(start: Any, block: int) -> Any:
            return e.at(e.at(start, block, units), unit)

        def store(value: Any, start: Any, block: int) -> None:
            e.store_first(value, at(start, block), e.builder.sub(units, unit))

        body(lambda start, block: e.load(at(start, block)), store)


def _cell_forward(e: Emitter, values: Any, units: Any) -> None:
    """Squash the gates in place, and fill OUTPUT and CELL."""
    times, half = e.builder.fmul, constant(0.5)

    def body(load: Callable, store: Callable) -> None:
        gates = {block: load(values, block) for block in (ADMIT, KEEP, CANDIDATE, SHOW)}
        for block, x in gates.items():
            gates[block] = e.tanh(x) if block == CANDIDATE else e.fma(e.tanh(times(x, half)), half, half)
            store(gates[block], values, block)
        cell = e.fma(gates[KEEP], load(values, LAST_CELL), times(gates[ADMIT], gates[CANDIDATE]))
        store(cell, values, CELL)
        store(times(gates[SHOW], e.tanh(cell)), values, OUTPUT)

    _each_vector(e, units, body)


def _cell_backward(e: Emitter, values: Any, slopes: Any, later: Any, units: Any) -> None:
    """The slopes before the gates' squashing, and at LAST_CELL.

    They come from OUTPUT's slope, and from `later`, the slopes at the memory that the next step read.
    """
    times, minus, one = e.builder.fmul, e.builder.fsub, constant(1.0)

    def body(load: Callable, store: Callable) -> None:
        admit, keep, candidate, show, last_cell, cell = (
            load(values, block) for block in (ADMIT, KEEP, CANDIDATE, SHOW, LAST_CELL, CELL)
        )
        squashed, at_output = e.tanh(cell), e.builder.fadd(load(later, LAST_OUTPUT), load(slopes, OUTPUT))
        at_cell = e.fma(times(at_output, show), minus(one, times(squashed, squashed)), load(later, LAST_CELL))
        for block, upstream, local in (
            (ADMIT, times(at_cell, candidate), times(admit, minus(one, admit))),
            (KEEP, times(at_cell, last_cell), times(keep, minus(one, keep))),
            (CANDIDATE, times(at_cell, admit), minus(one, times(candidate, candidate))),
            (SHOW, times(at_output, squashed), times(show, minus(one, show))),
            (LAST_CELL, at_cell, keep),
        ):
            store(times(upstream, local), slopes, block)

    _each_vector(e, units, body)


def _fetch(e: Emitter, table: Any, width: Any) -> None:
    """Start loading a row."""
    with e.loop(width, _LINE) as column:
        e.prefetch(e.at(table, column))
    e.prefetch(e.at(e.at(table, width), -1))


def _scale(e: Emitter, target: Any, source: Any, width: Any, factor: Any) -> None:
    """target = factor × source. Nothing past the target's end is touched, for it may be another thread's."""
    whole = e.builder.and_(width, INDEX(-LANES))
    with e.loop(whole, LANES) as column:
        e.store(e.builder.fmul(e.splat(factor), e.load(e.at(source, column))), e.at(target, column))
    with e.loop(width, start=whole) as index:
        value = e.builder.fmul(factor, e.builder.load(e.at(source, index)))
        e.builder.store(value, e.at(target, index))


product, narrow_product, low_product = (
    as_intrinsic(_product, *shape) for shape in ((HEIGHT, 2), (HEIGHT, 1), (2, 4))
)
squash, before_activation, fetch, scale = map(as_intrinsic, (_squash, _before_activation, _fetch, _scale))
cell_forward, cell_backward = as_intrinsic(_cell_forward), as_intrinsic(_cell_backward)

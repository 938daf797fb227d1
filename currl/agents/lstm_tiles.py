"""The LSTM cell on a sheet (see `tiles`), forwards and backwards, as vector code.

A cell's part of a sheet is eight blocks of `size` rows each, in the order of the names below.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from currl.agents.tiles import LANES, STRIDE, _all, _Emitter, _tile

LAST_OUTPUT, LAST_CELL, ADMIT, KEEP, CANDIDATE, SHOW, OUTPUT, CELL = range(8)
BLOCKS = 8


def _each_vector(e: _Emitter, size: Any, tiles: Any, body: Callable[[Callable], None]) -> None:
    """Emit `body(at)` for every unit and vector of samples.

    `at(sheet, block)` is that vector's address, and `at(row, None)` that of its samples in a single row.
    """
    block_floats = e.builder.mul(size, ir.Constant(size.type, STRIDE))
    with (
        cgutils.for_range(e.builder, size) as unit,
        cgutils.for_range(e.builder, e.builder.add(tiles, tiles)) as vector,
    ):

        def at(start: Any, block: int | None) -> Any:
            row = start if block is None else e.at(e.at(start, block, block_floats), unit.index, STRIDE)
            return e.at(row, vector.index, LANES)

        body(at)


def _forward(e: _Emitter, values: Any, size: Any, tiles: Any) -> None:
    """Squash the gates in place, and fill OUTPUT and CELL."""
    times, half = e.builder.fmul, _all(0.5)

    def body(at: Callable) -> None:
        gates = {block: e.load(at(values, block)) for block in (ADMIT, KEEP, CANDIDATE, SHOW)}
        for block, x in gates.items():
            gates[block] = e.tanh(x) if block == CANDIDATE else e.fma(e.tanh(times(x, half)), half, half)
            e.store(gates[block], at(values, block))
        cell = e.fma(gates[KEEP], e.load(at(values, LAST_CELL)), times(gates[ADMIT], gates[CANDIDATE]))
        e.store(cell, at(values, CELL))
        e.store(times(gates[SHOW], e.tanh(cell)), at(values, OUTPUT))

    _each_vector(e, size, tiles, body)


def _backward(e: _Emitter, values: Any, slopes: Any, continues: Any, size: Any, tiles: Any) -> None:
    """The slopes before the gates' squashing, and at LAST_CELL.

    They come from OUTPUT's slope, and from the slopes that the next step left at LAST_OUTPUT and LAST_CELL.
    `continues` is a row: 1 where the next step belongs to the same episode, else 0.
    """
    times, minus, one = e.builder.fmul, e.builder.fsub, _all(1.0)

    def body(at: Callable) -> None:
        admit, keep, candidate, show, last_cell, cell = (
            e.load(at(values, block)) for block in (ADMIT, KEEP, CANDIDATE, SHOW, LAST_CELL, CELL)
        )
        goes_on, squashed = e.load(at(continues, None)), e.tanh(cell)
        at_output = e.fma(goes_on, e.load(at(slopes, LAST_OUTPUT)), e.load(at(slopes, OUTPUT)))
        through_output = times(times(at_output, show), minus(one, times(squashed, squashed)))
        at_cell = e.fma(goes_on, e.load(at(slopes, LAST_CELL)), through_output)
        for block, upstream, local in (
            (ADMIT, times(at_cell, candidate), times(admit, minus(one, admit))),
            (KEEP, times(at_cell, last_cell), times(keep, minus(one, keep))),
            (CANDIDATE, times(at_cell, admit), minus(one, times(candidate, candidate))),
            (SHOW, times(at_output, squashed), times(show, minus(one, show))),
            (LAST_CELL, at_cell, keep),
        ):
            e.store(times(upstream, local), at(slopes, block))

    _each_vector(e, size, tiles, body)


def _carry(e: _Emitter, values: Any, earlier: Any, continues: Any, size: Any, tiles: Any) -> None:
    """Take over the earlier step's memory, where the episode continues."""

    def body(at: Callable) -> None:
        goes_on = e.load(at(continues, None))
        for source, target in ((OUTPUT, LAST_OUTPUT), (CELL, LAST_CELL)):
            e.store(e.builder.fmul(goes_on, e.load(at(earlier, source))), at(values, target))

    _each_vector(e, size, tiles, body)


cell_forward, cell_backward, carry = _tile(_forward), _tile(_backward), _tile(_carry)

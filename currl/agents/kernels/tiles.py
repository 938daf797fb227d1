"""Register tiles for the three matrix products of a dense layer, written as portable LLVM vector code.

BLAS packs both operands on every call and cannot fuse the bias or the activation, which is most of the
work at these sizes. Here a block of samples lives in a *sheet*: a float32 matrix with one row a feature
and one column a sample. Vectors run along the samples, so thin layers waste no lanes and torch's
(outputs, inputs) weights are read where they lie.

A tile that overhangs a layer's last row repeats that row, so no size needs a kernel of its own.
"""

from typing import Any

from llvmlite import ir

from currl.agents.kernels.vectors import FLOAT, INDEX, LANES, Emitter, as_intrinsic, constant

TILE_COLUMNS = 2 * LANES
BLOCK = 128  # samples in a sheet
STRIDE = BLOCK + 16  # an odd number of cache lines, so that a column spreads over all the cache's sets


def _product(e: Emitter, totals: list[Any], weights: list[Any], step: Any, source: Any, depth: Any) -> None:
    """totals[2r + v] += Σₖ weights[r][k · step] × (vector v of the source's row k)."""
    with e.loop(depth) as index:
        row = e.at(source, index, STRIDE)
        vectors = [e.load(row), e.load(e.at(row, LANES))]
        for r, start in enumerate(weights):
            weight = e.splat(e.builder.load(e.at(start, index, step)))
            for v, vector in enumerate(vectors):
                e.accumulate(totals[2 * r + v], weight, vector)


def _cells(e: Emitter, corner: Any, rows: list[Any]) -> list[Any]:
    """Where a tile's vectors lie in a sheet, in the order of its totals."""
    return [e.at(e.at(corner, row, STRIDE), v * LANES) for row in rows for v in range(2)]


def _lane_sums(e: Emitter, vectors: list[Any]) -> Any:
    """The sums of four vectors' lanes, as one vector of four."""

    def fold(a: Any, b: Any, low: list[int], shift: int) -> Any:
        high = [lane + shift for lane in low]
        return e.builder.fadd(e.shuffle(a, b, low), e.shuffle(a, b, high))

    quads = range(0, LANES, 4)  # shuffles within four lanes are the cheap ones
    interleaved = [quad + lane for quad in quads for lane in (0, LANES, 1, LANES + 1)]
    first, second = (fold(vectors[i], vectors[i + 1], interleaved, 2) for i in (0, 2))
    sums = fold(first, second, [quad + lane for quad in quads for lane in (0, 1, LANES, LANES + 1)], 2)
    while (half := sums.type.count // 2) >= 4:
        sums = fold(sums, sums, list(range(half)), half)
    return sums


def _forward(e: Emitter, height: int, *arguments: Any) -> None:
    """target = activation(weights @ source + biases), for `height` output rows."""
    weights, biases, source, target, inputs, available, tiles, activation = arguments
    rows = e.rows(height, available)
    with e.loop(tiles) as index:
        starts = [e.splat(e.builder.load(e.at(biases, row))) for row in rows]
        totals = e.accumulators([start for start in starts for _ in range(2)])
        weight_rows = [e.at(weights, row, inputs) for row in rows]
        _product(e, totals, weight_rows, 1, e.at(source, index, TILE_COLUMNS), inputs)
        e.activate(activation, totals)
        for total, cell in zip(totals, _cells(e, e.at(target, index, TILE_COLUMNS), rows), strict=True):
            e.store(e.builder.load(total), cell)


def _backward(e: Emitter, height: int, *arguments: Any) -> None:
    """target (+)= (weightsᵀ @ source) × the slope of the activation that gave `values`, for `height` rows."""
    weights, source, values, target, inputs, outputs, available, tiles, activation, add = arguments
    builder, rows = e.builder, e.rows(height, available)
    with e.loop(tiles) as index:
        totals = e.accumulators([constant(0.0)] * (2 * height))
        weight_columns = [e.at(weights, row) for row in rows]
        _product(e, totals, weight_columns, inputs, e.at(source, index, TILE_COLUMNS), outputs)
        value_cells, cells = (_cells(e, e.at(each, index, TILE_COLUMNS), rows) for each in (values, target))
        e.through_activation(activation, totals, value_cells)
        e.transform_if(add, 1, totals, lambda x, position: builder.fadd(x, e.load(cells[position])))
        for total, cell in zip(totals, cells, strict=True):
            e.store(builder.load(total), cell)


def _outer(e: Emitter, height: int, *arguments: Any) -> None:
    """target[r, c] += left[r] · right[c], for `height` rows of `left` and all `width` rows of `right`.

    It adds zero to as many as three floats past the target's end, which must be allocated.
    """
    left, right, target, available, width, tiles = arguments
    builder, rows = e.builder, e.rows(height, available)
    four = ir.VectorType(FLOAT, 4)
    with e.loop(width, 4) as first:
        remaining = builder.sub(width, first)
        lefts = [e.at(left, row, STRIDE) for row in rows]
        rights = [e.at(right, builder.add(first, row), STRIDE) for row in e.rows(4, remaining)]
        totals = e.accumulators([constant(0.0)] * (4 * height))
        with e.loop(builder.mul(tiles, INDEX(2))) as index:
            vectors = [e.load(e.at(start, index, LANES)) for start in lefts]
            for c, start in enumerate(rights):
                other = e.load(e.at(start, index, LANES))
                for r, vector in enumerate(vectors):
                    e.accumulate(totals[4 * r + c], vector, other)
        inside = builder.icmp_signed("<", ir.VectorType(INDEX, 4)([0, 1, 2, 3]), e.splat(remaining, 4))
        for r in range(height):
            with builder.if_then(builder.icmp_signed("<", INDEX(r), available), likely=True):
                sums = _lane_sums(e, [builder.load(total) for total in totals[4 * r : 4 * r + 4]])
                cell = e.at(e.at(target, r, width), first)
                e.store(builder.fadd(e.load(cell, four), builder.select(inside, sums, four(None))), cell)


# Twelve totals and their operands fill AVX2's sixteen registers.
forward_6, forward_4 = as_intrinsic(_forward, 6), as_intrinsic(_forward, 4)
backward_6, backward_4 = as_intrinsic(_backward, 6), as_intrinsic(_backward, 4)
outer_3, outer_1 = as_intrinsic(_outer, 3), as_intrinsic(_outer, 1)

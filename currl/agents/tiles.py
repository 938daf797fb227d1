"""Register tiles for the three matrix products of a dense layer, written as portable LLVM vector code.

BLAS packs both operands on every call and cannot fuse the bias or the activation, which is most of the
work at these sizes. Here a block of samples lives in a *sheet*: a float32 matrix with one row a feature
and one column a sample. Vectors run along the samples, so thin layers waste no lanes and torch's
(outputs, inputs) weights are read where they lie.

A tile that overhangs a layer's last row repeats that row, so no size needs a kernel of its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

# Either width runs on any processor. numba's cache is keyed by the same list of features.
_FEATURES = config.CPU_FEATURES or codegen.get_host_cpu_features()  # type: ignore[attr-defined]
LANES = 16 if "+avx512f" in _FEATURES else 8
TILE_COLUMNS = 2 * LANES
BLOCK = 128  # samples in a sheet
STRIDE = BLOCK + 16  # an odd number of cache lines, so that a column spreads over all the cache's sets

IDENTITY, RELU, TANH = range(3)

# tanh(x) ≈ x P(x²) / Q(x²), highest power first: a minimax fit, good to float32's rounding.
_TANH_P = (1.43327717e-08, 2.12992028e-05, 0.00353706753, 0.134158502, 1.0)
_TANH_Q = (8.17178511e-07, 0.000335375434, 0.0260344492, 0.467491764, 1.0)
_TANH_REACH = 8.5

_FLOAT = ir.FloatType()
_INDEX = ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _Emitter:
    """Shorthand for vector instructions."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        self._fma = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")

    def at(self, pointer: Any, index: Any, step: Any = 1) -> Any:
        index, step = (_INDEX(each) if isinstance(each, int) else each for each in (index, step))
        return self.builder.gep(pointer, [self.builder.mul(index, step)])

    def rows(self, height: int, available: Any) -> list[Any]:
        """Row numbers 0 to height − 1, with the last available row standing in for those past it."""
        last = self.builder.sub(available, _INDEX(1))
        rows = map(_INDEX, range(height))
        return [self.builder.select(self.builder.icmp_signed("<", row, last), row, last) for row in rows]

    def load(self, pointer: Any, kind: ir.Type = _VECTOR) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def splat(self, value: Any, lanes: int = LANES) -> Any:
        vector = self.builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INDEX(0))
        return self.shuffle(vector, vector, [0] * lanes)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._fma, [a, b, c])

    def accumulators(self, values: Sequence[Any]) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for value in values]

    def accumulate(self, total: Any, a: Any, b: Any) -> None:
        self.builder.store(self.fma(a, b, self.builder.load(total)), total)

    def transform_if(self, code: Any, expected: int, totals: list[Any], change: Callable[..., Any]) -> None:
        """Replace each total by `change(value, position)` when `code == expected`."""
        with self.builder.if_then(self.builder.icmp_signed("==", code, _INDEX(expected))):
            for position, total in enumerate(totals):
                self.builder.store(change(self.builder.load(total), position), total)

    def limit(self, x: Any, comparison: str, bound: float) -> Any:
        """`bound` where `x comparison bound`, else x. NaN passes through, to be reported later."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, x, _all(bound)), _all(bound), x)

    def tanh(self, x: Any) -> Any:
        x = self.limit(self.limit(x, "<", -_TANH_REACH), ">", _TANH_REACH)
        square = self.builder.fmul(x, x)
        numerator, denominator = (self._polynomial(each, square) for each in (_TANH_P, _TANH_Q))
        return self.builder.fdiv(self.builder.fmul(x, numerator), denominator)

    def _polynomial(self, coefficients: Sequence[float], x: Any) -> Any:
        value = _all(coefficients[0])
        for coefficient in coefficients[1:]:
            value = self.fma(value, x, _all(coefficient))
        return value

    def product(self, totals: list[Any], weights: list[Any], step: Any, source: Any, depth: Any) -> None:
        """totals[2r + v] += Σₖ weights[r][k · step] × (vector v of the source's row k)."""
        with cgutils.for_range(self.builder, depth) as loop:
            row = self.at(source, loop.index, STRIDE)
            vectors = [self.load(row), self.load(self.at(row, LANES))]
            for r, start in enumerate(weights):
                weight = self.splat(self.builder.load(self.at(start, loop.index, step)))
                for v, vector in enumerate(vectors):
                    self.accumulate(totals[2 * r + v], weight, vector)

    def cells(self, corner: Any, rows: list[Any]) -> list[Any]:
        """Where a tile's vectors lie in a sheet, in the order of its totals."""
        return [self.at(self.at(corner, row, STRIDE), v * LANES) for row in rows for v in range(2)]

    def lane_sums(self, vectors: list[Any]) -> Any:
        """The sums of four vectors' lanes, as one vector of four."""

        def fold(a: Any, b: Any, low: list[int], shift: int) -> Any:
            high = [lane + shift for lane in low]
            return self.builder.fadd(self.shuffle(a, b, low), self.shuffle(a, b, high))

        quads = range(0, LANES, 4)  # shuffles within four lanes are the cheap ones
        interleaved = [quad + lane for quad in quads for lane in (0, LANES, 1, LANES + 1)]
        first, second = (fold(vectors[i], vectors[i + 1], interleaved, 2) for i in (0, 2))
        sums = fold(first, second, [quad + lane for quad in quads for lane in (0, 1, LANES, LANES + 1)], 2)
        while (half := sums.type.count // 2) >= 4:
            sums = fold(sums, sums, list(range(half)), half)
        return sums


def _all(value: float) -> ir.Constant:
    return _VECTOR([value] * LANES)


def _tile(emit: Callable[..., None], *shape: int) -> Any:
    """Make `emit` callable from numba, with its arguments in one tuple: (array, offset) pairs or integers."""

    @intrinsic
    def tile(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            def lower(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Integer):
                    return value
                array, offset = cgutils.unpack_tuple(builder, value)
                return builder.gep(context.make_array(kind[0])(context, builder, array).data, [offset])

            lowered = map(lower, arguments, cgutils.unpack_tuple(builder, values[0]))
            emit(_Emitter(builder), *shape, *lowered)
            return context.get_dummy_value()

        return types.void(arguments), generate

    return tile


def _forward(e: _Emitter, height: int, *arguments: Any) -> None:
    """target = activation(weights @ source + biases), for `height` output rows."""
    weights, biases, source, target, inputs, available, tiles, activation = arguments
    rows = e.rows(height, available)
    with cgutils.for_range(e.builder, tiles) as loop:
        starts = [e.splat(e.builder.load(e.at(biases, row))) for row in rows]
        totals = e.accumulators([start for start in starts for _ in range(2)])
        weight_rows = [e.at(weights, row, inputs) for row in rows]
        e.product(totals, weight_rows, 1, e.at(source, loop.index, TILE_COLUMNS), inputs)
        e.transform_if(activation, RELU, totals, lambda x, _: e.limit(x, "<", 0.0))
        e.transform_if(activation, TANH, totals, lambda x, _: e.tanh(x))
        for total, cell in zip(totals, e.cells(e.at(target, loop.index, TILE_COLUMNS), rows), strict=True):
            e.store(e.builder.load(total), cell)


def _backward(e: _Emitter, height: int, *arguments: Any) -> None:
    """target (+)= (weightsᵀ @ source) × the slope of the activation that gave `values`, for `height` rows."""
    weights, source, values, target, inputs, outputs, available, tiles, activation, add = arguments
    builder, rows = e.builder, e.rows(height, available)
    with cgutils.for_range(builder, tiles) as loop:
        totals = e.accumulators([_all(0.0)] * (2 * height))
        weight_columns = [e.at(weights, row) for row in rows]
        e.product(totals, weight_columns, inputs, e.at(source, loop.index, TILE_COLUMNS), outputs)
        value_cells, cells = (
            e.cells(e.at(each, loop.index, TILE_COLUMNS), rows) for each in (values, target)
        )

        def through_relu(x: Any, position: int) -> Any:
            active = builder.fcmp_ordered(">", e.load(value_cells[position]), _all(0.0))
            return builder.select(active, x, _all(0.0))

        def through_tanh(x: Any, position: int) -> Any:
            value = e.load(value_cells[position])
            return builder.fmul(x, e.fma(builder.fneg(value), value, _all(1.0)))

        e.transform_if(activation, RELU, totals, through_relu)
        e.transform_if(activation, TANH, totals, through_tanh)
        e.transform_if(add, 1, totals, lambda x, position: builder.fadd(x, e.load(cells[position])))
        for total, cell in zip(totals, cells, strict=True):
            e.store(builder.load(total), cell)


def _outer(e: _Emitter, height: int, *arguments: Any) -> None:
    """target[r, c] += left[r] · right[c], for `height` rows of `left` and all `width` rows of `right`.

    It adds zero to as many as three floats past the target's end, which must be allocated.
    """
    left, right, target, available, width, tiles = arguments
    builder, rows = e.builder, e.rows(height, available)
    four = ir.VectorType(_FLOAT, 4)
    with cgutils.for_range_slice(builder, _INDEX(0), width, _INDEX(4)) as (first, _):
        remaining = builder.sub(width, first)
        lefts = [e.at(left, row, STRIDE) for row in rows]
        rights = [e.at(right, builder.add(first, row), STRIDE) for row in e.rows(4, remaining)]
        totals = e.accumulators([_all(0.0)] * (4 * height))
        with cgutils.for_range(builder, builder.mul(tiles, _INDEX(2))) as loop:
            vectors = [e.load(e.at(start, loop.index, LANES)) for start in lefts]
            for c, start in enumerate(rights):
                other = e.load(e.at(start, loop.index, LANES))
                for r, vector in enumerate(vectors):
                    e.accumulate(totals[4 * r + c], vector, other)
        inside = builder.icmp_signed("<", ir.VectorType(_INDEX, 4)([0, 1, 2, 3]), e.splat(remaining, 4))
        for r in range(height):
            with builder.if_then(builder.icmp_signed("<", _INDEX(r), available), likely=True):
                sums = e.lane_sums([builder.load(total) for total in totals[4 * r : 4 * r + 4]])
                cell = e.at(e.at(target, r, width), first)
                e.store(builder.fadd(e.load(cell, four), builder.select(inside, sums, four(None))), cell)


# Twelve totals and their operands fill AVX2's sixteen registers.
forward_6, forward_4 = _tile(_forward, 6), _tile(_forward, 4)
backward_6, backward_4 = _tile(_backward, 6), _tile(_backward, 4)
outer_3, outer_1 = _tile(_outer, 3), _tile(_outer, 1)

"""Portable LLVM vector code, callable from numba."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

# Either width runs on any processor. numba's cache is keyed by the same list of features.
_FEATURES = config.CPU_FEATURES or codegen.get_host_cpu_features()  # type: ignore[attr-defined]
LANES = 16 if "+avx512f" in _FEATURES else 8

IDENTITY, RELU, TANH = range(3)

# tanh(x) ≈ x P(x²) / Q(x²), highest power first: a minimax fit, good to float32's rounding.
_TANH_P = (1.43327717e-08, 2.12992028e-05, 0.00353706753, 0.134158502, 1.0)
_TANH_Q = (8.17178511e-07, 0.000335375434, 0.0260344492, 0.467491764, 1.0)
_TANH_REACH = 8.5

FLOAT = ir.FloatType()
INDEX = ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)


class Emitter:
    """Shorthand for vector instructions."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        signature = ir.FunctionType(VECTOR, [VECTOR] * 3)
        self._fma = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")

    def at(self, pointer: Any, index: Any, step: Any = 1) -> Any:
        index, step = (INDEX(each) if isinstance(each, int) else each for each in (index, step))
        return self.builder.gep(pointer, [self.builder.mul(index, step)])

    def rows(self, height: int, available: Any) -> list[Any]:
        """Row numbers 0 to height − 1, with the last available row standing in for those past it."""
        last = self.builder.sub(available, INDEX(1))
        rows = map(INDEX, range(height))
        return [self.builder.select(self.builder.icmp_signed("<", row, last), row, last) for row in rows]

    def load(self, pointer: Any, kind: ir.Type = VECTOR) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def prefetch(self, pointer: Any) -> None:
        """Start loading a cache line. Any address will do, mapped or not."""
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        self.builder.call(function, [pointer, flag(0), flag(2), flag(1)])  # to read, second level, data

    def store_first(self, value: Any, pointer: Any, count: Any) -> None:
        """Store the first `count` lanes. The others' places are rewritten with what they held."""
        lanes = ir.VectorType(ir.IntType(32), LANES)
        count = self.splat(self.builder.trunc(count, lanes.element))
        inside = self.builder.icmp_signed("<", lanes(list(range(LANES))), count)
        self.store(self.builder.select(inside, value, self.load(pointer)), pointer)

    @contextlib.contextmanager
    def loop(self, stop: Any, step: int = 1, start: Any = None) -> Iterator[Any]:
        """Gives the index. LLVM may not unroll it, for then it runs out of registers, and compiles slowly."""
        builder, module = self.builder, self.builder.module
        with cgutils.for_range_slice(builder, start or INDEX(0), stop, INDEX(step)) as (index, _):
            yield index
            last_block = builder.block
        hints = ir.MDValue(module, [], name=str(len(module.metadata)))
        hints.operands = (hints, module.add_metadata(["llvm.loop.unroll.disable"]))
        last_block.terminator.set_metadata("llvm.loop", hints)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def splat(self, value: Any, lanes: int = LANES) -> Any:
        vector = self.builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INDEX(0))
        return self.shuffle(vector, vector, [0] * lanes)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._fma, [a, b, c])

    def accumulators(self, values: Sequence[Any]) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for value in values]

    def accumulate(self, total: Any, a: Any, b: Any) -> None:
        self.builder.store(self.fma(a, b, self.builder.load(total)), total)

    def transform_if(self, code: Any, expected: int, totals: list[Any], change: Callable[..., Any]) -> None:
        """Replace each total by `change(value, position)` when `code == expected`."""
        with self.builder.if_then(self.builder.icmp_signed("==", code, INDEX(expected))):
            for position, total in enumerate(totals):
                self.builder.store(change(self.builder.load(total), position), total)

    def limit(self, x: Any, comparison: str, bound: float) -> Any:
        """`bound` where `x comparison bound`, else x. NaN passes through, to be reported later."""
        return self.builder.select(
            self.builder.fcmp_ordered(comparison, x, constant(bound)), constant(bound), x
        )

    def tanh(self, x: Any) -> Any:
        x = self.limit(self.limit(x, "<", -_TANH_REACH), ">", _TANH_REACH)
        square = self.builder.fmul(x, x)
        numerator, denominator = (self._polynomial(each, square) for each in (_TANH_P, _TANH_Q))
        return self.builder.fdiv(self.builder.fmul(x, numerator), denominator)

    def activate(self, activation: Any, totals: list[Any]) -> None:
        self.transform_if(activation, RELU, totals, lambda x, _: self.limit(x, "<", 0.0))
        self.transform_if(activation, TANH, totals, lambda x, _: self.tanh(x))

    def through_activation(self, activation: Any, totals: list[Any], value_cells: list[Any]) -> None:
        """Multiply the totals by the activation's slope, where it gave the values in those cells."""
        builder = self.builder

        def through_relu(x: Any, position: int) -> Any:
            active = builder.fcmp_ordered(">", self.load(value_cells[position]), constant(0.0))
            return builder.select(active, x, constant(0.0))

        def through_tanh(x: Any, position: int) -> Any:
            value = self.load(value_cells[position])
            return builder.fmul(x, self.fma(builder.fneg(value), value, constant(1.0)))

        self.transform_if(activation, RELU, totals, through_relu)
        self.transform_if(activation, TANH, totals, through_tanh)

    def _polynomial(self, coefficients: Sequence[float], x: Any) -> Any:
        value = constant(coefficients[0])
        for coefficient in coefficients[1:]:
            value = self.fma(value, x, constant(coefficient))
        return value


def constant(value: float) -> ir.Constant:
    return VECTOR([value] * LANES)


def as_intrinsic(emit: Callable[..., None], *shape: int) -> Any:
    """Make `emit` callable from numba, with its arguments in one tuple: (array, offset) pairs or numbers."""

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            def lower(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Number):
                    return value
                array, offset = cgutils.unpack_tuple(builder, value)
                return builder.gep(context.make_array(kind[0])(context, builder, array).data, [offset])

            lowered = map(lower, arguments, cgutils.unpack_tuple(builder, values[0]))
            emit(Emitter(builder), *shape, *lowered)
            return context.get_dummy_value()

        return types.void(arguments), generate

    return call

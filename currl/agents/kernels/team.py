"""A parallel loop inside a kernel, over the pieces of a job.

The calling thread leads. It takes pieces from the front while helper threads take them from the back, so it
never waits for a helper that has not turned up, and alone it does them all. That is why this is no OpenMP
region: one of those ends only when every thread has passed through it, which stalls a busy machine, and
hangs after a fork. Leaders hold the GIL, so there is one job at a time.

A job is one function of (arguments, piece, thread) that returns an integer. Called with the piece ALL, it
hands itself to `share`. A separate function for that would make LLVM compile the whole job a second time.
"""

import atexit
import ctypes
import os
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from currl.agents.kernels.scalars import entry_without_gil, inner

ALL = np.int64(-1)
LEADER = np.int64(0)

# The board's entries, spaced so that those that different threads write share no cache line.
_YIELD, _SLEEP, _DISMISSED, _FUNCTION, _ARGUMENTS, _CLAIMS, _FINISHED = 0, 1, 2, 16, 17, 18, 32
# The claims are one word: the first free piece, the end of the free pieces, and how many threads may work.
_END, _THREADS, _FIELD = 24, 48, (1 << 24) - 1

_SPINS = 1_000_000  # a quarter of a millisecond, after which a waiting leader lets a helper have its core
_YIELDS, _NAPS, _NAP_MICROSECONDS = 2000, 2000, 50  # an idle helper yields, then naps, and then it ends
_WORD = ir.IntType(64)


def _pieces_of_caller(_: Any, arguments: Any) -> Any:
    """The `job` for `share`: the calling function's own address, and that of its arguments."""
    kinds, result = (arguments, types.int64, types.int64), types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        stored, module = cgutils.alloca_once_value(builder, values[0]), builder.module
        piece = ir.Function(
            module, ir.FunctionType(ir.VoidType(), [_WORD] * 3), f"{builder.function.name}.piece"
        )
        piece.linkage = "internal"
        body = ir.IRBuilder(piece.append_basic_block())
        given = [body.load(body.inttoptr(piece.args[0], stored.type)), *piece.args[1:]]
        context.call_conv.call_function(body, builder.function, types.int64, kinds, given)
        body.ret_void()
        return context.make_tuple(
            builder, result, [builder.ptrtoint(each, _WORD) for each in (piece, stored)]
        )

    return result(arguments), generate


own_pieces: Any = intrinsic(_pieces_of_caller)


def _operation(emit: Any) -> Any:
    """Make `emit(builder, *words)` callable from numba, with a tuple of integers. It returns one."""

    @intrinsic
    def operation(_: Any, words: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, values[0]))

        return types.int64(words), generate

    return operation


def _entry(builder: ir.IRBuilder, board: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(board, _WORD.as_pointer()), [index])


@_operation
def _read(builder: ir.IRBuilder, board: Any, index: Any) -> Any:
    return builder.load_atomic(_entry(builder, board, index), "acquire", 8)


@_operation
def _write(builder: ir.IRBuilder, board: Any, index: Any, word: Any) -> Any:
    return builder.atomic_rmw("xchg", _entry(builder, board, index), word, "acq_rel")


@_operation
def _increment(builder: ir.IRBuilder, board: Any, index: Any) -> Any:
    return builder.atomic_rmw("add", _entry(builder, board, index), _WORD(1), "acq_rel")


@_operation
def _replace(builder: ir.IRBuilder, board: Any, index: Any, old: Any, new: Any) -> Any:
    """Returns what was there, which is `old` if it has been replaced."""
    return builder.extract_value(
        builder.cmpxchg(_entry(builder, board, index), old, new, "acq_rel", "acquire"), 0
    )


@_operation
def _call(builder: ir.IRBuilder, address: Any, *words: Any) -> Any:
    builder.call(
        builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [_WORD] * len(words)).as_pointer()), words
    )
    return address


@inner
def share(team: Any, job: Any, pieces: int) -> int:
    """Run all of a job's pieces. The caller is thread 0; returns how many it ran, which are the first."""
    (board, threads), (function, arguments) = team, job
    if threads == 1 or pieces == 1:
        for piece in range(pieces):
            _call((function, arguments, piece, 0))
        return pieces
    _write((board, _FUNCTION, function))
    _write((board, _ARGUMENTS, arguments))
    _write((board, _FINISHED, 0))
    _write((board, _CLAIMS, threads << _THREADS | pieces << _END))
    own = 0
    while True:
        claims = _read((board, _CLAIMS))
        if own == claims >> _END & _FIELD:
            break
        if _replace((board, _CLAIMS, claims, claims + 1)) == claims:
            _call((function, arguments, own, 0))
            own += 1
    spins = 0
    while _read((board, _FINISHED)) < pieces - own:
        spins += 1
        if spins > _SPINS:
            _call((_read((board, _SLEEP)), _NAP_MICROSECONDS))
    return own


@entry_without_gil
def _help(board: int, thread: int) -> None:
    """Yielding hands a shared core over between pieces, so a helper is seldom interrupted within one."""
    idle = 0
    while thread and idle < _YIELDS + _NAPS and not _read((board, _DISMISSED)):
        claims = _read((board, _CLAIMS))
        end = claims >> _END & _FIELD
        if claims & _FIELD == end or thread >= claims >> _THREADS:
            idle += 1
            _call((_read((board, _YIELD if idle < _YIELDS else _SLEEP)), _NAP_MICROSECONDS))
        elif _replace((board, _CLAIMS, claims, claims - (1 << _END))) == claims:
            _call((_read((board, _FUNCTION)), _read((board, _ARGUMENTS)), end - 1, thread))
            _increment((board, _FINISHED))
            idle = 0


_board = np.zeros(48, np.int64)
_ADDRESS = _board.ctypes.data
_helpers: dict[int, threading.Thread] = {}


def gather_team(threads: int) -> tuple[int, int]:
    """The `team` that `share` takes. Starts any helper that has ended, or was left behind by a fork."""
    if os.name != "posix":
        return _ADDRESS, 1
    for number in range(1, threads):
        if number not in _helpers or not _helpers[number].is_alive():
            if not _helpers:
                _prepare()
            _helpers[number] = threading.Thread(
                target=_help, args=(_ADDRESS, number), name=f"currl-{number}", daemon=True
            )
            _helpers[number].start()
    return _ADDRESS, threads


def _prepare() -> None:
    library = ctypes.CDLL(None)
    for index, function in ((_YIELD, library.sched_yield), (_SLEEP, library.usleep)):
        _board[index] = ctypes.cast(function, ctypes.c_void_p).value or 0
    _help(_ADDRESS, 0)  # compiles here, where a fork cannot catch another thread holding numba's lock
    atexit.register(_dismiss)


def _dismiss() -> None:
    _board[_DISMISSED] = 1
    for helper in _helpers.values():
        if helper.is_alive():
            helper.join()

"""The register tile: LANES rows against GROUP centres, as floats or as packed bytes.

Rows lie across the lanes and centre values are broadcast, so nothing downstream needs a horizontal step.
A tile is an array [word, lane] and a group an array [word, centre]: first the facts, then the coordinates.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from kflock.kernels.processor import GROUP, HAS_BYTES, HAS_VNNI, LANES, REGISTER_LANES
from kflock.kernels.simd import I32, I64, OCTET, call, intrinsic, repeat, shuffle, vector_at

# Facts of a row. A group holds its own in the same places: score offset, byte bias, scale and rest.
NORM, ERROR, SCALE, REST = range(4)
BIAS = ERROR
FLOAT_FACTS, BYTE_FACTS = 2, 4

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), REGISTER_LANES), ir.VectorType(I32, REGISTER_LANES)
_REGISTERS = range(LANES // REGISTER_LANES)


def _multiply_floats(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{REGISTER_LANES}f32", _FLOATS, left, right, addend)


def _multiply_bytes(builder: Any, unsigned: Any, signed: Any, addend: Any) -> Any:
    """In each lane, the addend plus the products of four pairs of bytes."""
    operands = [
        builder.bitcast(value, ir.VectorType(ir.IntType(8), 4 * REGISTER_LANES)) for value in (unsigned, signed)
    ]
    addend = builder.bitcast(addend, _INTEGERS)
    if HAS_VNNI:
        words = [builder.bitcast(value, _INTEGERS) for value in operands]
        result = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER_LANES}", _INTEGERS, addend, *words)
    else:
        wide = REGISTER_LANES == 16
        halves = ir.VectorType(ir.IntType(16), 2 * REGISTER_LANES)
        pairs = call(
            builder, "llvm.x86." + ("avx512.pmaddubs.w.512" if wide else "avx2.pmadd.ub.sw"), halves, *operands
        )
        ones = ir.Constant(halves, [1] * halves.count)
        fours = call(
            builder, "llvm.x86." + ("avx512.pmaddw.d.512" if wide else "avx2.pmadd.wd"), _INTEGERS, pairs, ones
        )
        result = builder.add(addend, fours)
    return builder.bitcast(result, _FLOATS)


def _define_scorer(packed: bool) -> Callable[..., Any]:
    multiply = _multiply_bytes if packed else _multiply_floats

    @intrinsic
    def score(_: Any, tile: Any, group: Any, words: Any, table: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            tile, group, words, table = args

            def register(start: Any, word: Any, index: int) -> Any:
                offset = builder.add(builder.mul(word, I64(LANES)), I64(index * REGISTER_LANES))
                return vector_at(builder, start, offset, _FLOATS)

            def of_rows(word: Any) -> list[Any]:
                return [builder.load(register(tile, word, index), align=4) for index in _REGISTERS]

            def of_center(word: Any, center: int) -> Any:
                offset = builder.add(builder.mul(word, I64(GROUP)), I64(center))
                return repeat(builder, builder.load(builder.gep(group, [offset])), REGISTER_LANES)

            starts = [of_center(I64(BIAS if packed else NORM), center) for center in range(GROUP)]
            sums = [[cgutils.alloca_once_value(builder, start) for _ in _REGISTERS] for start in starts]
            with cgutils.for_range(builder, words, start=I64(BYTE_FACTS if packed else FLOAT_FACTS)) as loop:
                rows = of_rows(loop.index)
                for center in range(GROUP):
                    value = of_center(loop.index, center)
                    for row, slot in zip(rows, sums[center], strict=True):
                        builder.store(multiply(builder, row, value, builder.load(slot)), slot)
            for center in range(GROUP):
                scores = [builder.load(slot) for slot in sums[center]]
                if packed:
                    offset, scale, rest = (of_center(I64(fact), center) for fact in (NORM, SCALE, REST))
                    scales, rests = of_rows(I64(SCALE)), of_rows(I64(REST))
                    for index in _REGISTERS:
                        dot = builder.sitofp(builder.bitcast(scores[index], _INTEGERS), _FLOATS)
                        base = _multiply_floats(builder, rests[index], rest, offset)
                        scores[index] = _multiply_floats(builder, builder.fmul(dot, scale), scales[index], base)
                for index in _REGISTERS:
                    builder.store(scores[index], register(table, I64(center), index), align=4)

        return types.void(tile, group, types.int64, table), emit

    return score


# Each writes table[centre, lane] = the centre's offset + the dot product of their coordinates.
score_floats = _define_scorer(packed=False)
score_bytes = _define_scorer(packed=True) if HAS_BYTES else score_floats  # never chosen without the instructions


@intrinsic
def transpose8(_: Any, source: Any, stride: Any, tile: Any) -> Any:
    """Copy eight features of eight rows, `stride` apart, into eight lanes of a tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, stride, tile = args
        octet = ir.VectorType(ir.FloatType(), OCTET)
        rows = [builder.load(vector_at(builder, source, builder.mul(stride, I64(i)), octet), align=4) for i in range(8)]
        for _ in range(3):  # three perfect shuffles transpose 8 x 8
            halves = [0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]
            rows = [shuffle(builder, rows[i], rows[i + 4], lanes) for i in range(4) for lanes in halves]
        for feature, values in enumerate(rows):
            builder.store(values, vector_at(builder, tile, I64(feature * LANES), octet), align=4)

    return types.void(source, types.int64, tile), emit

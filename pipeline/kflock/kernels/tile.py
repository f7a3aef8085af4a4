"""The register tile: LANES rows against GROUP centres, as floats or as packed integers.

Rows lie across the lanes and centre values are broadcast, so nothing downstream needs a horizontal step.
A tile is an array [word, lane], and a centre's sketch a line of words: first the facts, then the coordinates.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from kflock.kernels.processor import GROUP, HAS_INTEGERS, HAS_VNNI, LANES, REGISTER_LANES, RUN
from kflock.kernels.simd import I32, I64, OCTET, call, intrinsic, repeat, shuffle, vector_at

# Facts of a row. A centre holds its score offset, scale and rest in the same places.
# For bytes, it ends in a bias for each run.
NORM, SCALE, REST = range(3)
FLOAT_FACTS, PACKED_FACTS = 1, 3

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), REGISTER_LANES), ir.VectorType(I32, REGISTER_LANES)
_REGISTERS = range(LANES // REGISTER_LANES)
_CELLS = [(center, index) for center in range(GROUP) for index in _REGISTERS]


def _multiply_floats(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{REGISTER_LANES}f32", _FLOATS, left, right, addend)


_WIDE = REGISTER_LANES == 16
_HALVES, _BYTES = ir.VectorType(ir.IntType(16), 2 * REGISTER_LANES), ir.VectorType(ir.IntType(8), 4 * REGISTER_LANES)


def _multiply_bytes(builder: Any, unsigned: Any, signed: Any, addend: Any) -> Any:
    """In each lane, the addend plus the products of four pairs of bytes: one sum or, without VNNI, two of 16 bits."""
    if HAS_VNNI:
        words = [builder.bitcast(value, _INTEGERS) for value in (addend, unsigned, signed)]
        result = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER_LANES}", _INTEGERS, *words)
    else:
        name = "llvm.x86.avx512.pmaddubs.w.512" if _WIDE else "llvm.x86.avx2.pmadd.ub.sw"
        pairs = call(builder, name, _HALVES, builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES))
        result = builder.add(builder.bitcast(addend, _HALVES), pairs)
    return builder.bitcast(result, _FLOATS)


def _multiply_halves(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """LLVM fuses these two instructions where the processor has one for both."""
    name = "llvm.x86.avx512.pmaddw.d.512" if _WIDE else "llvm.x86.avx2.pmadd.wd"
    pairs = call(builder, name, _INTEGERS, builder.bitcast(left, _HALVES), builder.bitcast(right, _HALVES))
    return builder.bitcast(builder.add(builder.bitcast(addend, _INTEGERS), pairs), _FLOATS)


def _end_run(builder: Any, sums: Any) -> Any:
    if HAS_VNNI:
        return builder.bitcast(sums, _INTEGERS)
    name = "llvm.x86.avx512.pmaddw.d.512" if _WIDE else "llvm.x86.avx2.pmadd.wd"
    return call(builder, name, _INTEGERS, builder.bitcast(sums, _HALVES), ir.Constant(_HALVES, [1] * _HALVES.count))


class _Emitter:
    """Writes the code for one tile and one group of listed centres."""

    def __init__(self, builder: Any, tile: Any, centers: Any, stride: Any, listed: Any, words: Any, table: Any) -> None:
        self.builder, self.tile, self.words, self.table = builder, tile, words, table
        labels = [builder.sext(builder.load(builder.gep(listed, [I64(spot)])), I64) for spot in range(GROUP)]
        self.centers = [builder.gep(centers, [builder.mul(label, stride)]) for label in labels]

    def register(self, start: Any, word: Any, index: int) -> Any:
        offset = self.builder.add(self.builder.mul(word, I64(LANES)), I64(index * REGISTER_LANES))
        return vector_at(self.builder, start, offset, _FLOATS)

    def of_row(self, word: Any, index: int) -> Any:
        return self.builder.load(self.register(self.tile, word, index), align=4)

    def of_center(self, word: Any, center: int) -> Any:
        return repeat(self.builder, self.builder.load(self.builder.gep(self.centers[center], [word])), REGISTER_LANES)

    def products(self, multiply: Callable[..., Any], initial: Any, start: Any, stop: Any) -> dict[tuple[int, int], Any]:
        """For each cell, the centre's word `initial`, if any, plus the products of the words from `start` to `stop`."""
        builder, zeros = self.builder, ir.Constant(_FLOATS, None)
        firsts = [zeros if initial is None else self.of_center(initial, center) for center in range(GROUP)]
        sums = {cell: cgutils.alloca_once_value(builder, firsts[cell[0]]) for cell in _CELLS}
        with cgutils.for_range(builder, stop, start=start) as loop:
            rows = [self.of_row(loop.index, index) for index in _REGISTERS]
            for (center, index), slot in sums.items():
                builder.store(
                    multiply(builder, rows[index], self.of_center(loop.index, center), builder.load(slot)), slot
                )
        return {cell: builder.load(slot) for cell, slot in sums.items()}

    def put(self, cell: tuple[int, int], scores: Any) -> None:
        self.builder.store(scores, self.register(self.table, I64(cell[0]), cell[1]), align=4)

    def floats(self) -> None:
        for cell, scores in self.products(_multiply_floats, I64(NORM), I64(FLOAT_FACTS), self.words).items():
            self.put(cell, scores)

    def halves(self) -> None:
        sums = self.products(_multiply_halves, None, I64(PACKED_FACTS), self.words)
        self.scale({cell: self.builder.bitcast(value, _INTEGERS) for cell, value in sums.items()})

    def bytes(self) -> None:
        builder = self.builder
        dots = {cell: cgutils.alloca_once_value(builder, ir.Constant(_INTEGERS, None)) for cell in _CELLS}
        with cgutils.for_range_slice(builder, I64(PACKED_FACTS), self.words, I64(RUN)) as (start, run):
            stop = builder.add(start, I64(RUN))
            stop = builder.select(builder.icmp_signed("<", stop, self.words), stop, self.words)
            for cell, sums in self.products(_multiply_bytes, builder.add(self.words, run), start, stop).items():
                builder.store(builder.add(builder.load(dots[cell]), _end_run(builder, sums)), dots[cell])
        self.scale({cell: builder.load(slot) for cell, slot in dots.items()})

    def scale(self, dots: dict[tuple[int, int], Any]) -> None:
        builder = self.builder
        scales, rests = ([self.of_row(I64(fact), index) for index in _REGISTERS] for fact in (SCALE, REST))
        for center in range(GROUP):
            offset, scale, rest = (self.of_center(I64(fact), center) for fact in (NORM, SCALE, REST))
            for index in _REGISTERS:
                dot = builder.fmul(builder.sitofp(dots[center, index], _FLOATS), scale)
                base = _multiply_floats(builder, rests[index], rest, offset)
                self.put((center, index), _multiply_floats(builder, dot, scales[index], base))


def _define_scorer(write: Callable[[_Emitter], None]) -> Callable[..., Any]:
    @intrinsic
    def score(_: Any, tile: Any, centers: Any, stride: Any, listed: Any, words: Any, table: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            write(_Emitter(builder, *args))

        return types.void(tile, centers, types.int64, listed, types.int64, table), emit

    return score


# Each writes table[spot, lane] = the centre's offset + the dot product of their coordinates.
score_floats = _define_scorer(_Emitter.floats)
# Integer screens are never chosen without their instructions.
score_halves = _define_scorer(_Emitter.halves) if HAS_INTEGERS else score_floats
score_bytes = _define_scorer(_Emitter.bytes) if HAS_INTEGERS else score_floats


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

"""Scores a tile of LANES quantised rows against CENTERS_AT_ONCE centres, wholly in registers.

Rows lie across the lanes and a centre's values are repeated in each, so nothing later needs a step across lanes.
A tile is an array [word, lane], and a quantised centre is a line of 32-bit words. Both have a header, and then the
coordinates. In int8, a centre ends in a word for each run, which cancels the bias of the rows' bytes.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from kflock.kernels.cpu.simd.processor import CENTERS_AT_ONCE, HAS_INTEGERS, HAS_VNNI, LANES, REGISTER_LANES, RUN_WORDS
from kflock.kernels.cpu.simd.vectors import I32, I64, OCTET, call, intrinsic, repeat, shuffle, vector_at

# The words of a header. A centre has a multiple of each, so that a score needs no further factor.
NORM = 0  # the squared length
SCALE = 1  # what the integer 1 stands for
ERROR = 2  # r in the proof: a row's times a centre's bounds what quantising did to their product
FLOAT_HEADER = 1  # words: float32 needs only the norm
INTEGER_HEADER = 3

_FLOATS = ir.VectorType(ir.FloatType(), REGISTER_LANES)
_INTEGERS = ir.VectorType(I32, REGISTER_LANES)
_REGISTERS = range(LANES // REGISTER_LANES)
# A cell is the register that sums the products of one centre with some of the lanes.
_CELLS = [(center, index) for center in range(CENTERS_AT_ONCE) for index in _REGISTERS]


def _multiply_floats(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{REGISTER_LANES}f32", _FLOATS, left, right, addend)


_HAS_AVX512 = REGISTER_LANES == 16
_INT16S = ir.VectorType(ir.IntType(16), 2 * REGISTER_LANES)
_INT8S = ir.VectorType(ir.IntType(8), 4 * REGISTER_LANES)


def _multiply_int8(builder: Any, unsigned: Any, signed: Any, addend: Any) -> Any:
    """Adds four products of bytes to each lane: to one sum or, without VNNI, to two of 16 bits."""
    if HAS_VNNI:
        words = [builder.bitcast(value, _INTEGERS) for value in (addend, unsigned, signed)]
        result = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER_LANES}", _INTEGERS, *words)
    else:
        name = "llvm.x86.avx512.pmaddubs.w.512" if _HAS_AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
        pairs = call(builder, name, _INT16S, builder.bitcast(unsigned, _INT8S), builder.bitcast(signed, _INT8S))
        result = builder.add(builder.bitcast(addend, _INT16S), pairs)
    return builder.bitcast(result, _FLOATS)


def _multiply_int16(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Adds two products to each lane. LLVM fuses the two instructions where the processor has one for both."""
    name = "llvm.x86.avx512.pmaddw.d.512" if _HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
    pairs = call(builder, name, _INTEGERS, builder.bitcast(left, _INT16S), builder.bitcast(right, _INT16S))
    return builder.bitcast(builder.add(builder.bitcast(addend, _INTEGERS), pairs), _FLOATS)


def _end_run(builder: Any, sums: Any) -> Any:
    """Turns a run's sums into one 32-bit sum in each lane."""
    if HAS_VNNI:
        return builder.bitcast(sums, _INTEGERS)
    name = "llvm.x86.avx512.pmaddw.d.512" if _HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
    return call(builder, name, _INTEGERS, builder.bitcast(sums, _INT16S), ir.Constant(_INT16S, [1] * _INT16S.count))


class _Emitter:
    """Emits the code that scores one tile against a few listed centres."""

    def __init__(
        self, builder: Any, tile: Any, centers: Any, stride: Any, listed: Any, words: Any, scores: Any
    ) -> None:
        self.builder = builder
        self.tile = tile
        self.words = words
        self.scores = scores
        labels = [builder.sext(builder.load(builder.gep(listed, [I64(slot)])), I64) for slot in range(CENTERS_AT_ONCE)]
        self.centers = [builder.gep(centers, [builder.mul(label, stride)]) for label in labels]

    def register(self, start: Any, word: Any, index: int) -> Any:
        """Emits a pointer to one register's worth of lanes, in a word of a tile."""
        offset = self.builder.add(self.builder.mul(word, I64(LANES)), I64(index * REGISTER_LANES))
        return vector_at(self.builder, start, offset, _FLOATS)

    def of_row(self, word: Any, index: int) -> Any:
        """Emits a word of the rows in one register."""
        return self.builder.load(self.register(self.tile, word, index), align=4)

    def of_center(self, word: Any, center: int) -> Any:
        """Emits a word of one centre, in every lane."""
        return repeat(self.builder, self.builder.load(self.builder.gep(self.centers[center], [word])), REGISTER_LANES)

    def products(self, multiply: Callable[..., Any], initial: Any, start: Any, stop: Any) -> dict[tuple[int, int], Any]:
        """Emits each cell's sum of products from word `start` to `stop`, added to the centre's word `initial`."""
        builder = self.builder
        zeros = ir.Constant(_FLOATS, None)
        firsts = [zeros if initial is None else self.of_center(initial, center) for center in range(CENTERS_AT_ONCE)]
        sums = {cell: cgutils.alloca_once_value(builder, firsts[cell[0]]) for cell in _CELLS}
        with cgutils.for_range(builder, stop, start=start) as loop:
            rows = [self.of_row(loop.index, index) for index in _REGISTERS]
            for (center, index), variable in sums.items():
                summed = multiply(builder, rows[index], self.of_center(loop.index, center), builder.load(variable))
                builder.store(summed, variable)
        return {cell: builder.load(variable) for cell, variable in sums.items()}

    def put(self, cell: tuple[int, int], scores: Any) -> None:
        """Emits the store of one cell's scores."""
        self.builder.store(scores, self.register(self.scores, I64(cell[0]), cell[1]), align=4)

    def float32(self) -> None:
        """Emits the scores of float32 coordinates."""
        for cell, scores in self.products(_multiply_floats, I64(NORM), I64(FLOAT_HEADER), self.words).items():
            self.put(cell, scores)

    def int16(self) -> None:
        """Emits the scores of int16 coordinates."""
        sums = self.products(_multiply_int16, None, I64(INTEGER_HEADER), self.words)
        self.scale({cell: self.builder.bitcast(value, _INTEGERS) for cell, value in sums.items()})

    def int8(self) -> None:
        """Emits the scores of int8 coordinates, a run at a time."""
        builder = self.builder
        dots = {cell: cgutils.alloca_once_value(builder, ir.Constant(_INTEGERS, None)) for cell in _CELLS}
        with cgutils.for_range_slice(builder, I64(INTEGER_HEADER), self.words, I64(RUN_WORDS)) as (start, run):
            stop = builder.add(start, I64(RUN_WORDS))
            stop = builder.select(builder.icmp_signed("<", stop, self.words), stop, self.words)
            for cell, sums in self.products(_multiply_int8, builder.add(self.words, run), start, stop).items():
                builder.store(builder.add(builder.load(dots[cell]), _end_run(builder, sums)), dots[cell])
        self.scale({cell: builder.load(variable) for cell, variable in dots.items()})

    def scale(self, dots: dict[tuple[int, int], Any]) -> None:
        """Emits the scores for integer dot products: scaled, and lowered by the bound on their error."""
        builder = self.builder
        scales, errors = ([self.of_row(I64(word), index) for index in _REGISTERS] for word in (SCALE, ERROR))
        for center in range(CENTERS_AT_ONCE):
            offset, scale, error = (self.of_center(I64(word), center) for word in (NORM, SCALE, ERROR))
            for index in _REGISTERS:
                dot = builder.fmul(builder.sitofp(dots[center, index], _FLOATS), scale)
                base = _multiply_floats(builder, errors[index], error, offset)
                self.put((center, index), _multiply_floats(builder, dot, scales[index], base))


def _define_scorer(write: Callable[[_Emitter], None]) -> Callable[..., Any]:
    @intrinsic
    def score(_: Any, tile: Any, centers: Any, stride: Any, listed: Any, words: Any, scores: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            write(_Emitter(builder, *args))

        return types.void(tile, centers, types.int64, listed, types.int64, scores), emit

    return score


# Each writes scores[slot, lane] for the centres in the first slots of `listed`.
score_float32 = _define_scorer(_Emitter.float32)
# Integer screens are never chosen without their instructions.
score_int16 = _define_scorer(_Emitter.int16) if HAS_INTEGERS else score_float32
score_int8 = _define_scorer(_Emitter.int8) if HAS_INTEGERS else score_float32


@intrinsic
def transpose8(_: Any, source: Any, stride: Any, tile: Any) -> Any:
    """Copies eight features of eight rows, `stride` apart, into eight lanes of a tile."""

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

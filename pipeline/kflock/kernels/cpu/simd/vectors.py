"""Pointers and LLVM vectors as Numba values, so that kernels can be written as plain Python.

Vectors take Python's arithmetic, bitwise and comparison operators; a scalar operand is repeated in every lane.
No operation is fused or reordered, so results are the same on every processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from kflock.kernels.cpu.jit import inline
from kflock.kernels.cpu.simd.processor import ALL_LANES, LANES

I32 = ir.IntType(32)
I64 = ir.IntType(64)
OCTET = 8  # features that are handled at once, within one row
FOUR_ROUNDINGS = 2.0**-22  # their relative error in float32: 4u in the proofs


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for so many values of one scalar type."""

    def __init__(self, scalar: Any, count: int) -> None:
        self.scalar = scalar
        self.count = count
        super().__init__(f"Vector({scalar}, {count})")


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    """Tells Numba to hold a vector as one LLVM value."""

    def __init__(self, manager: Any, vector: VectorType) -> None:
        scalar = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.count))


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declares a function that emits LLVM code. It is Numba's decorator, with a type."""
    decorated: Callable[..., Any] = extending.intrinsic(typer)
    return decorated


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Emits a vector of these lanes from two others, whose lanes are numbered through."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def repeat(builder: Any, value: Any, count: int) -> Any:
    """Emits a vector with one value in every lane."""
    lane = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), ir.Undefined), value, I32(0))
    return shuffle(builder, lane, lane, [0] * count)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emits a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def vector_at(builder: Any, start: Any, offset: Any, vector: Any) -> Any:
    """Emits a pointer to the vector that lies `offset` values after `start`."""
    return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())


def _suffix(value: Any) -> str:
    if isinstance(value.type, ir.VectorType):
        return f"v{value.type.count}{value.type.element.intrinsic_name}"
    return str(value.type.intrinsic_name)


def _common(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, VectorType)), operands[0])


def _coerce(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, VectorType):
        return value
    if isinstance(wanted, VectorType):
        return repeat(builder, context.cast(builder, value, given, wanted.scalar), wanted.count)
    return context.cast(builder, value, given, wanted)


def _operands(context: Any, builder: Any, given: Any, values: Any) -> list[Any]:
    return [_coerce(context, builder, value, kind, _common(*given)) for value, kind in zip(values, given, strict=True)]


def _define_operator(function: Any, on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha() and not on_integers.rstrip("_").isalpha()

    def result(left: Any, right: Any) -> Any:
        vector = _common(left, right)
        if not isinstance(vector, VectorType):
            return None
        return VectorType(types.boolean, vector.count) if compares else vector

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, signature.args, args)
        floats = isinstance(_common(*signature.args).scalar, types.Float)
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_floats, *operands)
        return getattr(builder, on_floats if floats else on_integers)(*operands)

    extending.type_callable(function)(lambda _: result)
    for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        extending.lower_builtin(function, *pair)(emit)


for _operator in [
    (operator.add, "fadd", "add"),
    (operator.iadd, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "", "and_"),
    (operator.or_, "", "or_"),
    (operator.lshift, "", "shl"),
    (operator.lt, "<", "<"),
    (operator.gt, ">", ">"),
    (operator.eq, "==", "=="),
]:
    _define_operator(*_operator)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """Returns the start of an array. Indexing a pointer spares the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def typed(_: Any, address: Any, scalar: Any) -> Any:
    """Returns an integer address, or another pointer, as a pointer to `scalar`."""
    result = types.CPointer(scalar.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        return convert(args[0], context.get_value_type(result))

    return result(address, scalar), emit


@intrinsic
def advance(_: Any, start: Any, offset: Any) -> Any:
    """Returns a pointer `offset` values further on."""
    return start(start, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Starts to fetch the cache line at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), target, I32(0), I32(3), I32(1))

    return types.void(types.int64), emit


def _define_width(count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Returns `load(start, offset)` and `fill(value)`, for vectors of so many lanes."""

    @intrinsic
    def load(_: Any, start: Any, offset: Any) -> Any:
        result = VectorType(start.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(vector_at(builder, args[0], args[1], context.get_value_type(result)), align=1)

        return result(start, types.int64), emit

    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        result = VectorType(value, count)
        return result(value), lambda context, builder, signature, args: repeat(builder, args[0], count)

    return load, fill


load, fill = _define_width(LANES)  # one lane for each row of a tile
load8, fill8 = _define_width(OCTET)  # one lane for each of eight features
load32, fill32 = _define_width(32)  # one lane for each of 32 centres


@intrinsic
def load_first(_: Any, start: Any, offset: Any, count: Any) -> Any:
    """Loads an octet of the first `count` values, and zeros. Memory past them is not read."""
    result = VectorType(start.dtype, OCTET)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = ir.Constant(context.get_value_type(result), None)
        lanes = ir.Constant(ir.VectorType(I32, OCTET), list(range(OCTET)))
        wanted = builder.icmp_signed("<", lanes, repeat(builder, args[2], OCTET))
        source = vector_at(builder, args[0], args[1], zeros.type)
        return call(builder, f"llvm.masked.load.{_suffix(zeros)}.p0", zeros.type, source, I32(1), wanted, zeros)

    return result(start, types.int64, types.int32), emit


@intrinsic
def store(_: Any, start: Any, offset: Any, vector: Any) -> Any:
    """Writes a vector `offset` values after `start`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], vector_at(builder, args[0], args[1], args[2].type), align=1)

    return types.void(start, types.int64, vector), emit


@intrinsic
def convert(_: Any, vector: Any, scalar: Any) -> Any:
    """Converts a vector of integers or floats to floats of another precision."""
    result = VectorType(scalar.instance_type, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(vector.scalar, types.Integer):
            change = builder.sitofp
        elif result.scalar.bitwidth > vector.scalar.bitwidth:
            change = builder.fpext
        else:
            change = builder.fptrunc
        return change(args[0], context.get_value_type(result))

    return result(vector, scalar), emit


@intrinsic
def reinterpret(_: Any, value: Any, scalar: Any) -> Any:
    """Returns the same bits as another type."""
    result = VectorType(scalar.instance_type, value.count) if isinstance(value, VectorType) else scalar.instance_type

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, scalar), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Returns `chosen` in the lanes where the mask is true, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    return _common(chosen, otherwise)(mask, chosen, otherwise), emit


def _define_extreme(comparison: str) -> Callable[..., Any]:
    @intrinsic
    def extreme(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = _operands(context, builder, signature.args, args)
            return builder.select(builder.fcmp_ordered(comparison, *operands), *operands)

        return _common(left, right)(left, right), emit

    return extreme


# Both give `right` where `left` is NaN.
minimum = _define_extreme("<")
maximum = _define_extreme(">")


def _define_unary(name: str) -> Callable[..., Any]:
    @intrinsic
    def unary(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call(builder, f"llvm.{name}.{_suffix(args[0])}", args[0].type, args[0])

        return value(value), emit

    return unary


sqrt = _define_unary("sqrt")
absolute = _define_unary("fabs")


def _define_fold(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    @intrinsic
    def fold(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low = shuffle(builder, value, value, list(range(half)))
                high = shuffle(builder, value, value, list(range(half, 2 * half)))
                value = combine(builder, low, high)
            return builder.extract_element(value, I32(0))

        return vector.scalar(vector), emit

    return fold


# The sum and the least of a vector's lanes, by combining halves.
total = _define_fold(lambda builder, low, high: builder.fadd(low, high))
least = _define_fold(lambda builder, low, high: builder.select(builder.fcmp_ordered("<", low, high), low, high))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Returns a comparison's result as an integer with a bit for each lane, lane 0 lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), I64)

    return types.int64(mask), emit


@inline
def first_lanes(count: int) -> int:
    """Returns a bit for each of the first `count` lanes."""
    return ALL_LANES if count >= LANES else (1 << count) - 1


@intrinsic
def pop_lane(_: Any, lanes: Any) -> Any:
    """Returns the lowest lane that is set in a result of `bits`, and the bits of the others."""
    result = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        others = builder.and_(args[0], builder.sub(args[0], I64(1)))
        return context.make_tuple(builder, result, [builder.cttz(args[0], ir.IntType(1)(1)), others])

    return result(types.int64), emit

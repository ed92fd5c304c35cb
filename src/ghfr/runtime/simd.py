"""Explicit 16-lane SIMD vectors for kernels, which Numba does not provide.

The auto-vectorizer performs poorly on short loops, and never keeps a tile of accumulators in registers. These
intrinsics emit target-independent LLVM vector instructions, so the same source compiles for AVX-512, AVX2 and Arm.

A vector has float32 or int32 lanes. Both types support `+`, `-` and `*`; float vectors also `/`; and integer vectors
also `&` and `>>`. The right operand may be a vector or a scalar.

An `index` is a tuple with one integer for each axis of a C-contiguous array. No operation checks bounds, so callers
pad their arrays with `round_up`. Numba supplies the first argument of each intrinsic, `typing_context`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16


def round_up(count: int, multiple: int = LANES) -> int:
    """Round `count` up to a multiple of `multiple`."""
    return -(-count // multiple) * multiple


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of a vector with `LANES` lanes of `lane_type`."""

    def __init__(self, lane_type: Any) -> None:
        self.lane_type = lane_type
        super().__init__(name=f"Vector({lane_type})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        llvm_lane_type = manager.lookup(vector_type.lane_type).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(llvm_lane_type, LANES))


_FLOAT_VECTOR = VectorType(types.float32)
_INT_VECTOR = VectorType(types.int32)
_LLVM_INT32 = ir.IntType(32)
_LLVM_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LLVM_INT_VECTOR = ir.VectorType(_LLVM_INT32, LANES)
_LLVM_BYTE_POINTER = ir.IntType(8).as_pointer()


def _emit_pointer(context: Any, builder: Any, argument_types: Any, arguments: Any, count: int) -> Any:
    """Emit a pointer to a vector of `count` elements. The first two `arguments` are an array and an index."""
    array_type, index_types = argument_types[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    coordinates = zip(cgutils.unpack_tuple(builder, arguments[1]), index_types, strict=True)
    index = [context.cast(builder, value, value_type, types.intp) for value, value_type in coordinates]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer())


def _emit_load(context: Any, builder: Any, argument_types: Any, arguments: Any, count: int) -> Any:
    return builder.load(_emit_pointer(context, builder, argument_types, arguments, count), align=1)


def _emit_shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LLVM_INT32, len(lanes)), lanes))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    """Emit `value` in every lane of a `vector_type`, unless it already has that type."""
    if value_type == vector_type:
        return value
    zeros = ir.Constant(context.get_value_type(vector_type), None)
    scalar = context.cast(builder, value, value_type, vector_type.lane_type)
    return _emit_shuffle(builder, builder.insert_element(zeros, scalar, _LLVM_INT32(0)), [0] * LANES)


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    vector_type = _FLOAT_VECTOR if isinstance(scalar, types.Float) else _INT_VECTOR

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(context, builder, arguments[0], scalar, vector_type)

    return vector_type(scalar), generate_code


@intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """Load 16 elements of `array` from `index`. They are float32, or integers that are extended to 32 bits."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        elements = _emit_load(context, builder, signature.args, arguments, LANES)
        if array.dtype.bitwidth == 32:
            return elements
        extend = builder.sext if array.dtype.signed else builder.zext
        return extend(elements, _LLVM_INT_VECTOR)

    vector_type = _FLOAT_VECTOR if array.dtype == types.float32 else _INT_VECTOR
    return vector_type(array, index), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` in `array` at `index`. Integer lanes are truncated to the array's width."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        elements = arguments[2]
        if array.dtype.bitwidth != 32:
            elements = builder.trunc(elements, ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES))
        builder.store(elements, _emit_pointer(context, builder, signature.args, arguments, LANES), align=1)

    return types.void(array, index, vector), generate_code


@intrinsic(prefer_literal=True)
def copy_elements(
    typing_context: Any, target: Any, target_index: Any, source: Any, source_index: Any, count: Any
) -> Any:
    """Copy `count` elements from `source` to `target` with one load and one store. `count` must be a constant."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        elements = _emit_load(context, builder, signature.args[2:], arguments[2:], count.literal_value)
        pointer = _emit_pointer(context, builder, signature.args, arguments, count.literal_value)
        builder.store(elements, pointer, align=1)

    return types.void(target, target_index, source, source_index, count), generate_code


@intrinsic
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line of `array[index]`. An out-of-bounds `index` is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_emit_pointer(context, builder, signature.args, arguments, 1), _LLVM_BYTE_POINTER)
        function_type = ir.FunctionType(ir.VoidType(), [_LLVM_BYTE_POINTER, _LLVM_INT32, _LLVM_INT32, _LLVM_INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, max_locality, data_cache = _LLVM_INT32(0), _LLVM_INT32(3), _LLVM_INT32(1)
        builder.call(function, [pointer, read_access, max_locality, data_cache])

    return types.void(array, index), generate_code


@intrinsic
def dot_pairs(typing_context: Any, pairs: Any, pairs_index: Any, pair: Any, pair_index: Any) -> Any:
    """Return the int32 dot products of 16 adjacent int8 or int16 `pairs` with one int16 `pair`.

    On x86 this is the single instruction `pmaddwd`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product_type = ir.VectorType(_LLVM_INT32, 2 * LANES)
        left = _emit_load(context, builder, signature.args, arguments, 2 * LANES)
        single_pair = _emit_load(context, builder, signature.args[2:], arguments[2:], 2)
        right = _emit_shuffle(builder, single_pair, [0, 1] * LANES)
        products = builder.mul(builder.sext(left, product_type), builder.sext(right, product_type))
        even, odd = (_emit_shuffle(builder, products, [*range(start, 2 * LANES, 2)]) for start in (0, 1))
        return builder.add(even, odd)

    return _INT_VECTOR(pairs, pairs_index, pair, pair_index), generate_code


@intrinsic
def to_float(typing_context: Any, vector: Any) -> Any:
    """Convert the integer lanes of `vector` to float32."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], _LLVM_FLOAT_VECTOR)

    return _FLOAT_VECTOR(_INT_VECTOR), generate_code


@intrinsic
def round_to_int(typing_context: Any, vector: Any) -> Any:
    """Round the float lanes of `vector`, whose magnitudes must be below 2²², to the nearest integers."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        magic_number = ir.Constant(_LLVM_FLOAT_VECTOR, [1.5 * 2**23] * LANES)
        bits = builder.bitcast(builder.fadd(arguments[0], magic_number), _LLVM_INT_VECTOR)  # low bits: the integer
        return builder.sub(bits, builder.bitcast(magic_number, _LLVM_INT_VECTOR))

    return _INT_VECTOR(_FLOAT_VECTOR), generate_code


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the float lanes of `vector`, in a fixed order that repeatedly adds the two halves."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for width in 8, 4, 2, 1:
            lower, upper = (_emit_shuffle(builder, sums, [*range(start, start + width)]) for start in (0, width))
            sums = builder.fadd(lower, upper)
        return builder.extract_element(sums, _LLVM_INT32(0))

    return types.float32(_FLOAT_VECTOR), generate_code


@intrinsic
def accumulate_lanes(typing_context: Any, vector: Any, previous_sums: Any) -> Any:
    """Return the inclusive prefix sums of the integer `vector`, continuing from the last lane of `previous_sums`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, zeros = arguments[0], ir.Constant(_LLVM_INT_VECTOR, None)
        for shift in 1, 2, 4, 8:
            shifted_lanes = ir.Constant(_LLVM_INT_VECTOR, [*range(LANES - shift, 2 * LANES - shift)])
            sums = builder.add(sums, builder.shuffle_vector(zeros, sums, shifted_lanes))
        return builder.add(sums, _emit_shuffle(builder, arguments[1], [LANES - 1] * LANES))

    return _INT_VECTOR(_INT_VECTOR, _INT_VECTOR), generate_code


@intrinsic
def select_positive(typing_context: Any, condition: Any, if_positive: Any, otherwise: Any) -> Any:
    """Return `if_positive` in the lanes where the float vector `condition` exceeds 0, and `otherwise` elsewhere."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", arguments[0], ir.Constant(_LLVM_FLOAT_VECTOR, None))
        return builder.select(is_positive, arguments[1], arguments[2])

    return if_positive(_FLOAT_VECTOR, if_positive, if_positive), generate_code


@intrinsic
def to_sort_keys(typing_context: Any, vector: Any) -> Any:
    """Map the float lanes of `vector` to integers that have the same order when compared as unsigned."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _LLVM_INT_VECTOR)
        sign_mask = builder.ashr(bits, ir.Constant(_LLVM_INT_VECTOR, [31] * LANES))
        return builder.xor(bits, builder.or_(sign_mask, ir.Constant(_LLVM_INT_VECTOR, [-(2**31)] * LANES)))

    return _INT_VECTOR(_FLOAT_VECTOR), generate_code


@intrinsic(prefer_literal=True)
def tag_lanes(typing_context: Any, vector: Any, first_tag: Any, bit_count: Any) -> Any:
    """Replace the low `bit_count` bits of the integer lanes of `vector` by `first_tag`, `first_tag + 1` and so on.

    The minimum of tagged lanes then also gives the argmin. `bit_count` must be a constant.

    Returns:
        The signature and the code generator of the intrinsic.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_tags = _emit_broadcast(context, builder, arguments[1], first_tag, _INT_VECTOR)
        tags = builder.add(first_tags, ir.Constant(_LLVM_INT_VECTOR, [*range(LANES)]))
        high_bit_mask = ir.Constant(_LLVM_INT_VECTOR, [-(2**bit_count.literal_value)] * LANES)
        return builder.or_(builder.and_(arguments[0], high_bit_mask), tags)

    return _INT_VECTOR(_INT_VECTOR, first_tag, bit_count), generate_code


@intrinsic
def min_unsigned(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lane-wise minimum of the integer vectors `left` and `right`, compared as unsigned."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", *arguments), *arguments)

    return _INT_VECTOR(_INT_VECTOR, _INT_VECTOR), generate_code


@intrinsic
def reduce_min(typing_context: Any, vector: Any) -> Any:
    """Return the minimum integer lane of `vector`, compared as unsigned, as an int64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_LLVM_INT32, [_LLVM_INT_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.vector.reduce.umin.v{LANES}i32")
        return builder.zext(builder.call(function, arguments), ir.IntType(64))

    return types.int64(_INT_VECTOR), generate_code


@intrinsic
def count_set_bits(typing_context: Any, word: Any) -> Any:
    """Return the population count of the scalar integer `word`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), generate_code


def _overload_operator(operation: Callable[[Any, Any], Any], instructions: dict[VectorType, str]) -> None:
    """Implement the binary `operation` with the `IRBuilder` method that `instructions` names for each vector type."""

    @intrinsic
    def apply_operation(typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            right_vector = _emit_broadcast(context, builder, arguments[1], right, left)
            return getattr(builder, instructions[left])(arguments[0], right_vector)

        return left(left, right), generate_code

    @overload(operation, strict=False)  # a lambda cannot repeat these annotations
    def select_implementation(left: Any, right: Any) -> Any:
        return (lambda left, right: apply_operation(left, right)) if left in instructions else None


_overload_operator(operator.add, {_FLOAT_VECTOR: "fadd", _INT_VECTOR: "add"})
_overload_operator(operator.iadd, {_FLOAT_VECTOR: "fadd", _INT_VECTOR: "add"})
_overload_operator(operator.sub, {_FLOAT_VECTOR: "fsub", _INT_VECTOR: "sub"})
_overload_operator(operator.mul, {_FLOAT_VECTOR: "fmul", _INT_VECTOR: "mul"})
_overload_operator(operator.and_, {_INT_VECTOR: "and_"})
_overload_operator(operator.rshift, {_INT_VECTOR: "lshr"})
_overload_operator(operator.truediv, {_FLOAT_VECTOR: "fdiv"})

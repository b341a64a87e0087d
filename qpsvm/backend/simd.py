"""A vector type for compiled code, so that vector loops can be written as plain Python.

A vector holds `lanes(array)` numbers of the array's own precision, and fills two of the
processor's registers. It has +, -, *, / and >, where a scalar stands for a vector of copies.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qpsvm.arrays import Floats, Precision


def _register_bytes() -> int:
    features = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if features is None else features).split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


VECTOR_BYTES = 2 * _register_bytes()
_FUSE = ("contract",)  # Lets a * b + c be one instruction, and assumes nothing else.
_INT = ir.IntType(32)


def aligned(rows: int, columns: int, precision: Precision) -> Floats:
    """An empty matrix that starts on a cache line, so that vector loads do not straddle two."""
    size = rows * columns
    if size < 20_000:  # Too small to repay finding the address.
        return np.empty((rows, columns), precision)
    memory = np.empty(size + 16, precision)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(rows, columns)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def _widen(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """`value` itself if it is a vector, and otherwise a vector of copies of it."""
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, first, [0] * vector.lanes)


def _numeric_vector(kinds: Any) -> Vector:
    return next(k for k in kinds if isinstance(k, Vector) and k.dtype != types.boolean)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that applies `emit` to its arguments, with scalars widened."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _numeric_vector(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair, vector) for pair in pairs))

    return generate


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Vector | None:
        if not isinstance(left, Vector) and not isinstance(right, Vector):
            return None
        vector = _numeric_vector((left, right))
        return Vector(types.boolean, vector.lanes) if symbol is operator.gt else vector

    type_callable(symbol)(lambda context: typer)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *operands)(_lanewise(emit))


_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator(operator.iadd, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _address(context: Any, builder: Any, kind: Any, value: Any, at: Any, span: int) -> Any:
    """A pointer to element `at` of a C-ordered array seen as flat; checked if Numba checks."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in at, builder.add(at, at.type(span - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [at])


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = Vector(signature.args[0].dtype)
    address = _address(context, builder, signature.args[0], values[0], values[1], vector.lanes)
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def lanes(_: Any, array: Any) -> Any:
    """How many of this array's elements one vector holds."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic  # type: ignore[untyped-decorator]
def item(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at], without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], 1))

    return array.dtype(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, at: Any) -> Any:
    """The vector array.flat[at : at + lanes]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _vector_address(context, builder, signature, values)
        return builder.load(address, align=4, typ=context.get_value_type(signature.return_type))

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """array.flat[at : at + lanes] = vector"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic  # type: ignore[untyped-decorator]
def filled(_: Any, array: Any, value: Any) -> Any:
    """A vector of copies of `value`, in the array's precision."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[1], value, vector)

    return vector(array, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane_numbers(_: Any, array: Any) -> Any:
    """The vector 0, 1, 2, ..., in the array's precision."""
    vector = Vector(array.dtype)
    numbers = [float(lane) for lane in range(vector.lanes)]
    return vector(array), lambda context, *_: context.get_value_type(vector)(numbers)


@intrinsic  # type: ignore[untyped-decorator]
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """a in the lanes where the mask holds, and b in the others."""
    return _numeric_vector((a, b))(mask, a, b), _lanewise(ir.IRBuilder.select)


@intrinsic  # type: ignore[untyped-decorator]
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b in each lane."""
    return _numeric_vector((a, b))(a, b), _lanewise(_larger)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that folds a vector in halves until one lane is left."""

    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low = _shuffle(builder, vector, list(range(half)))
            vector = combine(builder, low, _shuffle(builder, vector, list(range(half, 2 * half))))
        return builder.extract_element(vector, _INT(0))

    return _lanewise(emit)


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), _reduction(ir.IRBuilder.fadd)


@intrinsic  # type: ignore[untyped-decorator]
def largest(_: Any, vector: Any) -> Any:
    """The largest lane."""
    return vector.dtype(vector), _reduction(_larger)


def _exp2_coefficients(degree: int) -> list[float]:
    """A near-minimax polynomial for 2^x on [-1/2, 1/2]: Taylor's, economised by Chebyshev's."""
    series = np.array([math.log(2) ** k / math.factorial(k) for k in range(degree + 5)])
    while (top := len(series) - 1) > degree:
        chebyshev = np.polynomial.chebyshev.cheb2poly([0] * top + [1]) * 2.0 ** np.arange(top + 1)
        series = (series - series[top] / chebyshev[top] * chebyshev)[:top]
    return [float(coefficient) for coefficient in series]


@intrinsic  # type: ignore[untyped-decorator]
def exp2(_: Any, vector: Any) -> Any:
    """2^x for x <= 64, to rounding. Tiny results stop short of the slow subnormal numbers."""
    bits = vector.dtype.bitwidth
    mantissa, degree, floor = (23, 5, -60.0) if bits == 32 else (52, 10, -500.0)

    def emit(builder: Any, x: Any) -> Any:
        floats, integers = x.type, ir.VectorType(ir.IntType(bits), vector.lanes)
        x = _larger(builder, x, floats(floor))
        # 2^x = 2^k 2^(x - k). Adding `rounder` leaves k = round(x) in the lowest bits.
        rounder = floats(1.5 * 2.0**mantissa)
        k = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(k, rounder))
        power, *rest = (floats(c) for c in reversed(_exp2_coefficients(degree)))
        for c in rest:
            power = builder.fadd(builder.fmul(power, fraction, flags=_FUSE), c, flags=_FUSE)
        exponent = builder.shl(builder.bitcast(k, integers), integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), _lanewise(emit)

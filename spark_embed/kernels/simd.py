"""A float32 vector type for Numba, in LLVM's portable vector IR.

Memory is reached by address, in bytes. Any argument may be a tuple, and the operation is then applied to each member:
`fma(load((a, b, c)), x, totals)` keeps three running sums in three registers.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
STEP = 4 * LANES  # bytes in a register
WIDE = 16  # lanes of the vectors that `sums` gives, on any CPU; also the floats in a cache line

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def aligned_rows(rows: int, width: int) -> np.ndarray:
    """A zeroed float32 matrix whose rows are padded to, and start on, whole cache lines."""
    padded = padded_width(width)
    memory = np.zeros(rows * padded + WIDE, np.float32)
    skip = -memory.ctypes.data % (4 * WIDE) // 4
    return memory[skip : skip + rows * padded].reshape(rows, padded)


def padded_width(width: int) -> int:
    return -(-width // WIDE) * WIDE


def _constant(value: float, lanes: int, element: ir.Type = _FLOAT) -> ir.Constant:
    return ir.Constant(ir.VectorType(element, lanes), [value] * lanes)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(_constant(0, lanes), scalar, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{a.type.count}f32"), [a, b, c]
    )


def _pointer(builder: Any, address: Any, offset: Any, element: ir.Type) -> Any:
    base = builder.inttoptr(address, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(base, [offset]), element.as_pointer())


def _lifted(emit: Callable[..., Any], result: Any, kinds: Sequence[Any]) -> tuple[Any, Callable[..., Any]]:
    """The signature and code of `emit` applied over tuples. A float among vectors is spread over the lanes."""
    size = max((len(kind) for kind in kinds if isinstance(kind, types.BaseTuple)), default=0)
    members = [getattr(kind, "types", [kind])[0] for kind in kinds]
    vector = next((kind for kind in members if isinstance(kind, Vector)), Vector(LANES))
    result = vector if result is Vector else result
    whole = types.UniTuple(result, size) if size and result is not types.none else result

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def operand(value: Any, kind: Any, member: Any, index: int) -> Any:
            value = builder.extract_value(value, index) if isinstance(kind, types.BaseTuple) else value
            if isinstance(member, types.Float):
                return _splat(builder, context.cast(builder, value, member, types.float32), vector.lanes)
            return value if isinstance(member, Vector) else context.cast(builder, value, member, types.intp)

        described = list(zip(arguments, kinds, members, strict=True))
        results = [emit(builder, *(operand(*each, index) for each in described)) for index in range(size or 1)]
        if result is types.none:
            return context.get_dummy_value()
        return context.make_tuple(builder, whole, results) if size else results[0]

    return whole(*kinds), generate


def _loader(lanes: int) -> Any:
    def emit(builder: Any, address: Any, offset: Any) -> Any:
        return builder.load(_pointer(builder, address, offset, ir.VectorType(_FLOAT, lanes)), align=4)

    return intrinsic(lambda _, address, offset: _lifted(emit, Vector(lanes), (address, offset)))


load: Any = _loader(LANES)
load_wide: Any = _loader(WIDE)


def _operation(function: Callable[..., Any]) -> Any:
    """`intrinsic`, typed for callers: they do not pass the typing context."""
    return intrinsic(function)


@_operation
def store(_: Any, address: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, address: Any, offset: Any, value: Any) -> None:
        builder.store(value, _pointer(builder, address, offset, value.type), align=4)

    return _lifted(emit, types.none, (address, offset, value))


@_operation
def add_to(_: Any, address: Any, offset: Any, scale: Any, value: Any) -> Any:
    """memory += scale * value, one member after another, so that a tuple may name an address twice."""

    def emit(builder: Any, address: Any, offset: Any, scale: Any, value: Any) -> None:
        place = _pointer(builder, address, offset, value.type)
        builder.store(_fma(builder, scale, value, builder.load(place, align=4)), place, align=4)

    return _lifted(emit, types.none, (address, offset, scale, value))


@_operation
def splat(_: Any, scalar: Any) -> Any:
    return _lifted(lambda _, vector: vector, Vector, (scalar,))


@_operation
def load_bytes(_: Any, address: Any, offset: Any) -> Any:
    """Eight bytes as one little-endian number."""

    def emit(builder: Any, address: Any, offset: Any) -> Any:
        return builder.load(_pointer(builder, address, offset, ir.IntType(64)), align=1)

    return _lifted(emit, types.uint64, (address, offset))


@_operation
def prefetch(_: Any, address: Any, offset: Any) -> Any:
    def emit(builder: Any, address: Any, offset: Any) -> None:
        place = _pointer(builder, address, offset, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        for_writing, keep_close, data = _INT(1), _INT(3), _INT(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, for_writing, keep_close, data])

    return _lifted(emit, types.none, (address, offset))


@_operation
def hidden(_: Any, offset: Any) -> Any:
    """A loop's counter, hidden from LLVM. Unrolling a short loop costs more than it saves, and spills registers."""

    def emit(builder: Any, offset: Any) -> Any:
        return builder.asm(ir.FunctionType(offset.type, [offset.type]), "", "=r,0", [offset], side_effect=False)

    return _lifted(emit, types.intp, (offset,))


@_operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lifted(_fma, Vector, (a, b, c))


@_operation
def add_products(_: Any, rows: Any, offset: Any, factors: Any, totals: Any) -> Any:
    """totals[j * len(rows) + i] + factors[j] * load(rows[i], offset). Each row needs a register only for a moment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, factors, results = (cgutils.unpack_tuple(builder, arguments[index]) for index in (0, 2, 3))
        for index, row in enumerate(rows):
            values = builder.load(_pointer(builder, row, arguments[1], factors[0].type), align=4)
            for place, factor in zip(range(index, len(results), len(rows)), factors, strict=True):
                results[place] = _fma(builder, values, factor, results[place])
        return context.make_tuple(builder, totals, results)

    return totals(rows, types.intp, factors, totals), generate


@_operation
def cross(_: Any, weights: Any, vectors: Any, total: Any, vector: Any, totals: Any) -> Any:
    """With floats w at the address `weights`: total + the sum of w[i] * vectors[i], and totals[i] + w[i] * vector."""
    result = types.Tuple([total, totals])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _, summed, vector, _ = arguments
        vectors, results = (cgutils.unpack_tuple(builder, arguments[index]) for index in (1, 4))
        for index, other in enumerate(vectors):
            weight = _splat(builder, builder.load(_pointer(builder, address, address.type(4 * index), _FLOAT)), LANES)
            results[index] = _fma(builder, weight, vector, results[index])
            summed = _fma(builder, weight, other, summed)
        return context.make_tuple(builder, result, [summed, context.make_tuple(builder, totals, results)])

    return result(types.intp, vectors, total, vector, totals), generate


def _added_pairs(builder: Any, vectors: list[Any], lanes: list[int], distance: int) -> list[Any]:
    """Of each two vectors, these lanes plus those that are `distance` further on."""
    further, pairs = [lane + distance for lane in lanes], zip(vectors[::2], vectors[1::2], strict=True)
    return [builder.fadd(_shuffle(builder, a, b, lanes), _shuffle(builder, a, b, further)) for a, b in pairs]


def _fold(builder: Any, vectors: list[Any]) -> Any:
    """Adds up the lanes of each of 4 * 2**n vectors. Pairs are merged as they shrink, so no lane idles."""
    # First within blocks of four lanes, where shuffles are cheapest.
    lanes = vectors[0].type.count
    even = [side + block + lane for block in range(0, lanes, 4) for side in (0, lanes) for lane in (0, 2)]
    for _ in range(2):
        vectors = _added_pairs(builder, vectors, even, 1)
    runs = 1  # each vector holds this many runs of blocks, one per four original vectors
    while (lanes := vectors[0].type.count) > 4 * runs:
        run = lanes // runs
        paired = len(vectors) > 1
        low = [lane for lane in range(lanes * (1 + paired)) if lane % run < run // 2]
        vectors = _added_pairs(builder, vectors if paired else 2 * vectors, low, run // 2)
        runs *= 1 + paired
    while len(vectors) > 1:
        both = range(2 * vectors[0].type.count)
        vectors = [_shuffle(builder, a, b, both) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


@_operation
def sums(_: Any, vectors: Any) -> Any:
    """A wide vector whose lane i is the sum of vectors[i], and zero past the last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        members = cgutils.unpack_tuple(builder, arguments[0])
        return _fold(builder, members + [_constant(0, LANES)] * (WIDE - len(members)))

    return Vector(WIDE)(vectors), generate


@_operation
def total(_: Any, vector: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        return builder.extract_element(_fold(builder, 4 * [vector]), _INT(0))

    return _lifted(emit, types.float32, (vector,))


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    result = _constant(coefficients[-1], x.type.count)
    for coefficient in coefficients[-2::-1]:
        result = _fma(builder, result, x, _constant(coefficient, x.type.count))
    return result


@_operation
def exp(_: Any, vector: Any) -> Any:
    """e**x to five digits, with x held within ±30."""

    def emit(builder: Any, x: Any) -> Any:
        lanes = x.type.count
        for comparison, bound in (("<", _constant(30, lanes)), (">", _constant(-30, lanes))):
            x = builder.select(builder.fcmp_ordered(comparison, x, bound), x, bound)
        x = builder.fmul(x, _constant(math.log2(math.e), lanes))
        rounder = _constant(1.5 * 2**23, lanes)  # adding it leaves round(x) in the low bits
        shifted = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(shifted, rounder))
        power = _polynomial(builder, fraction, [math.log(2) ** n / math.factorial(n) for n in range(6)])
        integers = ir.VectorType(_INT, lanes)
        exponent = builder.shl(builder.bitcast(shifted, integers), _constant(23, lanes, _INT))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)

    return _lifted(emit, Vector, (vector,))


@_operation
def log2(_: Any, vector: Any) -> Any:
    """log2 of positive numbers to three decimals, and exact at powers of two."""

    def emit(builder: Any, x: Any) -> Any:
        lanes = x.type.count
        bits = builder.bitcast(x, ir.VectorType(_INT, lanes))
        # Read as an integer, a float is 2**23 * (127 + exponent + fraction). A cubic bends the fraction into its log.
        line = _fma(builder, builder.sitofp(bits, x.type), _constant(2.0**-23, lanes), _constant(-127, lanes))
        mantissa = builder.sitofp(builder.and_(bits, _constant(2**23 - 1, lanes, _INT)), x.type)
        fraction = builder.fmul(mantissa, _constant(2.0**-23, lanes))
        return _fma(builder, fraction, _polynomial(builder, fraction, [0.42286, -0.57792, 0.15506]), line)

    return _lifted(emit, Vector, (vector,))


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _operation(
        lambda _, a, b: _lifted(lambda builder, x, y: getattr(builder, instruction)(x, y), Vector, (a, b))
    )
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if Vector in (type(a), type(b)) else None)


for _symbol, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define(_symbol, _instruction)

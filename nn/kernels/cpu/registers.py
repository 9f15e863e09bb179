"""A small matrix that Numba keeps in SIMD registers, and five operations on it.

Numba vectorises loops over arrays, but every operand then goes through memory. A convolution
is only fast if one operand (a filter, or a running sum) stays in registers across a loop. A
`Block` is that operand. The operations are Numba intrinsics, callable only from compiled code.
They name no instruction set, and they do not check bounds.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import from_dtype, types
from numba.extending import intrinsic, models, register_model

_FEATURES = binding.get_host_cpu_features()
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
REGISTERS = 16 if _FEATURES.get("sse2") and not _FEATURES.get("avx512f") else 32

Intrinsic = tuple[Any, Callable[..., Any]]  # a Numba signature and its code generator
_FUSED = ("contract",)  # lets a multiply and an add become one instruction


class Block(types.Type):
    """The Numba type of a `rows` by `width` matrix, `width` rounded up to whole vectors.

    Kernels take a Block as an argument, so Numba compiles and caches them once per block shape.
    """

    def __init__(self, dtype: np.dtype[Any], rows: int, width: int) -> None:
        self.scalar = from_dtype(dtype)
        self.rows = rows
        self.lanes = min(VECTOR_BYTES // dtype.itemsize, 1 << (width - 1).bit_length())
        self.width = -(-width // self.lanes) * self.lanes
        self.vectors = rows * self.width // self.lanes
        super().__init__(f"Block({dtype.name}, {rows}, {self.width})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        vector = ir.VectorType(manager.lookup(block.scalar).get_value_type(), block.lanes)
        super().__init__(manager, block, ir.ArrayType(vector, block.vectors))


@intrinsic
def zeros(_: Any, shape: Any) -> Intrinsic:
    """A block of zeros."""
    block = shape.instance_type
    return block(shape), lambda context, *_: context.get_value_type(block)(None)


@intrinsic
def load(_: Any, shape: Any, array: Any, start: Any, pitch: Any) -> Intrinsic:
    """The block whose row i begins at ``array.flat[start + i * pitch]``."""
    block = shape.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, block, array, *args[1:])
        return _join(builder, [builder.load(address, align=1) for address in addresses])

    return block(shape, array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, block: Any, array: Any, start: Any, pitch: Any) -> Intrinsic:
    """Write a block to where `load` would read it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        addresses = _addresses(context, builder, block, array, *args[1:])
        for vector, address in zip(_split(builder, args[0]), addresses, strict=True):
            builder.store(vector, address, align=1)

    return types.void(block, array, types.intp, types.intp), generate


@intrinsic
def axpy(_: Any, a: Any, x: Any, y: Any) -> Intrinsic:
    """The block a·x + y, for a scalar a."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        xs, ys = _split(builder, args[1]), _split(builder, args[2])
        first_lane = builder.insert_element(xs[0].type(None), args[0], ir.IntType(32)(0))
        factor = _lanes(builder, first_lane, [0] * x.lanes)
        products = [builder.fmul(factor, vector, flags=_FUSED) for vector in xs]
        sums = [builder.fadd(*pair, flags=_FUSED) for pair in zip(products, ys, strict=True)]
        return _join(builder, sums)

    return x(x.scalar, x, x), generate


@intrinsic
def dot(_: Any, x: Any, y: Any) -> Intrinsic:
    """The sum of the elementwise product of two blocks."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def add(left: Any, right: Any) -> Any:
            return builder.fadd(left, right, flags=_FUSED)

        pairs = zip(_split(builder, args[0]), _split(builder, args[1]), strict=True)
        products = [builder.fmul(*pair, flags=_FUSED) for pair in pairs]
        chains = -(-len(products) // 6)  # independent partial sums hide the latency of an add
        total = reduce(add, [reduce(add, products[i::chains]) for i in range(chains)])
        while (half := total.type.count // 2) > 0:
            lanes = list(range(2 * half))
            total = add(_lanes(builder, total, lanes[:half]), _lanes(builder, total, lanes[half:]))
        return builder.extract_element(total, ir.IntType(32)(0))

    return x.scalar(x, x), generate


def _addresses(
    context: Any, builder: Any, block: Block, array_type: Any, array: Any, start: Any, pitch: Any
) -> Iterator[Any]:
    if array_type.dtype != block.scalar or array_type.layout != "C":
        raise TypeError(f"{block} needs a contiguous array of its own type, not {array_type}")
    pointer = context.get_value_type(block).element.as_pointer()
    row = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    for _ in range(block.rows):
        for column in range(0, block.width, block.lanes):
            yield builder.bitcast(builder.gep(row, [start.type(column)]), pointer)
        row = builder.gep(row, [pitch])


def _split(builder: Any, block: Any) -> list[Any]:
    return [builder.extract_value(block, i) for i in range(block.type.count)]


def _join(builder: Any, vectors: list[Any]) -> Any:
    block = ir.ArrayType(vectors[0].type, len(vectors))(None)
    for i, vector in enumerate(vectors):
        block = builder.insert_value(block, vector, i)
    return block


def _lanes(builder: Any, vector: Any, chosen: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(ir.IntType(32), len(chosen))(chosen)
    )

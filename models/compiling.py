"""What the compiled loops share: options for numba, and a hint to the processor."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# Sums may be reordered, so that they vectorize; infinities keep their meaning.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})

_CACHE_LINE = 64


@intrinsic
def prefetch(_: Any, *arguments: Any) -> Any:
    """`prefetch(matrix, row)` starts to load a row, which the processor cannot foresee itself."""
    packed = types.StarArgTuple.from_types(arguments)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        given, row = cgutils.unpack_tuple(builder, values[0])
        matrix = context.make_array(packed[0])(context, builder, given)
        row_bytes, word = builder.extract_value(matrix.strides, 0), ir.IntType(32)
        start = builder.mul(context.cast(builder, row, packed[1], types.intp), row_bytes)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        data, line = builder.bitcast(matrix.data, cgutils.voidptr_t), start.type(_CACHE_LINE)
        with cgutils.for_range_slice(builder, start, builder.add(start, row_bytes), line) as loop:
            # To be read, kept in every level of the cache, and data.
            builder.call(hint, [builder.gep(data, [loop[0]]), word(0), word(3), word(1)])

    return types.void(packed), generate

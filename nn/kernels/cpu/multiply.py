"""The one dense inner loop: a matrix product whose left factor is never laid out in memory."""

from nn.kernels.cpu.memory import kernel
from nn.kernels.cpu.registers import Block, axpy, load, store, zeros
from numopt.backend import Array

ROWS = 6  # computed together, so that each vector that is loaded serves six sums


@kernel
def multiply(
    Row: Block,
    width: int,
    left: Array,
    rows: Array,
    columns: Array,
    right: Array,
    out: Array,
    accumulate: bool,
) -> None:
    """out[i] (+)= Σₖ left[rows[i] + columns[k]] · right[k], for a multiple of six rows.

    With the corners of patches as rows and the places in a patch as columns, the left factor is
    the im2col matrix. A `Row` holds `width` entries, which divides the width of `right` and `out`.
    """
    pitch = right.shape[1]
    for first in range(0, pitch, width):
        for i in range(0, rows.size, ROWS):
            r0, r1, r2 = rows[i], rows[i + 1], rows[i + 2]
            r3, r4, r5 = rows[i + 3], rows[i + 4], rows[i + 5]
            to = i * pitch + first
            s0 = s1 = s2 = s3 = s4 = s5 = zeros(Row)
            if accumulate:
                s0, s1 = load(Row, out, to, 0), load(Row, out, to + pitch, 0)
                s2, s3 = load(Row, out, to + 2 * pitch, 0), load(Row, out, to + 3 * pitch, 0)
                s4, s5 = load(Row, out, to + 4 * pitch, 0), load(Row, out, to + 5 * pitch, 0)
            for k in range(columns.size):
                w, j = load(Row, right, k * pitch + first, 0), columns[k]
                s0, s1 = axpy(left[r0 + j], w, s0), axpy(left[r1 + j], w, s1)
                s2, s3 = axpy(left[r2 + j], w, s2), axpy(left[r3 + j], w, s3)
                s4, s5 = axpy(left[r4 + j], w, s4), axpy(left[r5 + j], w, s5)
            store(s0, out, to, 0)
            store(s1, out, to + pitch, 0)
            store(s2, out, to + 2 * pitch, 0)
            store(s3, out, to + 3 * pitch, 0)
            store(s4, out, to + 4 * pitch, 0)
            store(s5, out, to + 5 * pitch, 0)

"""An estimate of the time that a program takes, from its graph alone.

The unit is the time to add two entries of long arrays, about a nanosecond. The estimates choose
between ways to compute the same numbers, so they need only be right within a small factor.
"""

from collections.abc import Iterable

from numopt.recording.graph import Node
from numopt.recording.primitives import STRUCTURED
from numopt.recording.program import OPERATORS, VIEWS

SCALAR_OPERATION = 70  # what the interpreter takes for an operation on scalars
ARRAY_OPERATION = 700  # and for one on arrays, however small
TRANSCENDENTAL = 6  # an entry of exp, sin or a general power
BLAS = 0.1  # a multiplication and an addition in a product of matrices
GENERATION = 40_000  # building and compiling the derivative of one operation
CALL_OVERHEAD = 3_000  # the checks around a program
MATRIX_OVERHEAD = 15_000  # and around the assembly of a matrix


def cost(nodes: Iterable[Node]) -> float:
    return sum(map(_cost, nodes))


def _cost(v: Node) -> float:
    if v.op in VIEWS or v.op == "input":
        return ARRAY_OPERATION / 3 if v.shape else SCALAR_OPERATION
    if v.op == "scatter":
        parts = sum(ARRAY_OPERATION + a.size if a.shape else SCALAR_OPERATION for a in v.args)
        return ARRAY_OPERATION + v.size / 2 + parts
    if v.op == "matmul":
        a, b = v.args
        return 2 * ARRAY_OPERATION + BLAS * v.size * a.shape[-1] + (a.size + b.size + v.size) / 4
    if v.op == "sparse_product":
        return 8 * ARRAY_OPERATION + 2 * v.args[0].value.nnz * v.size / max(v.shape[-1], 1)
    if v.op in ("solve", "inv", "cholesky", "logabsdet", "signdet"):
        A = v.args[0]
        return 10 * ARRAY_OPERATION + 4 * BLAS * (A.size + v.size) * A.shape[-1]
    if v.op in STRUCTURED:
        return 3 * ARRAY_OPERATION + max(v.size, v.args[0].size) * (10 if v.op == "fft" else 1.5)
    if not v.shape:
        return SCALAR_OPERATION if v.op in OPERATORS or v.op == "negative" else 3 * SCALAR_OPERATION
    square = v.op == "power" and v.args[1].literal in ("2", "2.0")
    simple = square or v.op == "negative" or (v.op in OPERATORS and v.op != "power")
    return ARRAY_OPERATION + v.size * (1 if simple else TRANSCENDENTAL)

"""Products, norms and factorizations."""

from functools import reduce
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, apply, determinant_part, lift
from numopt.recording.translations.arithmetic import absolute
from numopt.recording.translations.reductions import largest, smallest, total
from numopt.recording.translations.shapes import stack
from numopt.recording.translations.table import TRANSLATIONS, add_all, require, translates


def _is_sparse(a: Node) -> bool:
    return hasattr(a.value, "nnz")


@translates("numpy.matmul", "numpy.linalg.matmul")
def matmul(a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    if _is_sparse(a):
        return graph.sparse_product(a, b) if b.ndim == 1 else graph.sparse_product(a, b.mT).mT
    if _is_sparse(b):
        return graph.sparse_product(graph.constant(b.value.T), a)
    return a @ b


@translates("numpy.dot")
def dot(a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@translates("numpy.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    a, b = lift(a), lift(b)
    if np.ndim(axes) == 0:
        axes = range(-axes, 0), range(axes)
    left, right = list(ascii_letters[: a.ndim]), list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for i, j in zip(np.atleast_1d(axes[0]), np.atleast_1d(axes[1]), strict=True):
        right[j] = left[i]
    result = "".join(c for c in left + right if (c in left) != (c in right))
    return einsum(f"{''.join(left)},{''.join(right)}->{result}", a, b)


@translates("numpy.einsum")
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Node:
    """From left to right, each pair of operands becomes a stack of matrix products."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays = [lift(operand) for operand in operands]
    spare = "".join(c for c in ascii_letters if c not in subscripts)
    words = inputs.split(",")
    hidden = [
        a.ndim - len(word) + 3 if "..." in word else 0
        for a, word in zip(arrays, words, strict=True)
    ]
    dots = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    output = output.replace("...", dots)
    words = [w.replace("...", dots[len(dots) - k :]) for w, k in zip(words, hidden, strict=True)]

    a, word = _diagonals(arrays[0], words[0])
    for k in range(1, len(arrays)):
        needed = output + "".join(words[k + 1 :])
        a, word = _contract(a, word, *_diagonals(arrays[k], words[k]), needed)
    return _arranged(a, word, output)


def _diagonals(a: Node, word: str) -> tuple[Node, str]:
    """An operand in which no letter repeats."""
    letters = "".join(dict.fromkeys(word))
    if letters == word:
        return a, word
    positions = np.einsum(f"{word}->{letters}", graph.positions_in(a.shape))
    return graph.gather(graph.ravel(a), lift(positions)), letters


def _arranged(a: Node, word: str, wanted: str) -> Node:
    """Summed over the letters that are not wanted, and with the others in the wanted order."""
    a = graph.reduce("sum", a, [i for i, c in enumerate(word) if c not in wanted])
    kept = [c for c in word if c in wanted]
    return graph.transpose(a, [kept.index(c) for c in wanted])


def _contract(a: Node, left: str, b: Node, right: str, needed: str) -> tuple[Node, str]:
    sizes = dict(zip(left, a.shape, strict=True))
    require(all(sizes.setdefault(c, n) == n for c, n in zip(right, b.shape, strict=True)))
    batch = "".join(c for c in left if c in right and c in needed)
    inner = "".join(c for c in left if c in right and c not in needed)
    rows = "".join(c for c in left if c not in right and c in needed)
    columns = "".join(c for c in right if c not in left and c in needed)

    def grouped(c: Node, word: str, *groups: str) -> Node:
        shape = tuple(prod(sizes[letter] for letter in group) for group in groups)
        return graph.reshape(_arranged(c, word, "".join(groups)), shape if batch else shape[1:])

    A, B = grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns)
    product = A @ B if rows or columns else total(A * B.mT, -1)
    word = batch + rows + columns
    return graph.reshape(product, tuple(sizes[c] for c in word)), word


@translates("numpy.kron")
def kron(a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    left, right = graph.positions_in(a.shape), graph.positions_in(b.shape)
    from_a, from_b = np.kron(left, np.ones_like(right)), np.kron(np.ones_like(left), right)
    return graph.ravel(a)[from_a] * graph.ravel(b)[from_b]


@translates("numpy.cross", "numpy.linalg.cross")
def cross(a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    require(a.shape[-1] == b.shape[-1] == 3)
    pairs = [(1, 2), (2, 0), (0, 1)]
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


@translates("numpy.linalg.norm", "scipy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    size = absolute(x)
    is_vector = size.ndim == 1 or isinstance(axis, int)
    if ord in (None, "fro") or (ord == 2 and is_vector):
        return apply("sqrt", total(size**2, axis, keepdims=keepdims))
    require(is_vector and ord != 0)
    if np.isinf(ord):
        return (largest if ord > 0 else smallest)(size, axis, keepdims=keepdims)
    return total(size**ord, axis, keepdims=keepdims) ** (1 / ord)


@translates("numpy.linalg.solve")
def solve(a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    return graph.solve(a, b[:, None])[..., 0] if b.ndim == 1 else graph.solve(a, b)


def _triangle(a: Any, lower: bool) -> Node:
    """The lower triangle, or the transposed upper one."""
    a = lift(a)
    return apply("where", np.tri(a.shape[-1], dtype=bool), a if lower else a.mT, 0.0)


def symmetric(a: Any, lower: bool) -> Node:
    """The symmetric matrix that LAPACK sees, as it reads only one triangle."""
    a = lift(a)
    require(a.kind != "c")
    return apply("where", np.tri(a.shape[-1], dtype=bool) == lower, a, a.mT)


def cholesky(a: Any, lower: bool) -> Node:
    L = graph.same_shape("cholesky", symmetric(a, lower))
    return L if lower else L.mT


@translates("scipy.linalg.solve")
def scipy_solve(
    a: Any, b: Any, lower: bool = False, *, assume_a: Any = None, check_finite: bool = True
) -> Node:
    require(assume_a in (None, "gen", "general", "pos", "sym"))
    return solve(symmetric(a, lower) if assume_a in ("pos", "sym") else a, b)


@translates("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, *, check_finite: bool = True
) -> Node:
    require(trans in (0, "N", 1, "T"))
    L = _triangle(a, lower)
    return solve(L if lower == (trans in (0, "N")) else L.mT, b)


@translates("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> tuple[Node, bool]:
    """SciPy leaves the other triangle unspecified."""
    return cholesky(a, lower), lower


@translates("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Node:
    L = _triangle(*c_and_lower)
    return solve(L.mT, solve(L, b))


@translates("numpy.linalg.slogdet")
def slogdet(a: Any) -> tuple[Node, Node]:
    return determinant_part("signdet", lift(a)), determinant_part("logabsdet", lift(a))


@translates("numpy.linalg.det", "scipy.linalg.det")
def det(a: Any) -> Node:
    a = lift(a)
    if a.shape[-1] <= 4:  # By cofactors, the derivatives exist at a singular matrix too.
        return _expanded(a, 0, tuple(range(a.shape[-1])))
    sign, logarithm = slogdet(a)
    return sign * apply("exp", logarithm)


def _expanded(a: Node, row: int, columns: tuple[int, ...]) -> Any:
    if not columns:
        return 1
    minors = [_expanded(a, row + 1, columns[:k] + columns[k + 1 :]) for k in range(len(columns))]
    return sum((-1) ** k * a[..., row, j] * minors[k] for k, j in enumerate(columns))


@translates("numpy.linalg.matrix_power")
def matrix_power(a: Any, n: int) -> Node:
    require(n > 0)
    return reduce(matmul, [lift(a)] * n)


@translates("numpy.outer", "numpy.linalg.outer")
def outer(a: Any, b: Any) -> Node:
    return graph.ravel(lift(a))[:, None] * graph.ravel(lift(b))


def _sparse_times(A: Any, b: Any) -> Node:
    """For SciPy's older sparse matrices, `*` is the product of matrices."""
    require(type(A).__name__.endswith("matrix"))
    return matmul(A, b)


add_all(
    "numpy",
    {
        "inner": lambda a, b: tensordot(a, b, (-1, -1)),
        "vdot": lambda a, b: graph.conjugate(graph.ravel(lift(a))) @ graph.ravel(lift(b)),
        "vecdot": lambda a, b, axis=-1: total(graph.conjugate(lift(a)) * b, axis),
        "trace": lambda a, *args, **kw: total(TRANSLATIONS["numpy.diagonal"](a, *args, **kw), -1),
        "linalg.multi_dot": lambda arrays: reduce(matmul, arrays),
        "linalg.inv": lambda a: graph.same_shape("inv", lift(a)),
        "linalg.cholesky": lambda a, upper=False: cholesky(a, not upper),
    },
)
add_all(
    "scipy.linalg",
    {
        "inv": lambda a, check_finite=True: graph.same_shape("inv", lift(a)),
        "cholesky": lambda a, lower=False, check_finite=True: cholesky(a, lower),
    },
)
add_all(
    "scipy.sparse",
    {
        "dot": matmul,
        "__matmul__": matmul,
        "__rmatmul__": lambda A, b: matmul(b, A),
        "__mul__": _sparse_times,
    },
)
add_all("DataFrame", {"dot": matmul, "__matmul__": matmul})

"""Which entries of a Jacobian can be other than zero.

This is the forward mode in Boolean arithmetic: each node gets a sparse matrix whose row i marks
the variables that its entry i depends on. The pattern of a Hessian is that of the gradient's
Jacobian. Patterns hold at every point, as they use no values but the zeros of constant matrices.
"""

from collections import Counter
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from numopt.backend import Array
from numopt.recording.graph import Node, positions_in
from numopt.recording.primitives import STRUCTURED, as_slices, compute
from numopt.recording.sweeps import dependents

# An array whose entries depend on more variables than this on average, counted against the
# largest array of the function, is dense. The floor lets small problems through whatever they are.
MOST_PER_ENTRY, FLOOR = 40, 2_000_000

Pattern = Any  # a Boolean `csr_array`; for a scalar, the set of its variables, which is far quicker


class _Dense(Exception):
    """The pattern has outgrown its budget."""


def pattern(y: Node, x: Node) -> csr_array | None:
    """The pattern of ∂y/∂x, or None if it is essentially dense."""
    nodes, n = dependents(y, x), x.size
    if y is not x and y not in nodes[-1:]:
        return csr_array((y.size, n), dtype=bool)
    sizes = [v.args[0].value.nnz if v.op == "sparse_product" else v.size for v in [x, *nodes]]
    budget = FLOOR + MOST_PER_ENTRY * max(sizes)
    uses = Counter(a for v in nodes for a in v.args)
    patterns = {x: eye_array(n, dtype=bool, format="csr")}
    try:
        for v in nodes:
            patterns[v] = _propagate(v, patterns, n, budget)
            for a in v.args:
                uses[a] -= 1
                if not uses[a]:
                    patterns.pop(a, None)
    except _Dense:
        return None
    result = _as_matrix(patterns[y], n)
    result.sort_indices()
    return result if 2 * result.nnz <= y.size * n else None


def _propagate(v: Node, patterns: dict[Node, Pattern], n: int, budget: int) -> Pattern:
    sources = [(i, patterns[a]) for i, a in enumerate(v.args) if a in patterns]
    if not v.shape and all(type(P) is frozenset for _, P in sources):
        return frozenset().union(*[P for _, P in sources])
    if not v.shape and v.op == "index":
        P, row = sources[0][1], np.ravel_multi_index(v.params[0], v.args[0].shape)
        return frozenset(P.indices[P.indptr[row] : P.indptr[row + 1]].tolist())
    if v.op == "scatter":
        return _scattered(v, sources, n, budget)
    terms = {}  # by identity, as the arguments often share one pattern
    for i, P in sources:
        term = _through(v, i, _as_matrix(P, n), budget)
        terms[id(term)] = term
    first, *others = terms.values()
    result = sum(others, first)
    return result if v.shape else frozenset(result.indices.tolist())


def _through(v: Node, i: int, P: csr_array, budget: int) -> csr_array:
    """What the entries of `v` depend on by way of argument i, which has the pattern P."""
    a, op = v.args[i], v.op
    if op == "reshape" or (op not in STRUCTURED and a.size == v.size):
        return P
    own = positions_in(a.shape)
    if op not in STRUCTURED or op == "broadcast":
        return _rows(P, np.broadcast_to(own, v.shape), budget)
    if op in ("index", "transpose"):
        return _rows(P, compute(op, [own], v.params), budget)
    if op == "gather" and v.args[1].table is None:
        return _rows(P, own.take(v.args[1].value, -1), budget)
    if op == "scatter_add" and v.args[1].table is None:
        targets = positions_in(v.shape).take(v.args[1].value, -1)
        return _product(_links(targets, own, v.size, a.size), P, budget)
    if op == "sparse_product" and a.ndim == 1:
        return _product(csr_array(v.args[0].value != 0), P, budget)
    if op == "matmul" and a.ndim == 1 and (A := v.args[1 - i]).table is None and A.ndim == 2:
        if np.count_nonzero(A.value) > budget:
            raise _Dense
        return _product(csr_array((A.value if i == 1 else A.value.T) != 0), P, budget)

    # In all other operations, each entry depends on the whole of some axes of the argument.
    axes: tuple[int, ...] = tuple(range(a.ndim))
    if op in ("sum", "max"):
        axes = v.params[0]
    elif op in ("cumsum", "fft"):
        axes = v.params or (-1,)
    elif op == "matmul" and a.ndim > 1:
        axes = (-1 - i,)
    groups = positions_in(own.sum(axes, keepdims=True).shape)
    merged = _product(_links(np.broadcast_to(groups, a.shape), own, groups.size, a.size), P, budget)
    if op in ("sum", "max"):
        return merged
    if groups.size == 1:
        groups = groups.reshape(())
    elif op == "matmul" and v.args[1 - i].ndim == 1:
        groups = groups.squeeze(axes)
    return _rows(merged, np.broadcast_to(groups, v.shape), budget)


def _scattered(v: Node, sources: list[tuple[int, Pattern]], n: int, budget: int) -> csr_array:
    own, rows, columns = positions_in(v.shape), [], []
    for i, P in sources:
        targets = own[as_slices(v.params[1][i])]
        if type(P) is frozenset and not targets.shape:
            rows.append(np.full(len(P), targets, np.int32))
            columns.append(np.fromiter(P, np.int32))
            continue
        P = _as_matrix(P, n)
        if v.args[i].size != targets.size:
            P = _rows(P, np.broadcast_to(positions_in(v.args[i].shape), targets.shape), budget)
        rows.append(np.repeat(targets.astype(np.int32), np.diff(P.indptr)))
        columns.append(P.indices)
        budget -= P.nnz
        if budget < 0:
            raise _Dense
    return _links(np.concatenate(rows), np.concatenate(columns), v.size, n)


def _rows(P: csr_array, rows: Array, budget: int) -> csr_array:
    rows = np.ravel(rows)
    if np.diff(P.indptr)[rows].sum(dtype=np.int64) > budget:
        raise _Dense
    return P[rows]


def _product(links: csr_array, P: csr_array, budget: int) -> csr_array:
    if np.diff(P.indptr)[links.indices].sum(dtype=np.int64) > budget:
        raise _Dense
    return links @ P


def _links(rows: Array, columns: Array, m: int, n: int) -> csr_array:
    where = tuple(np.ravel(a).astype(np.int32, copy=False) for a in (rows, columns))
    return csr_array((np.ones(where[0].size, bool), where), (m, n))


def _as_matrix(P: Pattern, n: int) -> csr_array:
    if type(P) is not frozenset:
        return P
    return _links(np.zeros(len(P), int), np.fromiter(P, int), 1, n)

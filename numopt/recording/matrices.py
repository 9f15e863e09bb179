"""A whole Jacobian, from forward sweeps along many directions at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import ceil, inf
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from numopt.backend import Array, is_cupy
from numopt.recording import sparsity
from numopt.recording.colouring import Colouring, colour
from numopt.recording.cost import ARRAY_OPERATION, GENERATION, cost
from numopt.recording.evaluation import Program, Trace
from numopt.recording.graph import Node, ancestors, constant, lift, variable
from numopt.recording.primitives import compute
from numopt.recording.rows import Rows
from numopt.recording.sweeps import dependents, forward, reverse

BLOCK = 60_000  # the most entries in a stack of directions, so that a few fit in the cache
MOST_UNROLLED = 100  # variables, since generating code for each takes a sweep of its own
PATTERN_PER_ARRAY = 100_000  # the cost of finding the pattern of one array, in `cost`'s units
PATTERN_PER_SCALAR = 3_000
PRODUCTS_PER_ENTRY = 10  # that BLAS does in the time of one entry of an elementwise operation
FEW_COLOURS = 8  # With no more variables than this, a search for colours cannot gain much.
EXPECTED_USES = 10  # the number of matrices over which such costs are spread
OVERHEAD = ARRAY_OPERATION + GENERATION / EXPECTED_USES


class Jacobian:
    """∂y/∂x as a function of `inputs`, for a vector y. Each call also returns `value`."""

    def __init__(
        self,
        trace: Trace,
        y: Node,
        x: Node,
        inputs: Sequence[Node],
        value: Node,
        symmetric: bool = False,
    ) -> None:
        self._trace = trace
        self._y = y
        self._x = x
        self._inputs = inputs
        self._value = value
        self._symmetric = symmetric
        self._nodes = dependents(y, x)
        self._sweeps: dict[int, tuple[Node, Node]] = {}
        self._programs: dict[int, Program] = {}
        # A small matrix costs less than the search for its pattern, and shows whether that is vain.
        self._may_be_sparse = True if x.size > MOST_UNROLLED else None

    @cached_property
    def pattern(self) -> csr_array | None:
        found = sparsity.pattern(self._y, self._x)
        if found is not None and self._symmetric:
            found = csr_array(found + found.T)
            found.sort_indices()
        return found

    @cached_property
    def _colouring(self) -> Colouring | None:
        return None if self.pattern is None else colour(self.pattern, self._symmetric)

    @cached_property
    def _colouring_pays(self) -> bool:
        """Whether a dense matrix is best filled from the sparse one."""
        search = sum(PATTERN_PER_ARRAY if v.shape else PATTERN_PER_SCALAR for v in self._nodes)
        work = min(self._work_stacked, self._work_unrolled, self._work_by_rows)
        gain = work * (1 - FEW_COLOURS / self._x.size)
        if EXPECTED_USES * (gain - len(self._nodes) * OVERHEAD) < search:
            return False
        found = self._colouring
        return found is not None and 2 * (found.size + len(found.whole_rows)) <= self._x.size

    @cached_property
    def _work_stacked(self) -> float:
        """With all unit directions in one stack, each operation handles n times its entries."""
        return sum(OVERHEAD + self._x.size * v.size for v in self._nodes)

    @cached_property
    def _work_unrolled(self) -> float:
        """With code of its own for each column, a variable skips the nodes that it does not reach.

        That suits a curve fit, whose few parameters each enter a small part of the model.
        """
        if self._x.size > MOST_UNROLLED:
            return inf
        counted = (v for v in self._nodes if v.op not in ("add", "index", "reshape"))
        return sum(len(self._reach[v]) * (OVERHEAD + v.size) for v in counted)

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self._y, self._x, self._nodes)

    @cached_property
    def _work_by_rows(self) -> float:
        """One reverse sweep, a small forward one, and the product of their results."""
        if self._symmetric or self._x.size > MOST_UNROLLED or not self._rows.is_separable:
            return inf
        rows, n = self._rows, self._x.size
        behind, shared = rows.behind_shared(), sum(a.size for a in rows.shared)
        if any(n * v.size > BLOCK for v in behind):
            return inf
        sweeps = sum(2 * (OVERHEAD + v.size) for v in rows.axes)
        sweeps += sum(OVERHEAD + n * v.size for v in behind)
        return sweeps + shared * self._y.size * (1 + n / PRODUCTS_PER_ENTRY)

    @cached_property
    def _reach(self) -> dict[Node, set[int]]:
        """The variables on which each node may depend."""
        picked = {self._x: np.arange(self._x.size)}  # for the nodes that are parts of x
        reach = {self._x: set(range(self._x.size))}
        for v in self._nodes:
            if v.op in ("index", "reshape") and v.args[0] in picked:
                picked[v] = compute(v.op, [picked[v.args[0]]], v.params)
                reach[v] = set(picked[v].ravel().tolist())
            else:
                reach[v] = set().union(*[reach[a] for a in v.args if a in reach])
        return reach

    @cached_property
    def _unrolled(self) -> Node | None:
        """The transposed matrix as one node, if that is the better way to a dense matrix."""
        if self._work_by_rows < min(self._work_unrolled, self._work_stacked):
            return self._rows.transposed_jacobian()
        if self._work_unrolled >= self._work_stacked:
            return None
        columns = []
        for i, e in enumerate(np.eye(self._x.size)):
            reached = [v for v in self._nodes if i in self._reach[v]]
            columns.append(forward(self._y, self._x, constant(e), reached))
        return lift(columns)

    @cached_property
    def _unrolled_program(self) -> Program:
        assert self._unrolled is not None
        return Program(self._trace, "columns", self._inputs, [self._value, self._unrolled])

    def cost(self) -> float:
        """That of one matrix, in the form that is cheaper."""
        colouring = self._colouring if self._colouring_pays else None
        if colouring is None and self._unrolled is not None:
            return cost(ancestors([self._unrolled]))
        count = colouring.size if colouring else self._x.size
        k = self._block(count)
        p, products = self._sweep(k)
        each_block = dependents(products, p)
        once = set(ancestors([products])).difference(each_block)
        entries = 5 * colouring.pattern.nnz if colouring else self._y.size * count
        return cost(once) + ceil(count / k) * cost(each_block) + entries

    def __call__(self, inputs: Sequence[Array], sparse: bool) -> tuple[Any, Any]:
        if is_cupy(inputs[0]):
            raise TypeError("on a GPU a recording gives only products; use those, or cupy.asnumpy")
        if (sparse or self._may_be_sparse and self._colouring_pays) and self._colouring is not None:
            value, J = self._by_colours(inputs, self._colouring)
            return value, J if sparse else J.toarray()
        value, J = self._by_columns(inputs)
        if self._may_be_sparse is None:
            self._may_be_sparse = bool(2 * np.count_nonzero(J) <= J.size)
        return value, csr_array(J) if sparse else J

    def _by_columns(self, inputs: Sequence[Array]) -> tuple[Any, Array]:
        n = self._x.size
        if self._unrolled is not None:
            value, columns = self._unrolled_program(*inputs)
        else:
            blocks = self._products(inputs, n, lambda first, k: np.eye(k, n, first))
            _, (value, *_), parts = zip(*blocks, strict=True)
            columns = np.concatenate(parts)[:n] if len(parts) > 1 else parts[0]
        return value, (columns + columns.T) / 2 if self._symmetric else columns.T

    def _by_colours(self, inputs: Sequence[Array], colouring: Colouring) -> tuple[Any, csr_array]:
        pattern, colours, wanted, rows, whole_rows = colouring

        def directions(first: int, k: int) -> Array:
            return (colours == np.arange(first, first + k)[:, None]).astype(float)

        entries = np.empty(pattern.nnz)
        for first, value, products in self._products(inputs, colouring.size, directions):  # noqa: B007
            here = np.flatnonzero((first <= wanted) & (wanted < first + len(products)))
            entries[here] = products[wanted[here] - first, rows[here]]
        for i in whole_rows:
            own = slice(*pattern.indptr[i : i + 2])
            entries[own] = self._vjp(*inputs, np.eye(1, self._y.size, i)[0])[pattern.indices[own]]
        structure = pattern.indices.copy(), pattern.indptr.copy()
        return value, csr_array((entries, *structure), pattern.shape)

    @cached_property
    def _vjp(self) -> Program:
        """A reverse sweep gives a whole row, however long."""
        e = variable("e", self._y.shape, self._x)
        return Program(self._trace, "row", [*self._inputs, e], [reverse(self._y, self._x, e)])

    def _products(
        self, inputs: Sequence[Array], count: int, directions: Callable[[int, int], Array]
    ) -> Iterator[tuple[int, Any, Array]]:
        """For each block of directions: the number of its first, the value, and the products."""
        k = self._block(count)
        if k not in self._programs:
            p, products = self._sweep(k)
            outputs = [self._value, products]
            self._programs[k] = Program(self._trace, "sweeps", self._inputs, outputs, p)
        product = self._programs[k].at(*inputs)
        for first in range(0, count, k):
            value, products = product(directions(first, k))
            yield first, value, products

    def _sweep(self, k: int) -> tuple[Node, Node]:
        if k not in self._sweeps:
            p = variable("p", (k, self._x.size), self._x)
            self._sweeps[k] = p, forward(self._y, self._x, p)
        return self._sweeps[k]

    def _block(self, count: int) -> int:
        """The number of directions in each of equal blocks."""
        return ceil(count / ceil(count / self._largest_block))

    @cached_property
    def _largest_block(self) -> int:
        return max(BLOCK // max(v.size for v in [self._x, *self._nodes]), 1)

"""One fused kernel from a graph: Python source that Numba and `cupyx.jit` both compile."""

import math
from collections.abc import Hashable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from numopt.backend import Array, compiled, like, namespace
from numopt.recording.graph import Node, ancestors, make
from numopt.recording.pointwise import Pointwise, Term
from numopt.recording.symbols import Symbols, node_of, symbols_of


class Kernel:
    """Computes the `outputs` for each problem of a batch, with no array in between.

    Parameters
    ----------
    columns : sequence of Node
        The inputs whose arrays have the batch last, as the outputs' do.
    data : sequence of Node
        The inputs whose arrays have a row for each problem, of which a call picks some.
    outputs : sequence of Node
    derivatives : set of Node
        The nodes in which zero times anything is zero; see `evaluation`.

    Raises
    ------
    NotFusable
    """

    def __init__(
        self,
        columns: Sequence[Node],
        data: Sequence[Node],
        outputs: Sequence[Node],
        derivatives: set[Node],
    ) -> None:
        self.columns, self.data, self.derivatives = columns, data, derivatives
        self.extensions: dict[Hashable, Any] = {}  # for the kernels that have this one inside them
        self._nodes = outputs
        lowering, first = Pointwise(list(columns), derivatives), np.zeros(1, int)
        for v in ancestors(outputs):  # In this order, long chains need no deep recursion.
            if not v.shape:
                lowering.number(v, first)
        results = [lowering.number(v, first + i) for v in outputs for i in range(v.size)]
        self._outputs, self._size = [v.shape for v in outputs], len(results)
        self._table = np.concatenate(lowering.numbers)
        names = [v.params[0] for v in [*columns, *data]]
        lines = _statements(lowering.terms, results)
        self.source = compiled.Source(("rows", "table", *names, "out"), ("row = rows[k]", *lines))

    @staticmethod
    def prepared(data: Sequence[Array]) -> list[Array]:
        """The data as a call needs them: one contiguous row of doubles for each problem."""
        rows = (namespace(a).reshape(a, (a.shape[0], -1)) for a in data)
        return [a.astype(float, order="C", copy=False) for a in rows]

    def __call__(self, rows: Array, columns: Sequence[Array], data: Sequence[Array]) -> list[Array]:
        """The outputs for the problems whose data are in these `rows`."""
        if isinstance(columns[0], Symbols):
            return self._inlined(columns)
        xp, count, x = namespace(rows), rows.shape[0], columns[0]
        if namespace(self._table) is not xp:
            self._table = like(self._table, x)
        out = xp.empty((self._size, count), dtype=x.dtype, device=x.device)
        flat = [xp.reshape(a, (math.prod(a.shape[:-1]), count)) for a in columns]
        compiled.run(self.source, count, rows, self._table, *flat, *data, out)
        results, start = [], 0
        for shape in self._outputs:
            stop = start + math.prod(shape)
            results.append(xp.reshape(out[start:stop, :], (*shape, count)))
            start = stop
        return results

    def _inlined(self, columns: Sequence[Symbols]) -> list[Symbols]:
        """The outputs as part of a larger graph, which has the same data."""
        twins = dict(zip(self.columns, map(node_of, columns), strict=True))
        for v in ancestors(self._nodes):
            if v.op != "input":
                args = tuple(twins.get(a, a) for a in v.args)
                twins[v] = make(v.op, args, v.params, v.shape, v.kind)
                if v in self.derivatives:
                    self.derivatives.add(twins[v])
        return [symbols_of(twins.get(v, v)) for v in self._nodes]


def fingerprint(outputs: Sequence[Node]) -> Hashable:
    """Equal for two graphs only if they compute the same, with the same constants."""
    places = {v: i for i, v in enumerate(ancestors(outputs))}

    def name(a: Node) -> Hashable:
        if a.table is not None or a.literal:
            return a.literal or places[a]
        is_dense = isinstance(a.value, np.ndarray)
        return (
            (a.shape, a.value.dtype, sha256(a.value.tobytes()).digest()) if is_dense else a.number
        )

    return tuple((v.op, v.params, v.shape, *map(name, v.args)) for v in places)


def _statements(terms: list[Term], results: list[int]) -> list[str]:
    """The code for one problem. Sums that can share a loop do."""

    def name(i: int) -> str:
        is_literal = not terms[i].args and "[" not in terms[i].formula
        return f"({terms[i].formula})" if is_literal else f"v{i}"

    def assignments(places: list[int]) -> list[str]:
        named = (i for i in places if name(i)[0] == "v" and terms[i].formula != "sum")
        return [f"v{i} = {terms[i].formula.format(*map(name, terms[i].args))}" for i in named]

    def factors(i: int) -> str:
        """An addend as a product, which one instruction can then multiply and add."""
        is_product = terms[i].formula == "{} * {}"
        return ", ".join(map(name, terms[i].args)) if is_product else f"{name(i)}, 1.0"

    needed, lines = _needed(terms, results, through_sums=True), []
    for level in range(max(terms[i].level for i in needed) + 1):
        here = [i for i in needed if terms[i].level == level and not terms[i].turns]
        loops: dict[int, list[int]] = {}
        for i in here:
            if terms[i].formula == "sum":
                loops.setdefault(terms[terms[i].args[0]].turns, []).append(i)
        for turns, sums in loops.items():
            addends = [terms[i].args[0] for i in sums]
            products = [i for i in addends if terms[i].formula == "{} * {}"]
            addends = [*set(addends) - set(products), *(a for i in products for a in terms[i].args)]
            body = assignments([i for i in _needed(terms, addends, False) if terms[i].turns])
            body += [f"v{i} = accumulate(v{i}, {factors(terms[i].args[0])})" for i in sums]
            lines += [f"v{i} = 0.0" for i in sums]
            lines += [f"for j in range({turns}):", *(f"    {line}" for line in body)]
        lines += assignments(here)
    return lines + [f"out[{i}, k] = {name(result)}" for i, result in enumerate(results)]


def _needed(terms: list[Term], results: list[int], through_sums: bool) -> list[int]:
    found, stack = set(results), list(results)
    while stack:
        term = terms[stack.pop()]
        if through_sums or term.turns:
            stack += [a for a in term.args if a not in found]
            found.update(term.args)
    return sorted(found)

"""From a graph of arrays to formulas for single numbers, which a compiled loop can evaluate.

A sum over an array becomes a loop. Within it, each array is read at one position a turn, and
reshaping, indexing and broadcasting only change which positions those are. So no array is formed.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from numopt.backend import Array
from numopt.backend.compiled import FUNCTIONS
from numopt.recording import primitives
from numopt.recording.graph import Node, positions_in, shape_of
from numopt.recording.primitives import as_slices

MOST_UNROLLED = 16  # terms of a sum that are written out, where a loop will not do
MOST_TERMS = 20_000  # No compiler takes more in a time that any batch would repay.

_ARITHMETIC = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"}
_ARITHMETIC |= {"divide": "{} / {}", "power": "{} ** {}", "expit": "1.0 / (1.0 + exp(-{}))"}
_ARITHMETIC |= {op: f"{op}({{}})" for op in FUNCTIONS}
_ARITHMETIC |= {op: f"{op}({{}}, {{}})" for op in ("maximum", "minimum", "hypot", "arctan2")}
_ARITHMETIC |= {"sign": "select({0} > 0.0, 1.0, select({0} < 0.0, -1.0, {0}))"}
_ARITHMETIC |= {"ndtr": f"0.5 * erfc({{}} * {-math.sqrt(0.5)})"}
_CAREFUL = {"multiply": "times({}, {})", "divide": "over({}, {})"}
_TESTS = {"less": "{} < {}", "less_equal": "{} <= {}", "greater": "{} > {}", "equal": "{} == {}"}
_TESTS |= {"greater_equal": "{} >= {}", "not_equal": "{} != {}", "isnan": "{0} != {0}"}
_LOGIC = {"logical_and": "{} & {}", "logical_or": "{} | {}", "logical_not": "not {}"}
_LOGIC |= {"bitwise_and": "{} & {}", "bitwise_or": "{} | {}", "invert": "not {}"}
_MOVES = ("reshape", "broadcast", "transpose", "index")


class NotFusable(Exception):
    """The graph has an operation that no kernel offers."""


class Term(NamedTuple):
    """One number: a formula in earlier terms, or the sum of one term over a loop."""

    formula: str  #: with braces for the arguments; "sum" for a sum
    args: tuple[int, ...]  #: places in the list of terms
    turns: int  #: the length of the loop in which it varies with j, or 0
    level: int  #: how many loops must end, one after another, before it is known
    is_test: bool


class Pointwise:
    """The terms for the entries of some nodes, each distinct term once.

    In the formulas, k counts the problems and j the turns of a loop. An input `a` among the
    `columns` is read as ``a[i, k]``, and any other as ``a[row, i]``.

    Attributes
    ----------
    terms : list of Term
        Each stands after its arguments.
    numbers : list of arrays
        The constants, which the formulas read from their concatenation, `table`.
    """

    def __init__(self, columns: list[Node], derivatives: set[Node]) -> None:
        self.terms: list[Term] = []
        self.numbers: list[Array] = [np.zeros(1)]
        self._columns, self._derivatives = columns, derivatives
        self._places: dict[tuple[str, tuple[int, ...], int], int] = {}
        self._entries: dict[tuple[Node, bytes], int] = {}
        self._offsets: dict[bytes, int] = {}

    def number(self, v: Node, at: Array) -> int:
        """The term for the entries of the flattened v at some positions, one for each turn."""
        return self._as_number(self._entry(v, at))

    def _entry(self, v: Node, at: Array) -> int:
        at = at[:1] if len(at) > 1 and (at == at[0]).all() else at
        key = v, at.tobytes()
        if key not in self._entries:
            if v.kind == "c":
                raise NotFusable("complex numbers")
            self._entries[key] = self._lowered(v, at)
        return self._entries[key]

    def _lowered(self, v: Node, at: Array) -> int:
        if v.table is None:
            return self._constant(np.ravel(v.value)[at])
        if v.op == "input":
            return self._input(v, at)
        a = v.args[0]
        if v.op in _MOVES or (v.op == "gather" and v.args[1].table is None):
            arguments = [positions_in(a.shape), *(b.value for b in v.args[1:])]
            return self._entry(a, np.ravel(primitives.compute(v.op, arguments, v.params))[at])
        if v.op == "scatter":
            return self._scatter(v, at)
        if v.op == "sum":
            axes = v.params[0]
            summed = np.moveaxis(positions_in(a.shape), axes, range(-len(axes), 0))
            return self._sum([a], [summed.reshape(v.size, -1)[at]])
        if v.op == "matmul" and max(a.ndim, v.args[1].ndim) <= 2:
            left = positions_in(a.shape).reshape(-1, a.shape[-1])
            right = positions_in(v.args[1].shape).reshape(a.shape[-1], -1).T
            return self._sum(list(v.args), [left[at // len(right)], right[at % len(right)]])
        if v.op in primitives.STRUCTURED:
            raise NotFusable(v.op)
        return self._elementwise(v, [self._entry(b, _stretched(b, v.shape, at)) for b in v.args])

    def _elementwise(self, v: Node, args: list[int]) -> int:
        op = v.op
        if op in _LOGIC and v.kind == "b":
            return self._term(_LOGIC[op], *map(self._as_test, args), is_test=True)
        if op == "where":
            choices = map(self._as_number, args[1:])
            return self._term("select({}, {}, {})", self._as_test(args[0]), *choices)
        args = list(map(self._as_number, args))
        if op in ("frozen", "as_float"):
            return args[0]
        if op in _TESTS:
            return self._term(_TESTS[op], *args, is_test=True)
        if op not in _ARITHMETIC or v.kind == "b" and op != "multiply":
            raise NotFusable(op)
        if op == "power" and v.args[1].literal and v.args[1].value in range(-8, 9):
            return self._integer_power(args[0], int(v.args[1].value))
        if op == "divide" and self.terms[args[0]].turns and not self.terms[args[1]].turns:
            op, args = "multiply", [args[0], self._term("1.0 / {}", args[1])]  # once, not each turn
        is_careful = op in _CAREFUL and v in self._derivatives
        is_careful = is_careful and not any(a.literal for a in v.args)
        return self._term((_CAREFUL if is_careful else _ARITHMETIC)[op], *args)

    def _integer_power(self, base: int, exponent: int) -> int:
        if exponent == 0:
            return self._term("1.0")
        product = self._term(" * ".join(["{0}"] * abs(exponent)), base)
        return product if exponent > 0 else self._term("1.0 / {}", product)

    def _sum(self, factors: list[Node], positions: list[Array]) -> int:
        """Σ of a product. The positions have a row for each turn, and a column for each addend."""

        def product(where: list[Array]) -> int:
            terms = list(map(self.number, factors, where))
            return terms[0] if len(terms) == 1 else self._term("{} * {}", *terms)

        turns, count = positions[0].shape
        if count <= (MOST_UNROLLED if turns > 1 else 3):
            return self._total([product([p[:, i] for p in positions]) for i in range(count)])
        if turns > 1:
            raise NotFusable("a long sum for each point")
        addend = product([p[0] for p in positions])
        if not self.terms[addend].turns:
            return self._term(f"{count}.0 * {{}}", addend)
        return self._term("sum", addend)

    def _scatter(self, v: Node, at: Array) -> int:
        addends = []
        for where, part in zip(v.params[1], v.args, strict=True):
            sources = np.full(v.shape, -1)
            sources[as_slices(where)] = np.broadcast_to(positions_in(part.shape), shape_of(where))
            sources = sources.ravel()[at]
            if (is_inside := sources >= 0).any():
                term = self.number(part, np.where(is_inside, sources, sources.max()))
                if not is_inside.all():
                    mask = self._as_test(self._constant(is_inside))
                    term = self._term("select({}, {}, 0.0)", mask, term)
                addends.append(term)
        return self._total(addends) if addends else self._term("0.0")

    def _total(self, addends: list[int]) -> int:
        return reduce(lambda a, b: self._term("{} + {}", a, b), addends)

    def _input(self, v: Node, at: Array) -> int:
        turns, position = len(at), f"{at[0]} + j"
        if turns == 1:
            turns, position = 0, str(at[0])
        elif (np.diff(at) != 1).any():
            position = f"integer(table[{self._offset(at)} + j])"
        place = f"{position}, k" if v in self._columns else f"row, {position}"
        return self._term(f"{v.params[0]}[{place}]", turns=turns)

    def _constant(self, values: Array) -> int:
        if not (values == values[0]).all() and len(values) > 1:
            return self._term(f"table[{self._offset(values)} + j]", turns=len(values))
        value = float(values[0])
        return self._term(
            repr(value) if math.isfinite(value) else f"table[{self._offset(values[:1])}]"
        )

    def _offset(self, values: Array) -> int:
        values = values.astype(float)
        if (key := values.tobytes()) not in self._offsets:
            self._offsets[key] = sum(map(len, self.numbers))
            self.numbers.append(values)
        return self._offsets[key]

    def _as_number(self, term: int) -> int:
        return self._term("select({}, 1.0, 0.0)", term) if self.terms[term].is_test else term

    def _as_test(self, term: int) -> int:
        return term if self.terms[term].is_test else self._term("{} != 0.0", term, is_test=True)

    def _term(self, formula: str, *args: int, turns: int = 0, is_test: bool = False) -> int:
        key = formula, args, turns
        if key not in self._places:
            if len(self.terms) > MOST_TERMS:
                raise NotFusable("too many operations")
            turns = max([turns, *(self.terms[a].turns for a in args)])
            level = max([0, *(self.terms[a].level for a in args)])
            if formula == "sum":
                turns, level = 0, level + 1
            self._places[key] = len(self.terms)
            self.terms.append(Term(formula, args, turns, level, is_test))
        return self._places[key]


def _stretched(a: Node, shape: tuple[int, ...], at: Array) -> Array:
    """The positions in `a` of those in its broadcast to a shape."""
    if a.shape == shape:
        return at
    return np.broadcast_to(positions_in(a.shape), shape).ravel()[at] if a.shape else 0 * at[:1]

"""Straight-line NumPy code from a graph."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from numopt.backend import Array
from numopt.recording import primitives
from numopt.recording.device import names_on_device
from numopt.recording.errors import OtherBranch
from numopt.recording.graph import Node, ancestors, shape_of
from numopt.recording.primitives import Index, Shape

LONGEST_INLINE = 60  # characters, beyond which an expression gets a line and a name of its own
LARGE = 10_000  # entries, from which an array is deleted after its last use

OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
OPERATORS |= {"matmul": "@", "less": "<", "less_equal": "<=", "greater": ">"}
OPERATORS |= {"greater_equal": ">=", "equal": "==", "not_equal": "!="}
SPELLINGS = {
    "reshape": "{}.reshape({})",
    "transpose": "{}.transpose({})",
    "gather": "{}.take({}, -1)",
    "sum": "{}.sum({})",
    "max": "{}.max({})",
    "cumsum": "{}.cumsum({})",
    "real": "{}.real",
    "imag": "{}.imag",
    "frozen": "{}",
}
CALLS = {
    "fft": "np.fft.fft({})",
    "solve": "np.linalg.solve({})",
    "inv": "np.linalg.inv({})",
    "cholesky": "np.linalg.cholesky({})",
    "logabsdet": "np.linalg.slogdet({})[1]",
    "signdet": "np.linalg.slogdet({})[0]",
    "as_float": "np.float64({})",
    "as_int": "np.int64({})",
    "absolute": "abs({})",
    "broadcast": "broadcast({})",
    "scatter_add": "scatter_add({})",
    "sparse_product": "sparse_product({})",
}
CAREFUL_CALLS = {"multiply": "times({})", "divide": "over({})"}
VIEWS = frozenset(["reshape", "transpose", "index", "real", "imag", "frozen"])
NAMES = {"np": np, "special": scipy.special, "inf": np.inf, "nan": np.nan}
NAMES |= {"OtherBranch": OtherBranch} | {
    name: getattr(primitives, name)
    for name in ("broadcast", "scatter_add", "sparse_product", "times", "over")
}


class Guard(NamedTuple):
    """The value that a node must have for the function to take the recorded path."""

    expected: Node
    place: str


class Source:
    """The text of a function of `inputs` that checks the guards and returns the outputs.

    With a `direction`, the function does the work that does not depend on it, and returns a
    function of the direction that does the rest. In a `careful` program, zero times anything is
    zero, except in the nodes of `recorded`, which are the user's own arithmetic.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        guards: dict[Node, Guard],
        direction: Node | None = None,
        recorded: frozenset[Node] | None = None,
    ) -> None:
        self.name = name
        self.constants: dict[str, Any] = {}
        self._guards = guards
        self._recorded = recorded
        self._text: dict[Node, str] = {}  # a name, or an expression that has not been written yet
        self._reads: dict[Node, list[Node]] = {}  # the large arrays that such an expression reads
        self._numbers = count(1)

        nodes = ancestors([*outputs, *guards])
        self._late = late = {direction}
        if direction is not None:
            late.update(v for v in nodes if not late.isdisjoint(v.args))
        self._uses = Counter([a for v in nodes for a in v.args] + list(outputs))
        self._kept = {a for v in nodes if v in late for a in v.args if a not in late}
        self._kept.update(guards, outputs if direction is not None else ())

        self._lines = [f"def {name}({', '.join(v.params[0] for v in inputs)}):"]
        self._indent = "    "
        for v in nodes:
            if v not in late:
                self._write(v)
        if direction is not None:
            self._line(f"def product({direction.params[0]}):")
            self._indent *= 2
            for v in nodes:
                if v in late:
                    self._write(v)
        results = [self._result(v, direction is not None) for v in outputs]
        self._line(f"return {', '.join(results)}")
        if direction is not None:
            self._lines.append("    return product")
        self.text = "\n".join(self._lines) + "\n"

    def compile(self, on_device: bool = False) -> Callable[..., Any]:
        own = names_on_device(self.constants) if on_device else self.constants
        names: dict[str, Any] = NAMES | own
        exec(compile(self.text, "<recording>", "exec"), names)
        return names.pop(self.name)  # Left there, it would be in a cycle with its constants.

    def _line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    def _write(self, v: Node) -> None:
        if v.op == "input":
            self._text[v] = v.params[0]
            return
        reads = [b for a in v.args for b in self._reads.get(a, ())] if self._reads else []
        text = self._expression(v)
        once = self._uses[v] == 1 and v not in self._kept
        if text is not None and once and len(text) <= LONGEST_INLINE:
            self._text[v] = text
            if reads:
                self._reads[v] = reads
            return
        self._text[v] = name = f"v{next(self._numbers)}"
        if text is None:
            self._write_scatter(name, v)
        else:
            self._line(f"{name} = {_bare(text)}")
        if v in self._guards:
            self._write_guard(name, self._guards[v])
        if v.shape and v.size >= LARGE and v not in self._kept:
            self._reads[v] = [v]
        for a in reads:
            self._uses[a] -= 1
            if not self._uses[a]:
                self._line(f"del {self._text[a]}")

    def _write_guard(self, name: str, guard: Guard) -> None:
        differs = f"{name} != {self._operand(guard.expected)}"
        if guard.expected.shape:
            differs = f"({differs}).any()"
        elif guard.expected.kind == "b":
            differs = f"not {name}" if guard.expected.value else name
        self._line(f"if {differs}: raise OtherBranch({guard.place!r})")

    def _write_scatter(self, name: str, v: Node) -> None:
        self._line(f"{name} = np.zeros({v.shape}{', complex' * (v.kind == 'c')})")
        indices = v.params[1]
        # Distinct indices that differ only in their integers cannot overlap.
        disjoint = len({tuple(i if type(i) is range else 0 for i in w) for w in indices}) == 1
        for k, (where, part) in enumerate(zip(indices, v.args, strict=True)):
            sign = "=" if disjoint or k == 0 else "+="
            if sign == "+=" and part.op == "negative" and self._text.get(part, "")[:2] == "(-":
                sign, part = "-=", part.args[0]
            self._line(f"{name}[{_subscript(where, v.shape)}] {sign} {_bare(self._operand(part))}")

    def _expression(self, v: Node) -> str | None:
        """The code for a node, in parentheses if it ends in an operator. None for a scatter."""
        op = v.op
        if op == "scatter":
            return self._list_of_scalars(v)
        args = [self._text.get(a) or self._operand(a) for a in v.args]
        if self._recorded is not None and op in CAREFUL_CALLS and v not in self._recorded:
            return CAREFUL_CALLS[op].format(", ".join(map(_bare, args)))
        if op in OPERATORS:
            return f"({args[0]} {OPERATORS[op]} {args[1]})"
        if op == "negative":
            return f"(-{args[0]})"
        if op == "index":
            return f"{args[0]}[{_subscript(v.params[0], v.args[0].shape)}]"
        if op in ("sum", "max") and not v.shape:
            return f"{args[0]}.{op}()"
        if op in SPELLINGS:
            return SPELLINGS[op].format(*args, *v.params)
        args = list(map(_bare, args))
        if op == "discrete":
            options = [f"{key}={value!r}" for key, value in v.params[1]]
            return f"np.{v.params[0]}({', '.join(args + options)})"
        call = CALLS.get(op) or f"{'np' if hasattr(np, op) else 'special'}.{op}({{}})"
        return call.format(", ".join(args + [repr(param) for param in v.params]))

    def _list_of_scalars(self, v: Node) -> str | None:
        indices = v.params[1]
        if v.ndim > 1 or len(indices) != v.size or any(map(shape_of, indices)):
            return None
        items = [
            _bare(self._operand(v.args[k])) for k in sorted(range(v.size), key=indices.__getitem__)
        ]
        return f"np.array([{', '.join(items)}], {'complex' if v.kind == 'c' else 'float'})"

    def _operand(self, v: Node) -> str:
        if v.literal is not None and v.kind != "c":
            return f"({v.literal})" if v.literal[0] == "-" else v.literal
        if v not in self._text:
            self._text[v] = f"c{len(self.constants) + 1}"
            self.constants[self._text[v]] = v.value
        return self._text[v]

    def _result(self, v: Node, staged: bool) -> str:
        """The caller may write to a result, so one that shares its memory is copied."""
        owner = v
        while owner.op in VIEWS:
            owner = owner.args[0]
        shared = owner.table is None or owner.op == "input" or (staged and owner not in self._late)
        text = _bare(self._operand(v))
        return f"np.array({text})" if v.shape and shared else text


def _bare(text: str) -> str:
    """An expression without the parentheses around the whole of it."""
    if text[0] != "(" or text[-1] != ")":
        return text
    inner = text[1:-1]
    if "(" not in inner:
        return inner
    depth = 0
    for character in inner:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return text
    return inner


def _subscript(where: Index, shape: Shape) -> str:
    parts = []
    for i, n in zip(where, shape, strict=True):
        if isinstance(i, range):
            start = "" if i.start == 0 and i.step > 0 else i.start
            stop = i.stop if 0 <= i.stop < n else ""
            parts.append(f"{start}:{stop}" + (f":{i.step}" if i.step != 1 else ""))
        else:
            parts.append(str(i))
    return ", ".join(parts)


def interpret(outputs: Sequence[Node], x: Node, value: Array) -> tuple[list[Array], float]:
    """The outputs at one point, without generating code, and the largest scalar on the way."""
    nodes = ancestors(outputs)
    uses = Counter([a for v in nodes for a in v.args] + list(outputs))
    values, largest = {x: value}, 0.0
    for v in nodes:
        if v is not x:
            args = [a.value if a.table is None else values[a] for a in v.args]
            values[v] = result = primitives.compute(v.op, args, v.params)
            if not v.shape and largest < abs(result) < np.inf:
                largest = abs(result)
            for a in v.args:
                uses[a] -= 1
                if not uses[a]:
                    values.pop(a, None)
    return [v.value if v.table is None else values[v] for v in outputs], largest

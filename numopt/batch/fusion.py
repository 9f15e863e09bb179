"""One launch on a GPU for a whole piece of the batch's own code, such as a trial or a certificate.

That code takes hundreds of small array operations. It is recorded once, with the model's kernels
written into it, and becomes a kernel itself. On the CPU, compiling it would take too long to pay.
"""

import copy
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from numopt.backend import namespace
from numopt.batch.problems import Problems
from numopt.recording.graph import variable
from numopt.recording.kernel import Kernel
from numopt.recording.pointwise import NotFusable
from numopt.recording.symbols import node_of, symbols_of

Function = TypeVar("Function", bound=Callable[..., Any])


class _Fused(NamedTuple):
    kernel: Kernel
    results: Any  # as the function returned them, with `Symbols` for arrays
    changed: list[str]  # the attributes of the problems that it sets


def fused(function: Function) -> Function:
    """``function(problems, *arguments)``, which is one kernel wherever `problems.is_fused`.

    Arguments and results are arrays with the batch last, or tuples of them; an argument may also
    be a float. The function must have no branch on their values.
    """

    @wraps(function)
    def run(problems: Problems, *arguments: Any) -> Any:
        if not problems.is_fused:
            return function(problems, *arguments)
        assert problems.kernels
        xp, names = namespace(problems.rows), problems.per_problem[1:]  # All but `rows`.
        leaves = [*(getattr(problems, name) for name in names), *_leaves(arguments)]
        arrays = [
            xp.full_like(problems.trials, a) if type(a) in (int, float) else a for a in leaves
        ]
        known, key = problems.kernels[0].extensions, (function, problems.doubts_sizes, *names)
        if key not in known:
            try:
                known[key] = _record(function, problems, arguments, arrays)
            except NotFusable:
                known[key] = None
        if known[key] is None:
            return function(problems, *arguments)
        kernel, results, changed = known[key]
        columns = [xp.astype(a, xp.float64, copy=False) for a in arrays]
        values = kernel(problems.rows, columns, problems.kernel_data)
        for name in changed:
            setattr(problems, name, values.pop(0))
        is_test = (node.entries.flat[0].kind == "b" for node in _leaves(results))
        return _rebuilt(
            results, (a != 0 if test else a for a, test in zip(values, is_test, strict=True))
        )

    return cast(Function, run)


def _record(
    function: Callable[..., Any], problems: Problems, arguments: Any, arrays: list[Any]
) -> _Fused:
    assert problems.kernels
    first, names = problems.kernels[0], problems.per_problem[1:]
    inputs = [variable(f"a{i}", a.shape[:-1], first.columns[0]) for i, a in enumerate(arrays)]
    symbols = [
        symbols_of(v) != 0 if a.dtype == bool else symbols_of(v)
        for v, a in zip(inputs, arrays, strict=True)
    ]
    one = copy.copy(problems)
    vars(one).update(zip(names, symbols, strict=False), is_fused=False)
    results = function(one, *_rebuilt(arguments, iter(symbols[len(names) :])))
    changed = [name for name, a in zip(names, symbols, strict=False) if getattr(one, name) is not a]
    outputs = [node_of(a) for a in (*(getattr(one, name) for name in changed), *_leaves(results))]
    derivatives = set().union(*(kernel.derivatives for kernel in problems.kernels))
    return _Fused(Kernel(inputs, first.data, outputs, derivatives), results, changed)


def _leaves(tree: Any) -> list[Any]:
    return [leaf for part in tree for leaf in _leaves(part)] if isinstance(tree, tuple) else [tree]


def _rebuilt(tree: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(tree, tuple):
        return next(leaves)
    return getattr(tree, "_make", tuple)([_rebuilt(part, leaves) for part in tree])

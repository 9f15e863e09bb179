"""The forward and the reverse mode of automatic differentiation.

Each sweep turns a graph into a larger graph, so the sweeps compose: a forward sweep over the
result of a reverse sweep gives products with the Hessian.

References
----------
Nocedal & Wright, Numerical Optimization, 2nd ed., section 8.2.
"""

from numopt.recording.graph import Node, ancestors, is_zero, real, scatter, whole, zeros
from numopt.recording.rules import RULES


def forward(y: Node, x: Node, p: Node, nodes: list[Node] | None = None) -> Node:
    """The directional derivative (∂y/∂x) p, or that along each row of p.

    From x towards y, each node v gets D_p v = Σ (∂v/∂a) D_p a, summed over its arguments a.
    `nodes` are those of the `dependents` that p can reach, if they are known.
    """
    D = {x: p}
    for v in dependents(y, x) if nodes is None else nodes:
        terms = [RULES[v.op].forward(v, i, D[a]) for i, a in enumerate(v.args) if a in D]
        terms = [term for term in terms if not is_zero(term)]
        if terms:
            D[v] = total(terms)
    return D[y] if y in D else zeros(p.shape[:-1] + y.shape)


def reverse(y: Node, x: Node, y_bar: Node) -> Node:
    """The adjoint x̄ = (∂y/∂x)ᵀ ȳ, which is the gradient of a scalar y when ȳ = 1.

    From y back towards x, each node v passes (∂v/∂a)ᵀ v̄ to each of its arguments a. The adjoint
    of a node is the sum of what it was passed, and is complete when the sweep reaches it.
    """
    nodes = dependents(y, x)
    passed: dict[Node, list[Node]] = {v: [] for v in [x, *nodes]}
    passed[y] = [y_bar]
    for v in reversed(nodes):
        if not passed[v]:
            continue
        v_bar = total(passed[v])
        for i, a in enumerate(v.args):
            if a in passed:
                term = RULES[v.op].reverse(v, i, v_bar)
                passed[a].append(term if a.kind == "c" else real(term))
    return total(passed[x]) if passed[x] else zeros(x.shape)


def dependents(y: Node, x: Node) -> list[Node]:
    """The nodes that y needs and that vary smoothly with x, each after its arguments."""
    found = {x: None}
    for v in ancestors([y]):
        if v.op in RULES and any(a in found for a in v.args):
            found[v] = None
    return list(found)[1:]


def total(terms: list[Node]) -> Node:
    """The sum of the terms. Those that fill only a part of the array are added in place."""
    if len(terms) == 1:
        return terms[0]
    shape = terms[0].shape
    parts = [
        (term.params[1][0], term.args[0])
        if term.op == "scatter" and len(term.args) == 1
        else (whole(shape), term)
        for term in terms
    ]
    return scatter(shape, parts)

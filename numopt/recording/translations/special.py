"""The functions of `scipy.special` that are built from those with a rule of their own."""

from math import pi, sqrt
from typing import Any

from numopt.recording import graph
from numopt.recording.graph import Node, apply, lift
from numopt.recording.translations.arithmetic import absolute, primitive, where
from numopt.recording.translations.reductions import largest, total
from numopt.recording.translations.table import add_all, require, translates


def _shift(a: Node, axis: Any) -> Node:
    """What is taken from exponents so that none overflows. The result does not depend on it."""
    top = apply("frozen", largest(a, axis, keepdims=True))
    return where(apply("isfinite", top), top, 0.0)


@translates("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Node:
    a = lift(a)
    shift = _shift(a, axis)
    terms = apply("exp", a - shift) * (1 if b is None else b)
    logarithm = apply("log", total(terms, axis, keepdims=keepdims))
    return logarithm + graph.reshape(shift, logarithm.shape)


@translates("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Node:
    terms = apply("exp", lift(x) - _shift(lift(x), axis))
    return terms / total(terms, axis, keepdims=True)


@translates("scipy.special.betaln")
def betaln(a: Any, b: Any) -> Node:
    return apply("gammaln", a) + apply("gammaln", b) - apply("gammaln", lift(a) + b)


@translates("scipy.special.huber")
def huber(delta: Any, r: Any) -> Node:
    size = absolute(r)
    return where(size <= delta, 0.5 * size**2, delta * (size - 0.5 * lift(delta)))


@translates("scipy.special.voigt_profile")
def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Node:
    width = lift(sigma) * sqrt(2)
    return graph.real(apply("wofz", (x + 1j * lift(gamma)) / width)) / (width * sqrt(pi))


@translates("scipy.special.loggamma")
def loggamma(z: Any) -> Node:
    require(lift(z).kind != "c")
    return apply("gammaln", z)


add_all(
    "scipy.special",
    {
        "log_softmax": lambda x, axis=None: x - logsumexp(x, axis, keepdims=True),
        "beta": lambda a, b: apply("exp", betaln(a, b)),
        "entr": lambda x: -apply("xlogy", x, x),
        "rel_entr": lambda x, y: apply("xlogy", x, x) - apply("xlogy", x, y),
        "softplus": lambda x: apply("logaddexp", 0.0, x),
        "log1p": primitive("log1p"),
        "expm1": primitive("expm1"),
        "j0": lambda x: apply("jv", 0.0, x),
        "j1": lambda x: apply("jv", 1.0, x),
        "i0": lambda x: apply("iv", 0.0, x),
        "i1": lambda x: apply("iv", 1.0, x),
        "k0": lambda x: apply("kv", 0.0, x),
        "k1": lambda x: apply("kv", 1.0, x),
    },
)
add_all("numpy", {"logaddexp.reduce": lambda a, axis=0: logsumexp(a, axis)})

"""Elementwise functions of NumPy and `math`."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, apply, lift
from numopt.recording.rules import PARTIALS, STEPS
from numopt.recording.translations.table import (
    TRANSLATIONS,
    Pinned,
    Translation,
    add_all,
    require,
    translates,
)


def primitive(op: str) -> Translation:
    fixed = [i for i, formula in enumerate(PARTIALS.get(op, ())) if formula is None]
    if not fixed:
        return partial(apply, op)

    def translation(*args: Any) -> Node:
        require(all(lift(args[i]).table is None for i in fixed))
        return apply(op, *args)

    return translation


for _op in [*PARTIALS, *STEPS]:
    TRANSLATIONS[f"{'numpy' if hasattr(np, _op) else 'scipy.special'}.{_op}"] = primitive(_op)


@translates("numpy.absolute", "numpy.fabs")
def absolute(a: Any) -> Node:
    a = lift(a)
    if a.kind == "c":
        return apply("sqrt", graph.real(a) ** 2 + graph.imag(a) ** 2)
    return apply("absolute", a)


@translates("numpy.sign")
def sign(a: Any) -> Node:
    require(lift(a).kind != "c")
    return apply("sign", a)


def nonzero(a: Any) -> Node:
    a = lift(a)
    return a if a.kind == "b" else apply("not_equal", a, 0)


@translates("numpy.where")
def where(condition: Any, *choices: Any) -> Any:
    return apply("where", nonzero(condition), *choices) if choices else Pinned(nonzero(condition))


@translates("numpy.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = where(condition, choice, default)
    return default


@translates("numpy.clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = lift(a) if low is None else apply("maximum", a, low)
    return a if high is None else apply("minimum", a, high)


@translates("numpy.nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Node:
    require(copy and lift(x).kind != "c")
    largest = np.finfo(float).max
    tests = [apply("isnan", x), apply("equal", x, np.inf), apply("equal", x, -np.inf)]
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return select(tests, [nan, high, low], x)


@translates("numpy.sinc")
def sinc(x: Any) -> Node:
    # Near zero the derivatives of the quotient cancel, and those of the series do not.
    t = math.pi * lift(x)
    small = absolute(t) < 0.05
    far = where(small, 1.0, t)
    series = 1 - t**2 / 6 * (1 - t**2 / 20 * (1 - t**2 / 42 * (1 - t**2 / 72)))
    return where(small, series, apply("sin", far) / far)


@translates("numpy.round", "numpy.around")
def rounded(a: Any, decimals: int | None = 0) -> Node:
    # To some decimals, rounding mimics a smooth function, whose slope a derivative of 0 would hide.
    require(not decimals)
    return apply("rint", a)


@translates("numpy.angle")
def angle(z: Any, deg: bool = False) -> Node:
    z = lift(z)
    return apply("arctan2", graph.imag(z), graph.real(z)) * (180 / math.pi if deg else 1)


def _ignoring_nan(op: str, a: Any, b: Any) -> Node:
    return select([apply("isnan", a), apply("isnan", b)], [b, a], apply(op, a, b))


add_all(
    "numpy",
    {
        "positive": lift,
        "square": lambda a: lift(a) ** 2,
        "reciprocal": lambda a: 1 / lift(a),
        "float_power": lambda a, b: graph.as_float(lift(a)) ** b,
        "fmax": partial(_ignoring_nan, "maximum"),
        "fmin": partial(_ignoring_nan, "minimum"),
        "fmod": lambda a, b: a - apply("trunc", lift(a) / b) * b,
        "modf": lambda a: (a - apply("trunc", a), apply("trunc", a)),
        "copysign": lambda a, b: absolute(a) * where(apply("signbit", b), -1.0, 1.0),
        "deg2rad": lambda a: lift(a) * (math.pi / 180),
        "radians": lambda a: lift(a) * (math.pi / 180),
        "rad2deg": lambda a: lift(a) * (180 / math.pi),
        "degrees": lambda a: lift(a) * (180 / math.pi),
        "real": lambda val: graph.real(lift(val)),
        "imag": lambda val: graph.imag(lift(val)),
        "conjugate": lambda a: graph.conjugate(lift(a)),
        "nonzero": where,
        "flatnonzero": where,
        "argwhere": where,
    },
)


# `math` differs from NumPy in its names and its errors, and the real call has raised those.
_SAME = ["sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs", "fmod"]
_SAME += ["sin", "cos", "tan", "sinh", "cosh", "tanh", "degrees", "radians", "copysign"]
_SAME += ["floor", "ceil", "trunc", "isnan", "isinf", "isfinite"]
_RENAMED = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_RENAMED |= {"atan2": "arctan2", "pow": "float_power"} | {name: name for name in _SAME}
add_all("math", {name: TRANSLATIONS[f"numpy.{own}"] for name, own in _RENAMED.items()})
add_all(
    "math",
    {
        "log": lambda a, *base: apply("log", a) / (apply("log", *base) if base else 1),
        "hypot": lambda *sides: apply("sqrt", sum(lift(side) ** 2 for side in sides)),
        "dist": lambda p, q: apply("sqrt", graph.reduce("sum", (lift(p) - q) ** 2, [0])),
        "erf": partial(apply, "erf"),
        "erfc": partial(apply, "erfc"),
        "gamma": partial(apply, "gamma"),
        "lgamma": partial(apply, "gammaln"),
        "fsum": lambda terms: graph.reduce("sum", lift(terms), [0]),
        "prod": lambda terms, start=1: reduce(Node.__mul__, _entries(terms), lift(start)),
    },
)


def _entries(terms: Any) -> list[Node]:
    return [terms[i] for i in range(terms.shape[0])] if type(terms) is Node else terms


def _of_complex(op: str, z: Any) -> Node:
    return apply(op, lift(z) + 0j)


add_all("cmath", {op: partial(_of_complex, op) for op in ("exp", "log", "sqrt", "sin", "cos")})

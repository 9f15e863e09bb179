"""The functions that a generated kernel calls on the CPU, written so that its loops vectorise.

A call to the C library, or a branch, would hold a loop to one point at a time. So `exp` and `log`
are polynomials here, each within two units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from numopt.backend.compiled import FUNCTIONS

_REAL, _INTEGER = types.float64, types.int64
_inlined = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)

# log 2 in two parts. The first has so few digits that its product with an exponent is exact.
_LOG2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG2_LOW = 1.9082149292705877e-10
_SHIFTER = 1.5 * 2**52  # Adding this rounds to an integer, which is left in the lowest bits.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_LOG_SERIES = tuple(2 / k for k in range(21, 1, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def _instruction(signature: Any, build: Callable[..., Any]) -> Any:
    """A function that compiles to ``build(builder, *args)``, with no call and no branch."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return build(builder, *args)

    typers: list[Callable[..., Any]] = [
        lambda context, a: (signature, generate),
        lambda context, a, b: (signature, generate),
        lambda context, a, b, c: (signature, generate),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _unless_zero(builder: Any, value: Any, *operands: Any) -> Any:
    zero = value.type(0.0)
    for operand in operands:
        value = builder.select(builder.fcmp_ordered("==", operand, zero), zero, value)
    return value


def _extreme(order: str) -> Any:
    """NumPy's maximum or minimum, through which NaN passes."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        wins = builder.or_(builder.fcmp_ordered(order, a, b), builder.fcmp_unordered("uno", a, a))
        return builder.select(wins, a, b)

    return _instruction(_BINARY, build)


def _bitcast(source: Any, target: Any) -> Any:
    from numba.core.registry import cpu_target

    wanted = cpu_target.target_context.get_value_type(target)
    return _instruction(target(source), lambda builder, a: builder.bitcast(a, wanted))


_BINARY = _REAL(_REAL, _REAL)
select = _instruction(_REAL(types.boolean, _REAL, _REAL), lambda builder, *a: builder.select(*a))
times = _instruction(_BINARY, lambda builder, a, b: _unless_zero(builder, builder.fmul(a, b), a, b))
over = _instruction(_BINARY, lambda builder, a, b: _unless_zero(builder, builder.fdiv(a, b), a))


def _fused_sum(builder: Any, total: Any, a: Any, b: Any, *flags: str) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract", *flags])


_TERNARY = _REAL(_REAL, _REAL, _REAL)
# Only sums over the points may change their order. The user's arithmetic keeps its own.
accumulate = _instruction(_TERNARY, lambda builder, *args: _fused_sum(builder, *args, "reassoc"))
_multiply_add = _instruction(_TERNARY, lambda builder, a, b, c: _fused_sum(builder, c, a, b))
_bits, _from_bits = _bitcast(_REAL, _INTEGER), _bitcast(_INTEGER, _REAL)


def _polynomial(coefficients: tuple[float, ...]) -> Any:
    """Horner's rule, from the highest power down."""

    def build(builder: Any, x: Any) -> Any:
        value = x.type(coefficients[0])
        for c in coefficients[1:]:
            value = _fused_sum(builder, x.type(c), value, x)
        return value

    return _instruction(_REAL(_REAL), build)


_exp_series, _log_series = _polynomial(_EXP_SERIES), _polynomial(_LOG_SERIES)


@_inlined
def exp(x: float) -> float:
    """eˣ = 2ᵏeʳ with |r| ≤ ½ log 2. The power comes as two factors, so that it may be subnormal."""
    x = select(x > 710.0, 710.0, select(x < -746.0, -746.0, x))
    shifted = _multiply_add(x, 1 / math.log(2), _SHIFTER)
    k, power = shifted - _SHIFTER, _bits(shifted) - _bits(_SHIFTER)
    r = _multiply_add(k, -_LOG2_LOW, _multiply_add(k, -_LOG2_HIGH, x))
    half = power >> 1
    return _exp_series(r) * _from_bits(half + 1023 << 52) * _from_bits(power - half + 1023 << 52)


@_inlined
def log(x: float) -> float:
    """log x = k log 2 + log u with √½ ≤ u < √2, and log u = 2 artanh((u - 1)/(u + 1))."""
    is_subnormal = x < 2.0**-1022
    bits = _bits(select(is_subnormal, x * 2.0**54, x))
    power = bits - _ROOT_HALF_BITS >> 52
    f = _from_bits(bits - (power << 52)) - 1.0
    k = _from_bits(power + _bits(_SHIFTER)) - _SHIFTER - select(is_subnormal, 54.0, 0.0)
    s = f / (2.0 + f)
    value = k * _LOG2_HIGH + (f - (s * (f - s * s * _log_series(s * s)) - k * _LOG2_LOW))
    value = select(x < math.inf, value, x)
    return select(x == 0.0, -math.inf, select(x < 0.0, math.nan, value))


NAMES = {name: getattr(np, name, None) or getattr(math, name) for name in FUNCTIONS}
NAMES |= {"exp": exp, "log": log, "sqrt": math.sqrt, "absolute": abs, "integer": np.int64}
NAMES |= {"maximum": _extreme(">"), "minimum": _extreme("<")}
NAMES |= {"hypot": math.hypot, "arctan2": math.atan2}
NAMES |= {"select": select, "times": times, "over": over, "accumulate": accumulate}

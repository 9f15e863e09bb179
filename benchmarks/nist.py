"""NIST's reference fits: the digits that `curve_fit` gets with no Jacobian and no options.

NUMOPT_DATA names a folder with the 27 files of the StRD nonlinear regression set in nist/.
"""

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy import arctan, cos, exp, pi, sin

import numopt


def saturation(x, a, k):
    return a * (1 - exp(-k * x))


def chwirut(x, k, a, b):
    return exp(-k * x) / (a + b * x)


def lanczos(x, a, k, b, m, c, n):
    return a * exp(-k * x) + b * exp(-m * x) + c * exp(-n * x)


def gauss(x, a, k, b, u, v, c, s, t):
    return a * exp(-k * x) + b * exp(-((x - u) ** 2) / v**2) + c * exp(-((x - s) ** 2) / t**2)


def rational(x, *b):
    top = len(b) // 2
    return np.polyval(b[top::-1], x) / np.polyval([*b[:top:-1], 1], x)


def enso(x, level, a, b, first, c, d, second, e, f):
    waves = (12, a, b), (first, c, d), (second, e, f)
    return level + sum(u * cos(2 * pi * x / T) + v * sin(2 * pi * x / T) for T, u, v in waves)


MODELS = {
    **dict.fromkeys(["BoxBOD", "Misra1a"], saturation),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], chwirut),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": enso,
    "Eckerle4": lambda x, a, w, c: a / w * exp(-0.5 * ((x - c) / w) ** 2),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, k, m: a + b * exp(-x * k) + c * exp(-x * m),
    "Misra1b": lambda x, a, k: a * (1 - (1 + k * x / 2) ** -2),
    "Misra1c": lambda x, a, k: a * (1 - (1 + 2 * k * x) ** -0.5),
    "Misra1d": lambda x, a, k: a * k * x / (1 + k * x),
    "Nelson": lambda x, a, b, k: a - b * x[0] * exp(-k * x[1]),
    "Rat42": lambda x, a, b, k: a / (1 + exp(b - k * x)),
    "Rat43": lambda x, a, b, k, d: a / (1 + exp(b - k * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
}


class Score(NamedTuple):
    name: str
    digits: float  # of the worst parameter; NaN for a reported failure
    error_digits: float  # of the worst standard error
    calls: int


def scores(curve_fit, folder, rng=None):
    """One score for each problem and start. With `rng`, in random units of x and y."""
    for name, model in MODELS.items():
        path = folder / f"{name}.dat"
        text = path.read_text(encoding="ascii")
        *starts, values, errors = np.loadtxt(
            re.findall(r"b\d+ += (.*)", text[text.index("Start 1") :])
        ).T
        y, *x = np.loadtxt(path, skiprows=60).T
        x, y = (np.array(x), np.log(y)) if name == "Nelson" else (x[0], y)
        for start in starts:
            height, *units = 10.0 ** rng.integers(-12, 13, 1 + len(start)) if rng else [1.0, 1.0]
            yield score(
                curve_fit, name, model, x, y, start, values, errors, height, np.array(units)
            )


def score(curve_fit, name, model, x, y, start, values, errors, height, units):
    calls = []

    def in_units(x, *p):
        calls.append(None)
        return height * model(x, *(np.array(p) / units))

    def digits(found, certified):
        return -np.log10(np.max(abs(found / units / certified - 1)) + 1e-16)

    try:
        p, cov = curve_fit(in_units, x, height * y, start * units)
    except RuntimeError:
        return Score(name, np.nan, np.nan, len(calls))
    return Score(name, digits(p, values), digits(np.sqrt(np.diag(cov)), errors), len(calls))


def main():
    warnings.simplefilter("ignore")
    folder = Path(os.environ["NUMOPT_DATA"]) / "nist"
    print("| library | units | 4 digits | 6 digits | errors to 4 | wrong, unreported | calls |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, curve_fit in ("numopt", numopt.curve_fit), ("SciPy", scipy.optimize.curve_fit):
        for units, rng in ("NIST's", None), ("random", np.random.default_rng(2027)):
            _, digits, errors, calls = map(
                np.array, zip(*scores(curve_fit, folder, rng), strict=True)
            )
            counts = map(sum, (digits >= 4, digits >= 6, errors >= 4, digits < 2))
            print(f"| {name} | {units} | {' | '.join(map(str, counts))} | {sum(calls):,} |")


if __name__ == "__main__":
    main()

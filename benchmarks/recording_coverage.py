"""The share of functions written by others that record unchanged, and whether any is wrong.

`make bench-recording` installs them and runs this. Each function is recorded close to its
start, or at a random point of its domain. At a second point its value and Jacobian are compared
with the function and its central differences, and its Hessian product with those of the gradient.
"""

import inspect
import re
import warnings
from collections import Counter
from itertools import pairwise

import numpy as np

import numopt

STEPS = 10.0 ** np.arange(-3, -10, -1)
FINE_STEPS = 10.0 ** np.arange(-10, -16, -0.5)
TOLERANCE = 1e-5


def optimagic_problems(problems, rng):
    for name, problem in problems.items():
        start = np.array(problem["start_x"], float)
        yield name, problem["fun"], start + 1e-3 * (1 + abs(start)) * rng.random(start.size)


def opfunu_problems(classes, rng):
    for kind in classes:
        problem = kind()
        yield kind.__name__, problem.evaluate, rng.uniform(problem.lb, problem.ub)


def collections():
    import opfunu
    from optimagic.benchmarking.cartis_roberts import CARTIS_ROBERTS_PROBLEMS
    from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

    def classes(package):
        found = [kind for _, kind in inspect.getmembers(package, inspect.isclass)]
        return [kind for kind in found if not kind.__name__.endswith("Benchmark")]

    rng = np.random.default_rng(0)
    yield "Moré-Wild, in optimagic", optimagic_problems(MORE_WILD_PROBLEMS, rng)
    yield "Cartis-Roberts, in optimagic", optimagic_problems(CARTIS_ROBERTS_PROBLEMS, rng)
    yield "named functions, in opfunu", opfunu_problems(classes(opfunu.name_based), rng)
    yield "CEC competitions, in opfunu", opfunu_problems(classes(opfunu.cec_based), rng)


def compare(derivative, g, x, v, fine_steps=()):
    """A derivative is wrong if no difference agrees with it, though two agree with each other."""
    slopes = []
    for h in STEPS:
        try:
            ahead, behind = np.ravel(g(x + h * v)), np.ravel(g(x - h * v))
        except numopt.NotRecordable:  # This step crosses a branch.
            continue
        slopes.append((ahead - behind) / (2 * h))
        rounding = 1e-13 * abs(ahead).max() / h if h == STEPS[0] else 0
        if agree(slopes[-1], derivative, rounding):
            return "right"
    for h in fine_steps:  # in extended precision, for the ripples of Weierstrass' function
        step = np.longdouble(h) * v
        if agree((np.ravel(g(x + step)) - np.ravel(g(x - step))) / (2 * h), derivative, 0):
            return "right"
    settled = any(agree(a, b, 0) for a, b in pairwise(slopes))
    return "WRONG" if settled else "too rough to check"


def agree(a, b, rounding):
    return abs(a - b).max() <= TOLERANCE * abs(b).max() + rounding + np.finfo(float).tiny


def runs(f, x):
    try:
        return np.isfinite(f(x.copy())).all()
    except (AttributeError, IndexError, TypeError, ValueError):
        return False


def outcome(f, x0, rng):
    try:
        r = numopt.record(f, x0)
    except numopt.NotRecordable as refusal:
        return re.sub(r" at \S*/", " at ", str(refusal))
    v = (1 + abs(x0)) * rng.standard_normal(x0.size)
    x = next(x for h in [*STEPS, 0] if r.holds(x := x0 + h * v))
    value = f(x.copy())
    v, w = (1 + abs(x0)) * rng.standard_normal(x0.size), rng.standard_normal(np.size(value))
    results = [
        "right" if abs(r(x) - value).max() <= 1e-9 * np.abs(value).max() else "WRONG",
        compare(r.jacobian(x) @ v, f, x, v, FINE_STEPS),
        compare(r.hessp(x, v, weights=w), lambda x: r.vjp(x, w), x, v),
    ]
    return next(word for word in ("WRONG", "too rough to check", "right") if word in results)


def table():
    lines = [
        "| collection | functions | recorded | wrong | too rough to check |",
        "|---|--:|--:|--:|--:|",
    ]
    rng, others = np.random.default_rng(1), []
    for title, problems in collections():
        counts = Counter()
        for name, f, x0 in problems:
            if not runs(f, x0):
                others.append(f"{name}: left out, as it fails or is not finite by itself")
                continue
            counts[result := outcome(f, x0, rng)] += 1
            if result != "right":
                others.append(f"{name}: {result}")
        wrong, rough = counts["WRONG"], counts["too rough to check"]
        total, recorded = counts.total(), counts["right"] + wrong + rough
        lines.append(
            f"| {title} | {total} | {recorded} ({recorded / total:.0%}) | {wrong} | {rough} |"
        )
    return "\n".join([*lines, "", *others])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(table())

"""Run constrained CUTEst problems beside SciPy, and count solutions and false verdicts.

The problems come from S2MPJ (Gratton & Toint), through optiprofiler, and all options are the
defaults. A run has *solved* a problem if it ends with a violation under 1e-6, and with f within
1e-5·max(1, |f*|) of the listed f* or below it, or reports another local minimum: a point from
around which SciPy's SLSQP finds no lower feasible one. The *calls* are those of f, its gradient
and its Hessian.
"""

import argparse
import csv
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from s2mpj_dense import load
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import numopt

SOLVERS = {  # the function, its method, and whether it gets Hessians
    "default": (numopt.minimize, None, True),
    "sqp": (numopt.minimize, "sqp", True),
    "interior-point": (numopt.minimize, "interior-point", True),
    "trust-constr": (scipy.optimize.minimize, "trust-constr", True),
    "default-1": (numopt.minimize, None, False),
    "sqp-1": (numopt.minimize, "sqp", False),
    "interior-point-1": (numopt.minimize, "interior-point", False),
    "SLSQP-1": (scipy.optimize.minimize, "SLSQP", False),
}


class Trial(NamedTuple):
    solved: bool
    success: bool
    calls: int
    report: str


def opaque(function: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
    """A function that cannot be recorded, and that remembers its last values: S2MPJ is slow."""
    cached = lru_cache(4)(lambda key: function(np.frombuffer(key).copy()))
    return lambda x: cached(bytes(memoryview(np.ascontiguousarray(x)).cast("B").cast("d")))


def constraints_of(problem: Any, with_hessians: bool) -> list[Any]:
    found: list[Any] = []
    if problem.m_linear_ub:
        found.append(LinearConstraint(problem.aub, -np.inf, problem.bub))
    if problem.m_linear_eq:
        found.append(LinearConstraint(problem.aeq, problem.beq, problem.beq))
    for kind, count, lower in (
        ("cub", problem.m_nonlinear_ub, -np.inf),
        ("ceq", problem.m_nonlinear_eq, 0.0),
    ):
        fun, jac, each = (opaque(getattr(problem, order + kind)) for order in ("", "j", "h"))
        second = {"hess": lambda x, v, each=each: np.tensordot(v, each(x), 1)}
        if count:
            found.append(NonlinearConstraint(fun, lower, 0, jac, **second if with_hessians else {}))
    return found


def is_local_minimum(problem: Any, x: np.ndarray) -> bool:
    f, rng, sizes = problem.fun(x), np.random.default_rng(0), np.maximum(abs(x), 1e-2)
    box = Bounds(np.maximum(problem.xl, x - 0.05 * sizes), np.minimum(problem.xu, x + 0.05 * sizes))
    call = {"jac": problem.grad, "bounds": box, "constraints": constraints_of(problem, False)}
    for _ in range(3):
        start = np.clip(x + 0.01 * sizes * rng.normal(size=x.size), box.lb, box.ub)
        found = scipy.optimize.minimize(problem.fun, start, method="SLSQP", tol=1e-12, **call)
        if problem.maxcv(found.x) < 1e-8 and found.fun < f - 1e-5 * max(1, abs(f)):
            return False
    return True


def run_trial(problem: Any, f_best: float, solver: str) -> Trial:
    minimize, method, with_hessians = SOLVERS[solver]
    calls = 0

    def counted(function: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
        def call(x: np.ndarray) -> Any:
            nonlocal calls
            calls += 1
            return hidden(x)

        hidden = opaque(function)
        return call

    result = minimize(
        counted(problem.fun),
        problem.x0,
        method=method,
        jac=counted(problem.grad),
        hess=counted(problem.hess) if with_hessians else None,
        bounds=Bounds(problem.xl, problem.xu),
        constraints=constraints_of(problem, with_hessians),
    )
    violation, excess = problem.maxcv(result.x), (result.fun - f_best) / max(1, abs(f_best))
    is_other = excess > 1e-5 and result.success and violation < 1e-6
    solved = violation < 1e-6 and (
        excess <= 1e-5 or is_other and is_local_minimum(problem, result.x)
    )
    report = f"{result.nit} iterations, excess {excess:.1e}, violation {violation:.1e}"
    return Trial(bool(solved), bool(result.success), calls, f"{report}. {result.message[:70]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--problems", nargs="+", help="by default, all")
    parser.add_argument("--verbose", action="store_true", help="print a line for every run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with (Path(__file__).parent / "problems" / "constrained.csv").open() as file:
        listed = {row["name"]: float(row["f_best"]) for row in csv.DictReader(file)}
    trials: dict[str, list[Trial]] = {solver: [] for solver in arguments.solvers}
    for name in arguments.problems or listed:
        problem = load(name)
        for solver, done in trials.items():
            done.append(trial := run_trial(problem, listed[name], solver))
            if arguments.verbose or not (trial.solved and trial.success):
                print(name, solver, *trial, flush=True)

    print("\nA name that ends in -1 got first derivatives only.\n")
    print("| solver | solved | false successes | false failures | calls, geometric mean |")
    print("|---|--:|--:|--:|--:|")
    for solver, done in trials.items():
        solved, success, calls = (np.array(column) for column in list(zip(*done, strict=True))[:3])
        counts = (np.sum(kind) for kind in (solved, success & ~solved, solved & ~success))
        mean = np.exp(np.log(calls[solved]).mean())
        print(f"| {solver} | {' | '.join(map(str, counts))} | {mean:.1f} |")


if __name__ == "__main__":
    main()

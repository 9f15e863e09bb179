"""Time large sparse constrained problems beside CasADi with IPOPT, from the function to the answer.

Each problem is written once, with slices and arithmetic, and gets no derivatives. numopt receives
it as plain NumPy functions. CasADi receives it as an MX graph, which it builds and solves faster
than an SX graph. All options are the defaults, but that IPOPT is stopped after 30 s.
 The time is the least CPU time of a few runs.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import casadi
import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint

import numopt

NUMPY = SimpleNamespace(sum=np.sum, join=np.concatenate, grid=lambda x, k: x.reshape(k, k))
CASADI = SimpleNamespace(
    sum=casadi.sum, join=casadi.vcat, grid=lambda x, k: casadi.reshape(x, k, k)
)


class Problem(NamedTuple):
    """Minimize f(x, library) subject to low ≤ c(x, library) ≤ high, within the bounds."""

    f: Callable[[Any, Any], Any]
    c: Callable[[Any, Any], Any]
    x0: np.ndarray
    lower: Any = -np.inf
    upper: Any = np.inf
    low: float = 0.0
    high: float = 0.0


def control(n: int) -> Problem:
    """Bring a Van der Pol oscillator to rest with a bounded force, by Euler's rule."""
    k = n // 3
    h = 10 / k

    def c(x: Any, lib: Any) -> Any:
        p, v, u = x[:k], x[k : 2 * k], x[2 * k :]
        force = (1 - p[:-1] ** 2) * v[:-1] - p[:-1] + u[:-1]
        return lib.join([p[:1] - 1, v[:1], p[1:] - p[:-1] - h * v[:-1], v[1:] - v[:-1] - h * force])

    limit = np.r_[np.full(2 * k, np.inf), np.full(k, 0.75)]
    return Problem(lambda x, lib: h * lib.sum(x**2), c, np.zeros(3 * k), -limit, limit)


def chain(n: int) -> Problem:
    """A chain of length 2 with rigid links, which hangs between two points 1 apart."""
    k = n // 2
    link, t = 2 / (k - 1), np.linspace(0, 1, k)

    def c(x: Any, lib: Any) -> Any:
        a, b = x[:k], x[k:]
        lengths = ((a[1:] - a[:-1]) ** 2 + (b[1:] - b[:-1]) ** 2) / link**2
        return lib.join([lengths - 1, a[:1], b[:1], a[k - 1 :] - 1, b[k - 1 :]])

    return Problem(lambda x, lib: link * lib.sum(x[k:]), c, np.r_[t, 3 * t * (t - 1)])


def obstacle(n: int) -> Problem:
    """A membrane of given volume, held at its rim and stretched over a bump."""
    k = round(n**0.5)
    s, t = np.meshgrid(*[np.linspace(-1, 1, k)] * 2)
    is_rim = (np.maximum(abs(s), abs(t)) == 1).ravel()
    bump = (0.5 - 2 * (s**2 + t**2)).ravel()

    def f(x: Any, lib: Any) -> Any:
        u = lib.grid(x, k)
        return (lib.sum((u[1:, :] - u[:-1, :]) ** 2) + lib.sum((u[:, 1:] - u[:, :-1]) ** 2)) / 2

    bounds = np.where(is_rim, 0, bump), np.where(is_rim, 0, np.inf)
    return Problem(f, lambda x, lib: lib.sum(x) / k**2 - 0.1, np.zeros(k * k), *bounds)


def with_numopt(problem: Problem) -> tuple[float, int, bool]:
    result = numopt.minimize(
        lambda x: problem.f(x, NUMPY),
        problem.x0,
        bounds=Bounds(problem.lower, problem.upper),
        constraints=NonlinearConstraint(lambda x: problem.c(x, NUMPY), problem.low, problem.high),
    )
    return result.fun, result.nit, result.success


def with_casadi(problem: Problem) -> tuple[float, int, bool]:
    x = casadi.MX.sym("x", problem.x0.size)
    program = {"x": x, "f": problem.f(x, CASADI), "g": problem.c(x, CASADI)}
    quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "max_cpu_time": 30}}
    solver = casadi.nlpsol("solver", "ipopt", program, quiet)
    found = solver(
        x0=problem.x0, lbx=problem.lower, ubx=problem.upper, lbg=problem.low, ubg=problem.high
    )
    return float(found["f"]), solver.stats()["iter_count"], solver.stats()["success"]


def timed(solve: Callable[[Problem], Any], problem: Problem, runs: int) -> tuple[float, str]:
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        f, iterations, success = solve(problem)
        seconds.append(time.process_time() - started)
    return min(
        seconds
    ), f"{min(seconds):.3f} | {iterations} | {f:.8g}{'' if success else ', failed'}"


def main() -> None:
    problems = {make.__name__: make for make in (control, chain, obstacle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=problems, default=list(problems))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 10_000, 30_000, 100_000])
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--memory", action="store_true", help="trace numopt's peak of NumPy memory")
    arguments = parser.parse_args()
    print("| problem | n | numopt, s | iterations | f | CasADi, s | iterations | f | speed |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.problems:
        for n in arguments.sizes:
            problem = problems[name](n)
            ours, theirs = (timed(s, problem, arguments.runs) for s in (with_numopt, with_casadi))
            speed = f"{theirs[0] / ours[0]:.2f}×"
            if arguments.memory:
                tracemalloc.start()
                with_numopt(problem)
                speed += f", {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
                tracemalloc.stop()
            print(f"| {name} | {n} | {ours[1]} | {theirs[1]} | {speed} |", flush=True)


if __name__ == "__main__":
    main()

"""Time whole solves beside SciPy's same method, checks before success included.

Both sides get the same functions and one thread. SciPy is given a tight tolerance, since numopt's
default runs to working accuracy; the last columns show the accuracy that each reached.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from threadpoolctl import threadpool_limits
from timing import median_seconds, processor

import numopt
from numopt.functions import rosenbrock

Case = tuple[str, int, Callable[[], Any], Callable[[], Any], np.ndarray]

TIGHT = {
    "BFGS": {"gtol": 1e-8},
    "L-BFGS-B": {"gtol": 1e-8, "ftol": 0},
    "Newton-CG": {"xtol": 1e-10},
    "trust-ncg": {"gtol": 1e-8},
    "trust-krylov": {"gtol": 1e-8},
    "trust-exact": {"gtol": 1e-8},
}


class Quartic:
    """Σ dᵢ(uᵢ² + uᵢ⁴) for u = x - 1: convex, cheap to evaluate, with condition number 100."""

    def __init__(self, n: int) -> None:
        self.d = np.random.default_rng(n).uniform(1, 100, n)

    def __call__(self, x: np.ndarray) -> float:
        squares = (x - 1) ** 2
        return self.d @ (squares * (1 + squares))

    def grad(self, x: np.ndarray) -> np.ndarray:
        return self.d * (x - 1) * (2 + 4 * (x - 1) ** 2)

    def hessp(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.d * (2 + 12 * (x - 1) ** 2) * v

    def hess(self, x: np.ndarray) -> np.ndarray:
        return np.diag(self.hessp(x, np.ones_like(x)))


def cases() -> Iterator[Case]:
    for method, options in TIGHT.items():
        large = 400 if method in ("BFGS", "trust-exact") else 100_000
        for n, f in (2, rosenbrock), (20, rosenbrock), (large, Quartic(large)):
            call = {"fun": f, "x0": np.full(n, -0.5 if n == 2 else 0.0), "jac": f.grad}
            if "BFGS" not in method:
                call |= {"hess": f.hess} if method == "trust-exact" else {"hessp": f.hessp}
            ours = partial(numopt.minimize, method=method, **call)
            theirs = partial(scipy.optimize.minimize, method=method, options=options, **call)
            yield f"minimize, {method}", n, ours, theirs, np.ones(n)

    for m in 50, 100_000:
        t, truth = np.linspace(0, 5, m), np.array([3.0, 1.3, 0.5])
        y = truth[0] * np.exp(-truth[1] * t) + truth[2]
        call = {"fun": lambda p, t=t, y=y: p[0] * np.exp(-p[1] * t) + p[2] - y, "x0": [1, 1, 1]}
        ours, theirs = numopt.least_squares, partial(scipy.optimize.least_squares, method="lm")
        yield "least_squares, lm", m, partial(ours, **call), partial(theirs, **call), truth

    for n in 100, 300_000:
        A = scipy.sparse.diags_array([-1, 2.01, -1], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
        truth = np.random.default_rng(n).normal(size=n)
        call = {"A": A, "b": A @ truth, "rtol": 1e-10}
        yield "cg", n, partial(numopt.cg, **call), partial(scipy.sparse.linalg.cg, **call), truth


def error(result: Any, truth: np.ndarray) -> str:
    return f"{abs((result[0] if isinstance(result, tuple) else result.x) - truth).max():.0e}"


def main() -> None:
    warnings.simplefilter("ignore")
    print(f"{processor()}, 1 thread, SciPy {scipy.__version__}, NumPy {np.__version__}\n")
    print("| work | size | numopt, ms | SciPy, ms | ratio | numopt's error | SciPy's error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, size, ours, theirs, truth in cases():
        mine, peer = median_seconds({"a": ours, "b": theirs}, 9 if size < 200 else 3).values()
        times = f"{1e3 * mine:.2f} | {1e3 * peer:.2f} | **{peer / mine:.2f}×**"
        errors = f"{error(ours(), truth)} | {error(theirs(), truth)}"
        print(f"| {name} | {size:,} | {times} | {errors} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""Rows for `least_squares`, `curve_fit` and the batches, beside SciPy and Optimistix."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optimistix
import scipy.optimize
import scipy.sparse
from contest import Contest, Row, on_one_thread
from curves import FAMILIES, SPOTS, UNSEEN, Family

import numopt

LOOPED = 100  # SciPy's loop is timed on this many rows, and scaled up


def loop(curve_fit: Callable[..., Any], f: Family, t: Any, rows: Any, **settings: Any) -> Any:
    found = np.full((len(rows), len(f.p0)), np.nan)
    for k, y in enumerate(rows):
        with suppress(*[] if curve_fit is numopt.curve_fit else [RuntimeError]):  # dogbox can fail
            found[k] = curve_fit(f.model, t, y, f.p0, **settings)[0]
    return found


def is_as_close(f: Family, t: Any, rows: Any, ours: Any, theirs: Any) -> bool:
    """Whether no fit of ours has a higher cost. A peer's may be NaN, or cover fewer rows."""
    count = min(len(theirs), 1000)
    mine, peer = (
        np.sum((f.model(t, *np.asarray(p)[:count].T[..., None]) - rows[:count]) ** 2, axis=1)
        for p in (ours, theirs)
    )
    return bool(np.isfinite(ours).all() and not np.any(mine > peer * (1 + 1e-9)))


def single(f: Family, m: int, is_bounded: bool) -> Contest:
    t, rows = f.draw(1, m)
    settings = {"bounds": f.bounds} if is_bounded else {}
    ours, peer = (partial(loop, lib.curve_fit, f, t, rows) for lib in (numopt, scipy.optimize))
    name = "SciPy" if is_bounded else "MINPACK"
    check = partial(is_as_close, f, t, rows)
    return Contest(partial(ours, **settings), {name: partial(peer, **settings)}, check)


def singles() -> Iterator[Row]:
    for kind, target in ("bounded", 2), ("unbounded", 0.5):
        for m in 50, 500, 5000:
            contests = (single(f, m, kind == "bounded") for f in FAMILIES.values())
            yield Row(f"`curve_fit`, {kind}", f"{m:,} points", target, contests)


def is_as_low(ours: Any, theirs: Any) -> bool:
    return ours.success and ours.cost <= theirs.cost * (1 + 1e-9) + 1e-20


def dense_fit(m: int, peaks: int, has_jacobian: bool) -> Contest:
    """A spectrum of Lorentzian lines, with three parameters each."""
    rng, t = np.random.default_rng(m), np.linspace(0, peaks, m)
    truth = np.stack([rng.uniform(1, 3, peaks), np.arange(peaks) + 0.5, np.full(peaks, 0.1)])

    def model(p: np.ndarray) -> np.ndarray:
        return sum(a / (1 + ((t - c) / w) ** 2) for a, c, w in p.reshape(3, -1).T)

    def jacobian(p: np.ndarray) -> np.ndarray:
        a, c, w = p.reshape(3, -1, 1)
        u = (t - c) / w
        shape = 1 / (1 + u * u)
        slope = 2 * a / w * u * shape * shape
        return np.concatenate([shape, slope, slope * u]).T

    y = model(truth) + 0.1 * rng.normal(size=m)
    start = (truth * [[0.7], [1], [1.5]] + [[0], [0.05], [0]]).ravel()
    call = {"fun": lambda p: model(p) - y, "x0": start} | (
        {"jac": jacobian} if has_jacobian else {}
    )
    peer = partial(scipy.optimize.least_squares, **call)
    peers = {f"SciPy, {method}": partial(peer, method=method) for method in ("lm", "trf", "dogbox")}
    peers |= {f"{name}, one thread": on_one_thread(work) for name, work in peers.items()}
    return Contest(partial(numopt.least_squares, **call), peers, is_as_low)


def sparse_fit(m: int, has_jacobian: bool) -> Contest:
    """A smooth signal, seen through a saturating sensor."""
    n, rng = m // 2, np.random.default_rng(m)
    y = np.tanh(np.sin(np.arange(n) / 20)) + 0.05 * rng.normal(size=n)
    D = scipy.sparse.diags_array([-2.0, 2.0], offsets=[0, 1], shape=(n - 1, n)).tocsr()

    def jacobian(x: np.ndarray) -> Any:
        return scipy.sparse.vstack([scipy.sparse.diags_array(np.cosh(x) ** -2).tocsr(), D])

    call = {"fun": lambda x: np.concatenate([np.tanh(x) - y, D @ x]), "x0": np.full(n, 0.5)}
    call |= {"jac": jacobian} if has_jacobian else {"jac_sparsity": jacobian(np.zeros(n))}
    peer = partial(scipy.optimize.least_squares, **call)
    peers = {f"SciPy, {method}": partial(peer, method=method) for method in ("trf", "dogbox")}
    return Contest(partial(numopt.least_squares, **call), peers, is_as_low)


def squares() -> Iterator[Row]:
    for m in 1000, 10**5, 10**6:
        size, target = f"{m:,} residuals", 2 if m > 1000 else None
        dense = (dense_fit(m, peaks, given) for peaks in (1, 4) for given in (False, True))
        yield Row("`least_squares`, dense", size, target, dense)
        yield Row("`least_squares`, sparse", size, target, map(sparse_fit, [m, m], [False, True]))


def scipy_loops(f: Family, t: Any, rows: Any, is_bounded: bool) -> tuple[dict[str, Any], Any]:
    """The peers, and the factors on their times."""
    peer = partial(loop, scipy.optimize.curve_fit, f, t, rows[:LOOPED])
    bounded = {
        f"SciPy loop, {k}": partial(peer, bounds=f.bounds, method=k) for k in ("trf", "dogbox")
    }
    peers = bounded if is_bounded else {"MINPACK loop": peer}
    return peers, dict.fromkeys(peers, len(rows) / LOOPED)


def looped(f: Family, count: int, m: int, is_bounded: bool, has_empty: bool = False) -> Contest:
    """Pure noise has many local minima and often no best, so accuracy is judged on the others."""
    (t, rows), settings = f.draw(count, m), {"bounds": f.bounds} if is_bounded else {}
    has_signal = (np.arange(count) % 3 > 0) | (not has_empty)
    rows[~has_signal] = np.random.default_rng(0).normal(f.p0[-1], f.noise, rows[~has_signal].shape)
    ours = partial(numopt.curve_fit_batch, f.model, t, rows, f.p0, progress=False, **settings)

    def check(mine: Any, theirs: Any) -> bool:
        return is_as_close(f, t, rows[has_signal], mine[has_signal], theirs[has_signal[:LOOPED]])

    peers, scale = scipy_loops(f, t, rows, is_bounded)
    return Contest(lambda: ours().x, peers, check, scale)


FIRST_CALL = """
import sys, numpy as np, numopt
from curves import UNSEEN
f, folder = UNSEEN[sys.argv[1]], sys.argv[2]
t, rows = np.load(f"{folder}/t.npy"), np.load(f"{folder}/rows.npy", mmap_mode="r")
result = numopt.curve_fit_batch(f.model, t, rows, f.p0, bounds=f.bounds, progress=False)
np.save(f"{folder}/x.npy", result.x)
"""


def first_calls(count: int) -> Iterator[Contest]:
    """Our time is that of a new process, so it counts starting Python, imports and compilation."""
    for name, f in UNSEEN.items():
        t, rows = f.draw(count, 50)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/t.npy", t)
            np.save(f"{folder}/rows.npy", rows)

            def ours(name: str = name, folder: str = folder) -> np.ndarray:
                command = [sys.executable, "-c", FIRST_CALL, name, folder]
                subprocess.run(command, check=True, cwd=Path(__file__).parent)
                return np.load(f"{folder}/x.npy")

            peers, scale = scipy_loops(f, t, rows, is_bounded=True)
            yield Contest(ours, peers, partial(is_as_close, f, t, rows), scale, is_traced=False)


def compiled(f: Family, count: int) -> Contest:
    """Optimistix has no bounds and no default tolerance. It gets SciPy's, and its best chunk."""
    t, rows = f.draw(count, 50)
    solver = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8)

    def fit(y: Any) -> Any:
        def residuals(p: Any, _: None) -> Any:
            return f.model(t, *p, exp=jax.numpy.exp) - y

        return optimistix.least_squares(residuals, solver, np.array(f.p0, float), throw=False).value

    fits, some = jax.jit(jax.vmap(fit)), rows[:2000]

    def peer(chunk: int) -> np.ndarray:
        with jax.enable_x64(True):
            return np.concatenate([fits(part) for part in np.split(some, len(some) // chunk)])

    peers = {f"Optimistix, {k}": partial(peer, k) for k in {100, min(len(some), 1000)}}
    for work in peers.values():
        work()
    ours = partial(numopt.curve_fit_batch, f.model, t, rows, f.p0, progress=False)
    check, scale = partial(is_as_close, f, t, rows), dict.fromkeys(peers, count / len(some))
    return Contest(lambda: ours().x, peers, check, scale)


def multistart(count: int) -> Contest:
    f = numopt.functions.rosenbrock
    starts = np.random.default_rng(count).uniform(-2, 2, (count, 2))

    def peer(method: str) -> float:
        solve = partial(scipy.optimize.minimize, f, method=method, jac=f.grad, hess=f.hess)
        return max(solve(x0).fun for x0 in starts[:LOOPED])

    peers = {f"SciPy loop, {name}": partial(peer, name) for name in ("L-BFGS-B", "trust-exact")}
    return Contest(
        partial(numopt.minimize_batch, f, starts, f.grad, f.hess, progress=False),
        peers,
        lambda ours, worst: ours.fun.max() <= worst,
        dict.fromkeys(peers, count / LOOPED),
    )


def batches() -> Iterator[Row]:
    """But for the first call, a row's kernels are compiled in the run that checks its answers."""
    many, curves = 10**5, [*FAMILIES.values(), *UNSEEN.values()]
    name, size = "`curve_fit_batch`", f"{many:,} problems"
    for count in 100, 10**4:
        contests = (looped(f, count, 50, True) for f in FAMILIES.values())
        yield Row(f"{name}, bounded", f"{count:,} problems", 50 if count > 100 else None, contests)
    spots = (looped(f, many, 81, True) for f in SPOTS.values())
    yield Row(f"{name}, bounded 2-D spots", size, 250, spots)
    yield Row(f"{name}, unbounded", size, 60, (looped(f, many, 50, False) for f in curves))
    noisy = (looped(f, many, 50, False, has_empty=True) for f in curves)
    yield Row(f"{name}, a third pure noise", size, 20, noisy)
    yield Row(f"{name}, against a compiled peer", size, 10, (compiled(f, many) for f in curves[2:]))
    yield Row(f"{name}, bounded, first call", f"{10**6:,} problems", 200, first_calls(10**6))
    for count in 100, 10**4, 10**6:
        target = 50 if count > 100 else None
        yield Row("`minimize_batch`", f"{count:,} problems", target, [multistart(count)])

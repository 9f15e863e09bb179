"""Time single fits and batches beside SciPy's `curve_fit`, on one thread.

Both sides get the same model, data, start and bounds, and no Jacobian. SciPy runs at its default
tolerances, which give fewer digits; its loop gets the faster of `trf` and `dogbox`.
"""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from threadpoolctl import threadpool_limits
from timing import median_seconds, processor

import numopt

LOOPED = 300  # SciPy's loop is timed on this many rows, and scaled up


class Family(NamedTuple):
    model: Callable[..., Any]
    span: tuple[float, float]
    truths: tuple[list[float], list[float]]  # the range that they are drawn from
    p0: list[float]
    bounds: tuple[list[float], list[float]]
    noise: float

    def draw(self, count: int, m: int) -> tuple[np.ndarray, np.ndarray]:
        rng, t = np.random.default_rng(m), np.linspace(*self.span, m)
        y = self.model(t, *rng.uniform(*self.truths, (count, 4)).T[..., None])
        return t, y + self.noise * rng.normal(size=y.shape)


FAMILIES = {
    "Gaussian peak": Family(
        lambda t, a, c, w, b: a * np.exp(-0.5 * ((t - c) / w) ** 2) + b,
        span=(0, 20),
        truths=([50, 8, 1, 5], [200, 12, 3, 20]),
        p0=[100, 10, 2, 10],
        bounds=([0, 0, 0.2, 0], [1e3, 20, 10, 100]),
        noise=3,
    ),
    "Lorentzian line": Family(
        lambda t, a, c, w, b: a / (1 + ((t - c) / w) ** 2) + b,
        span=(510, 530),
        truths=([1, 519, 1, 0], [3, 521, 2.5, 0.4]),
        p0=[2, 520, 2, 0.2],
        bounds=([0, 510, 0.1, 0], [9, 530, 9, 9]),
        noise=0.04,
    ),
    "two decays": Family(
        lambda t, a, k, b, m: a * np.exp(-k * t) + b * np.exp(-m * t),
        span=(0, 8),
        truths=([2, 2, 1, 0.2], [4, 5, 2, 0.5]),
        p0=[2, 3, 1, 0.3],
        bounds=([0, 0, 0, 0], [20, 20, 20, 20]),
        noise=0.02,
    ),
}


def loop(curve_fit: Callable[..., Any], f: Family, t: Any, rows: Any, **settings: Any) -> Any:
    found = np.full((len(rows), 4), np.nan)
    for k, y in enumerate(rows):
        with suppress(*[] if curve_fit is numopt.curve_fit else [RuntimeError]):  # dogbox can fail
            found[k] = curve_fit(f.model, t, y, f.p0, **settings)[0]
    return found


def costs(f: Family, t: Any, rows: Any, p: Any) -> Any:
    return np.sum((f.model(t, *p.T[..., None]) - rows) ** 2, axis=1)


def single_fits() -> None:
    print("| model | points | free: ms | `lm` | bounded: ms | `trf` | `dogbox` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, f in FAMILIES.items():
        for m in 50, 1000:
            t, rows = f.draw(40, m)
            ours, theirs = (
                partial(loop, lib.curve_fit, f, t, rows) for lib in (numopt, scipy.optimize)
            )
            runs = {"free": ours, "lm": theirs, "bounded": partial(ours, bounds=f.bounds)}
            runs |= {k: partial(theirs, bounds=f.bounds, method=k) for k in ("trf", "dogbox")}
            free, lm, bounded, *peers = (1e3 * s / 40 for s in median_seconds(runs, 3).values())
            ratios = " | ".join(f"**{peer / bounded:.2f}×**" for peer in peers)
            print(
                f"| {name} | {m:,} | {free:.2f} | **{lm / free:.2f}×** | {bounded:.2f} | {ratios} |"
            )


def batches() -> None:
    print("\n| model | fits | points | numopt, s | SciPy's loop, s | ratio | worse fits |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, f in FAMILIES.items():
        for count, m in (100, 50), (10_000, 50), (10_000, 200):
            t, rows = f.draw(count, m)
            ours = partial(numopt.curve_fit_batch, f.model, t, rows, f.p0, bounds=f.bounds)
            theirs = partial(
                loop, scipy.optimize.curve_fit, f, t, some := rows[:LOOPED], bounds=f.bounds
            )
            runs = {"ours": ours, **{k: partial(theirs, method=k) for k in ("trf", "dogbox")}}
            mine, *peers = median_seconds(runs, 3).values()
            peer, result = min(peers) * count / len(some), ours()
            assert result.success.all()
            worse = costs(f, t, some, result.x[:LOOPED]) > costs(f, t, some, theirs()) * (1 + 1e-9)
            times = f"{mine:.3f} | {peer:.2f} | **{peer / mine:.0f}×**"
            print(
                f"| {name} | {count:,} | {m} | {times} | {worse.sum()} of {len(some)} |", flush=True
            )


def million() -> None:
    f = FAMILIES["Gaussian peak"]
    t, rows = f.draw(10**6, 50)
    tracemalloc.start()
    started = time.perf_counter()
    result = numopt.curve_fit_batch(f.model, t, rows, f.p0, bounds=f.bounds, progress=False)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1] / 2**30
    print(f"\n{result.message} {seconds:.0f} s, and {peak:.2f} GiB beyond the data.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{processor()}, 1 thread, SciPy {scipy.__version__}, NumPy {np.__version__}\n")
    with threadpool_limits(1):
        single_fits()
        batches()
        million()

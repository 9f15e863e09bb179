"""What a recording and its derivatives cost, in calls of the function, and in memory."""

import timeit
import tracemalloc
from functools import partial

import numpy as np

import numopt

RNG = np.random.default_rng(0)
FEATURES = RNG.standard_normal((600, 30))
LABELS = RNG.choice([-1, 1], 600)


def logistic(w):
    return np.mean(np.log1p(np.exp(-LABELS * (FEATURES @ w))))


def loop(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


def denoising(x, image):
    u = x.reshape(image.shape)
    dx, dy = np.diff(u, axis=1)[:-1], np.diff(u, axis=0)[:, :-1]
    return 0.5 * np.sum((u - image) ** 2) + 0.15 * np.sum(np.sqrt(dx**2 + dy**2 + 1e-3))


def seconds(work):
    """The best of a few runs, after one that generates the code."""
    work()
    number = max(1, int(0.02 / timeit.timeit(work, number=1)))
    return min(timeit.repeat(work, number=number, repeat=3)) / number


def row(name, f, n):
    x = RNG.random(n)
    r = numopt.record(f, x)
    sparse = n > 1000
    works = [
        lambda: numopt.record(f, x).grad(x),
        partial(r.grad, x),
        partial(r.hessp_at(x), x),
        partial(r.hess, x, sparse),
    ]
    call = seconds(partial(f, x))
    return f"| {name} | {n} | {' | '.join(f'{seconds(work) / call:.1f}' for work in works)} |"


def peak_megabytes(f, x):
    tracemalloc.start()
    r = numopt.record(f, x)
    r.hessp_at(x)(r.grad(x))
    r.hess(x, sparse=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def table():
    small, large = (partial(denoising, image=RNG.random((m, m))) for m in (32, 1000))
    lines = [
        "| in calls of f | n | recording and first gradient | gradient | product | Hessian |",
        "|---|--:|--:|--:|--:|--:|",
        row("Rosenbrock, as a loop", loop, 20),
        row("logistic regression", logistic, 30),
        row("denoising", small, 32**2),
        row("denoising", large, 1000**2),
        f"\nPeak memory of the last: {peak_megabytes(large, RNG.random(1000**2)):.0f} MB",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())

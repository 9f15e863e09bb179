"""Solve plain functions with no derivatives beside SciPy and JAX, and write measured/plain.md."""

import math
import os
import resource
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import scipy.optimize
from contest import on_one_thread, rounded
from problems import black_boxes, held_out, in_jax, tuned
from problems.job import Job
from timing import median_seconds, processor

import numopt

FILE = Path(__file__).parents[1] / "docs" / "measured" / "plain.md"
SETS = {"tuned": tuned.JOBS, "held out": held_out.JOBS}
CLASSES = {"under 10": range(10), "10 to 300": range(10, 301), "over 300": range(301, 10**6)}
TARGETS = {"under 10": 1, "10 to 300": 5, "over 300": 20}
LEAST_RATIO, JAX_TARGET = 0.3, 2
MEAN_CALLS, MOST_CALLS = 1.5, 4  # on the black boxes, in SciPy's calls
GRADIENT_CALLS, MOST_GIGABYTES = 4, 2
SECONDS = 2  # for the rounds of one job, unless a single round takes longer


class Measured(NamedTuple):
    job: Job
    seconds: float
    over_scipy: float
    over_jax: float
    gradient: float  # in calls of f, and NaN for a fit
    is_as_accurate: bool


def measure(job: Job) -> Measured:
    check_rewriting(job)
    sides = {"ours": partial(job.solve, numopt), "SciPy": partial(job.solve, scipy.optimize)}
    sides["JAX"] = partial(in_jax.solve, job)
    started = time.perf_counter()
    (x, success), *peers = (solve() for solve in sides.values())
    rounds = min(math.ceil(SECONDS / (time.perf_counter() - started)), 7)
    is_as_accurate = success and all(is_as_low(job.value(x), job.value(y)) for y, _ in peers)
    times = median_seconds(sides | {"SciPy, one thread": on_one_thread(sides["SciPy"])}, rounds)
    ours, scipys = times["ours"], min(times["SciPy"], times["SciPy, one thread"])
    gradient = math.nan
    if job.kind == "minimize":
        gradient = gradient_cost(job.function, x, job.keywords.get("args", ()))
    return Measured(job, ours, scipys / ours, times["JAX"] / ours, gradient, is_as_accurate)


def check_rewriting(job: Job) -> None:
    x = job.start + 0.01 * np.random.default_rng(0).random(job.n)
    rewritten = replace(job, function=in_jax.function_of(job))
    np.testing.assert_allclose(rewritten.value(x), job.value(x), rtol=1e-9, err_msg=job.name)


def is_as_low(value: float, peers: float, tolerance: float = 1e-9) -> bool:
    return value <= peers + tolerance * abs(peers) + 1e-14


def gradient_cost(f, x, args) -> float:
    recording = numopt.record(f, x, args)
    recording.grad(x)  # This generates the code, which the times of whole solves include.
    times = median_seconds({"f": partial(f, x, *args), "g": partial(recording.grad, x)}, 3)
    return times["g"] / times["f"]


def classes_table(results: dict[str, list[Measured]]) -> list[str]:
    lines = [
        "| set | n | jobs | against SciPy | range | target | against JAX | range | target |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, measured in results.items():
        for title, sizes in CLASSES.items():
            group = [m for m in measured if m.job.n in sizes]
            is_as_accurate = all(m.is_as_accurate for m in group)
            cells = [name, title, len(group)]
            cells += summary([m.over_scipy for m in group], TARGETS[title], is_as_accurate)
            cells += summary([m.over_jax for m in group], JAX_TARGET, is_as_accurate)
            lines.append(row(*cells))
    return lines


def summary(ratios: list[float], target: float, is_as_accurate: bool) -> list[str]:
    mean = geometric_mean(ratios)
    verdict = marked(f"{target}×", mean >= target and min(ratios) >= LEAST_RATIO)
    spread = f"{rounded(min(ratios))} to {rounded(max(ratios))}"
    return [f"**{rounded(mean)}×**", spread, verdict if is_as_accurate else "less accurate"]


def jobs_table(results: dict[str, list[Measured]]) -> list[str]:
    lines = [
        f"| job | set | n | ms | against SciPy (at least {LEAST_RATIO}×) | against JAX "
        f"| gradient, in calls of f (at most {GRADIENT_CALLS}) |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for name, measured in results.items():
        for m in measured:
            ratio = marked(f"{rounded(m.over_scipy)}×", m.over_scipy >= LEAST_RATIO)
            cells = [f"`{m.job.name}`", name, m.job.n, rounded(1e3 * m.seconds)]
            cells += [ratio + ", less accurate" * (not m.is_as_accurate), f"{rounded(m.over_jax)}×"]
            lines.append(row(*cells, gradient_cell(m.gradient)))
    return lines


def gradient_cell(calls: float) -> str:
    return "" if math.isnan(calls) else marked(rounded(calls), calls <= GRADIENT_CALLS)


def black_boxes_table() -> list[str]:
    lines = [
        "| black box | n | our calls | SciPy's calls | ratio | target | who misses the minimum |",
        "|---|--:|--:|--:|--:|--:|---|",
    ]
    ratios, fair_ratios = [], []
    for job in black_boxes.JOBS:
        (ours, we_reach), (scipys, it_reaches) = calls(job, numopt), calls(job, scipy.optimize)
        ratios.append(ours / scipys)
        fair_ratios += ratios[-1:] * it_reaches
        target = marked(f"at most {MOST_CALLS}", ratios[-1] <= MOST_CALLS)
        wrong = ", ".join(["numopt"] * (not we_reach) + ["SciPy"] * (not it_reaches))
        lines.append(row(f"`{job.name}`", job.n, ours, scipys, f"{ratios[-1]:.2f}", target, wrong))
    for title, group in ("of all", ratios), ("where SciPy reaches the minimum", fair_ratios):
        mean = geometric_mean(group)
        target = marked(f"at most {MEAN_CALLS}", mean <= MEAN_CALLS)
        lines.append(row(f"geometric mean {title}", "", "", "", f"**{mean:.2f}**", target, ""))
    return lines


def calls(job: Job, library) -> tuple[int, bool]:
    """The calls that a library makes, and whether it reaches the lowest known value."""
    count = 0

    def counted(*arguments):
        nonlocal count
        count += 1
        return job.function(*arguments)

    x, _ = replace(job, function=counted).solve(library)
    return count, is_as_low(job.value(x), job.lowest, tolerance=1e-5)


def denoising_table(side: int = 1000) -> list[str]:
    """The job `total_variation`, on a larger image. The memory is that of the whole process."""
    f = next(job.function for job in tuned.JOBS if job.name == "total_variation")
    u, v = np.ogrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    clean = (np.hypot(u - 0.4, v - 0.5) < 0.25) + 0.5 * ((abs(u - 0.7) < 0.2) & (v < 0.4))
    noisy = clean + 0.15 * np.random.default_rng(0).standard_normal(clean.shape)
    started = time.perf_counter()
    result = numopt.minimize(f, noisy.flatten(), args=(noisy, 0.15))
    seconds = time.perf_counter() - started
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    target = marked(f"under {MOST_GIGABYTES}", peak < MOST_GIGABYTES and result.success)
    gradient = gradient_cell(gradient_cost(f, result.x, (noisy, 0.15)))
    cells = [f"{side**2:,}", result.success, result.nit, rounded(seconds), f"{peak:.2f}", target]
    return [
        "| denoising: n | success | iterations | seconds | peak GB | target "
        f"| gradient, in calls of f (at most {GRADIENT_CALLS}) |",
        "|--:|---|--:|--:|--:|--:|--:|",
        row(*cells, gradient),
    ]


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"{text} missed"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    warnings.simplefilter("ignore")
    denoising = denoising_table()  # It runs first, so that nothing else has raised the peak.
    results = {name: list(map(measure, jobs)) for name, jobs in SETS.items()}
    versions = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "JAX"))
    machine = [f"{processor()}, {os.cpu_count()} cores; {versions}."]
    tables = machine, classes_table(results), jobs_table(results), black_boxes_table(), denoising
    text = "\n\n".join("\n".join(lines) for lines in tables)
    FILE.write_text(f"{text}\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()

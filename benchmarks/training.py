"""`nn.train` with no options, beside tuned Adam in PyTorch.

Both start from the same weights, average them alike, and use all cores. The clock stops while the
test set is scored, and compilation is timed apart. Adam runs the first of its candidate settings,
which had the best median; with --tune it runs them all, and the best counts.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from timing import processor
from torch_net import TorchNet, adam

import nn
from numopt.backend import to_numpy

SEEDS = 0, 1, 2
load = cache(nn.datasets.load)

# Each row ends with Adam's candidates for its rate and batch size.
TO_TARGET = [
    ("mnist", 0.99, 2560, [(4e-3, 64), (2e-3, 64), (4e-3, 128), (8e-3, 128)]),
    ("fashion-mnist", 0.90, 5120, [(4e-3, 64), (4e-3, 128), (8e-3, 128)]),
]
AT_EQUAL_TIME = [
    ("cifar10", nn.cnn4, [(1e-3, 32), (1e-3, 64), (2e-3, 64)]),
    ("cifar10", nn.cnn7, [(1e-3, 64), (1e-3, 32)]),
    ("fashion-mnist", nn.mlp, [(1e-3, 128), (2e-3, 256)]),
]


class Referee:
    """Called after each step with a function that gives the weights. It stops the run."""

    def __init__(self, net: Any, data: Any, every: float, target: float, seconds: float) -> None:
        self.score = partial(nn.accuracy, net, x=data.x_test, y=data.y_test)
        self.every, self.target, self.limit = every, target, seconds
        self.examples, self.seconds, self.accuracy = 0, 0.0, 0.0
        self.resumed = time.perf_counter()

    def __call__(self, weights: Callable[[], Any], batch: int) -> None:
        if torch.cuda.is_initialized() and (self.examples + batch) % self.every < batch:
            torch.cuda.synchronize()  # so that queued work is on the clock
        self.seconds += time.perf_counter() - self.resumed
        self.examples += batch
        if self.seconds >= self.limit or self.examples % self.every < batch:
            self.accuracy = self.score(to_numpy(weights()))
            if self.seconds >= self.limit or self.accuracy >= self.target:
                raise StopIteration
        self.resumed = time.perf_counter()


def run(
    net: Any, data: Any, seed: int, setting: Any, options: Any = None, **rules: float
) -> Referee:
    """Ours if there is no setting, and else Adam."""
    referee = Referee(net, data, **{"every": 10**12, "target": 2, "seconds": 60} | rules)
    if setting is None:
        result = nn.train(
            net,
            *data[:2],
            seed=seed,
            callback=lambda r: referee(lambda: r.x, 128),
            progress=False,
            **options or {},
        )
        referee.accuracy = referee.score(to_numpy(result.x))
        return referee
    try:
        for average in adam(net, *data[:2], *setting, seed):
            referee(partial(TorchNet.flatten, average), setting[1])
    except StopIteration:
        pass
    return referee


def warm_up(net: Any, data: Any) -> None:
    for setting in None, (1e-3, 64):
        run(net, data, 0, setting, seconds=0.5)


def to_target() -> None:
    print("\n| data | target | `nn.train`, s | Adam, s | its rate, batch | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, target, every, candidates in TO_TARGET:
        data, net, times = load(name), nn.cnn4((28, 28, 1)), {}
        candidates = candidates if "--tune" in sys.argv else candidates[:1]
        warm_up(net, data)
        for setting in None, *candidates:
            runs = [run(net, data, seed, setting, every=every, target=target) for seed in SEEDS]
            times[setting] = sorted(r.seconds if r.accuracy >= target else math.inf for r in runs)
        best = min(candidates, key=lambda setting: times[setting][1])
        cells = (f"{t[1]:.2f} ({t[0]:.2f}-{t[2]:.2f})" for t in (times[None], times[best]))
        ratio = times[best][1] / times[None][1]
        print(
            f"| {name} | {target:.0%} | {' | '.join(cells)} |",
            f"{best[0]:g}, {best[1]} | **{ratio:.1f}×** |",
            flush=True,
        )


def at_equal_time() -> None:
    print("\n| data | net | time, s | `nn.train` | Adam | its rate, batch |")
    print("|---|---|--:|--:|--:|--:|")
    for name, build, candidates in AT_EQUAL_TIME:
        net = build((data := load(name)).x_train.shape[1:])
        candidates = candidates if "--tune" in sys.argv else candidates[:1]
        warm_up(net, data)
        ours = [run(net, data, seed, None, seconds=math.inf) for seed in SEEDS]
        seconds = statistics.median(r.seconds for r in ours)
        scores = {
            setting: statistics.median(
                run(net, data, seed, setting, seconds=seconds).accuracy for seed in SEEDS
            )
            for setting in candidates
        }
        best, mine = max(scores, key=scores.get), statistics.median(r.accuracy for r in ours)
        cells = f"{seconds:.0f} | **{mine:.1%}** | {scores[best]:.1%} | {best[0]:g}, {best[1]}"
        print(f"| {name} | {build.__name__} | {cells} |", flush=True)


def compilation() -> None:
    data = "np.ones((9, 28, 28), 'f'), [0] * 9"
    code = f"import nn, numpy as np; nn.train(nn.cnn4((28, 28)), {data}, epochs=1, progress=False)"
    with tempfile.TemporaryDirectory() as folder:
        for state in "compiling the kernels", "with them cached":
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code],
                check=True,
                env=os.environ | {"NUMBA_CACHE_DIR": folder},
            )
            print(f"A first step in a new process, {state}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    print(f"{processor()}, {torch.get_num_threads()} threads\n")
    compilation()
    to_target()
    at_equal_time()

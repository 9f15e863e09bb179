"""The GPU beside PyTorch with cuDNN, and beside our own CPU path. TF32 is off on both sides.

With --rehearse the sizes are tiny, and both CuPy and PyTorch run on the CPU. That tests this
script, and its times mean nothing.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import training
from curves import FAMILIES
from timing import median_seconds
from torch_net import TorchNet
from torch_peer import TorchProduct

import nn
import numopt
from numopt.backend import namespace, to_device, to_numpy

IS_REHEARSAL = "--rehearse" in sys.argv
DEVICE, KERNELS = "cuda", ("im2col", "cuda")


def compare(work: str, ours: dict[str, Callable[[], Any]], peers: list[Callable[[], Any]]) -> None:
    def finished(run: Callable[[], Any]) -> None:
        run()
        if not IS_REHEARSAL:
            torch.cuda.synchronize()  # which waits for CuPy's work too

    runs = {name: partial(finished, run) for name, run in (ours | dict(enumerate(peers))).items()}
    times = median_seconds(runs, 3)
    for name in ours:
        report(f"{work}{name}", times[name], min(times[k] for k in range(len(peers))))


def report(work: str, ours: float, peer: float) -> None:
    print(f"| {work} | {ours:.4g} | {peer:.4g} | **{peer / ours:.1f}×** |", flush=True)


def products(count: int) -> None:
    net, rng = nn.cnn4((28, 28, 1)), np.random.default_rng(0)
    x, y, w, v = rng.random((count, 28, 28, 1), np.float32), [0] * count, net.init(), net.init(1)
    operators = {
        k: nn.Objective(net, x, y, kernels=k, device=DEVICE).gauss_newton(w) for k in KERNELS
    }
    ours = {f", {k}": partial(G.matvec, to_device(v, DEVICE)) for k, G in operators.items()}
    layouts = torch.channels_last, torch.contiguous_format
    peers = [
        TorchProduct(net, w, x, by_hand, layout, count)
        for by_hand in (False, True)
        for layout in layouts
    ]
    runs = [partial(peer, peer.convert(v)) for peer in peers]
    expected = TorchNet.flatten(runs[0]())
    for run in ours.values():
        assert np.linalg.norm(to_numpy(run()) - expected) < 5e-3 * np.linalg.norm(expected)
    compare(f"CNN4's product on {count} images, against PyTorch", ours, runs)


def time_to_accuracy(target: float) -> None:
    data = training.load("digits" if IS_REHEARSAL else "mnist")
    net, every = nn.cnn4(data.x_train.shape[1:]), 512 if IS_REHEARSAL else 2560

    def seconds(setting: Any, **own: Any) -> float:
        run = partial(training.run, net, data, setting=setting, every=every, target=target, **own)
        runs = [run(seed=seed) for seed in (0, *training.SEEDS)][1:]  # the first one warms up
        return np.median([r.seconds if r.accuracy >= target else np.inf for r in runs])

    adam = min(map(seconds, [(4e-3, 64), (4e-3, 128), (8e-3, 256), (8e-3, 512)]))
    for kernels in KERNELS:
        ours = seconds(None, options={"device": DEVICE, "kernels": kernels})
        report(f"{target:.0%} on MNIST, against Adam, {kernels}", ours, adam)


def fits(count: int) -> None:
    family = FAMILIES["Gaussian peak"]  # its np.exp dispatches to CuPy

    def solve(t: Any, rows: Any) -> None:
        result = numopt.curve_fit_batch(
            family.model, t, rows, family.p0, bounds=family.bounds, progress=False
        )
        assert result.success.all()

    data = family.draw(count, 50)
    there = [to_device(part, DEVICE) for part in data]
    compare(
        f"{count:,} fits, against the CPU", {"": partial(solve, *there)}, [partial(solve, *data)]
    )


def steihaug(n: int) -> None:
    def solve(d: Any) -> None:
        numopt.solve_subproblem(lambda v: d * v, namespace(d).ones_like(d), 1e9, "steihaug")

    d = np.linspace(1, 100, n)
    compare(
        f"Steihaug-Toint, n = {n:,}, against the CPU",
        {"": partial(solve, to_device(d, DEVICE))},
        [partial(solve, d)],
    )


if __name__ == "__main__":
    if IS_REHEARSAL:
        importlib.import_module("tests.cupy_on_cpu")
    to_device(0.0, DEVICE)  # fails, with advice, if there is no GPU
    torch.set_default_device("cpu" if IS_REHEARSAL else DEVICE)
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    print("Rehearsal" if IS_REHEARSAL else torch.cuda.get_device_name(), end="\n\n")
    print("| work | numopt, s | peer, s | ratio |\n|---|--:|--:|--:|")
    for images in (4,) if IS_REHEARSAL else (1000, 4096):
        products(images)
    time_to_accuracy(0.5 if IS_REHEARSAL else 0.99)
    fits(100 if IS_REHEARSAL else 10**6)
    steihaug(1000 if IS_REHEARSAL else 10**7)

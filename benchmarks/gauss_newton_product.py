"""Time the float32 Gauss-Newton product beside PyTorch's, and check that the two agree."""

import argparse
import itertools
from functools import partial

import numba
import numpy as np
import torch
from timing import median_seconds, processor
from torch_peer import TorchProduct

import nn

NETS = {"cnn4": nn.cnn4, "cnn7": nn.cnn7}

# In float32, rounding flips a few near-ties in pooling and ReLU differently on each side.
AGREEMENT = {np.float32: 5e-3, np.float64: 1e-10}


def fastest_peer(
    net: nn.Sequential, w: np.ndarray, x: np.ndarray, v: np.ndarray, by_hand: bool
) -> TorchProduct:
    """PyTorch with the memory layout and chunk size that are quickest on this problem."""
    layouts, chunks = (torch.channels_last, torch.contiguous_format), {25, 50, 100, len(x)}
    timed = []
    for layout, chunk in itertools.product(layouts, chunks):
        peer = TorchProduct(net, w, x, by_hand, layout, chunk)
        rounds = max(1, 300 // len(x))
        timed.append(
            (median_seconds({"": partial(peer, peer.convert(v))}, rounds)[""], layout, chunk)
        )
    _, layout, chunk = min(timed, key=lambda entry: entry[0])
    return TorchProduct(net, w, x, by_hand, layout, chunk)


def disagreement(ours: np.ndarray, peer: TorchProduct, v: np.ndarray) -> float:
    """The relative difference of the two products. Too large a one ends the benchmark."""
    theirs = peer.flatten(peer(peer.convert(v)))
    difference = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    if not difference <= AGREEMENT[ours.dtype.type]:
        raise SystemExit(f"the {ours.dtype} products differ by {difference:.1e}")
    return difference


def compare(name: str, shape: tuple[int, int, int], count: int, rounds: int) -> str:
    """One row of the table."""
    rng, net = np.random.default_rng(count), NETS[name](shape, 10)
    x, y = rng.random((count, *shape), np.float32), rng.integers(10, size=count)
    w, v = net.init(seed=count), rng.standard_normal(net.size, np.float32)

    w64, x64, v64 = w.astype(float), x[:20].astype(float), v.astype(float)
    exact = nn.Objective(net, x64, y[:20]).gauss_newton(w64) @ v64
    disagreement(exact, TorchProduct(net, w64, x64, False, torch.channels_last, 20), v64)

    G = nn.Objective(net, x, y).gauss_newton(w)
    peers = {kind: fastest_peer(net, w, x, v, kind == "hand") for kind in ("autograd", "hand")}
    difference = max(disagreement(G @ v, peer, v) for peer in peers.values())
    runs = {kind: partial(peer, peer.convert(v)) for kind, peer in peers.items()}
    seconds = median_seconds({"nn": lambda: G @ v, **runs}, rounds)
    cells = [name, "×".join(map(str, shape)), str(count), f"{1e3 * seconds['nn']:.1f}"]
    for kind in peers:
        cells += [f"{1e3 * seconds[kind]:.1f}", f"**{seconds[kind] / seconds['nn']:.1f}×**"]
    return f"| {' | '.join(cells)} | {difference:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nets", nargs="+", choices=NETS, default=list(NETS))
    parser.add_argument("--images", nargs="+", type=int, default=[100, 300, 1000])
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    threads = numba.config.NUMBA_NUM_THREADS
    torch.set_num_threads(threads)
    print(
        f"{processor()}, {threads} threads, PyTorch {torch.__version__}, Numba {numba.__version__}"
    )
    print(
        "\n| net | input | images | nn, ms | autograd, ms | ratio | by hand, ms | ratio | diff. |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for case in itertools.product(arguments.nets, [(28, 28, 1), (32, 32, 3)], arguments.images):
        print(compare(*case, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()

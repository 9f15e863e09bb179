"""A row of the table of speeds: some problems, each solved by us and by our peers."""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean
from typing import Any, NamedTuple

from timing import median_seconds

from nn.threads import single_threaded_blas

Work = Callable[[], Any]

HEADER = """\
| work | size | ms | fastest peer | ratio | range | target | MiB | peer's MiB |
|---|--:|--:|---|--:|--:|--:|--:|--:|"""
SECONDS = 0.5  # for the rounds of one contest, unless a single round takes longer
UNTRACED = "PyTorch", "JAX", "Optimistix"  # they allocate where Python cannot see


class Contest(NamedTuple):
    ours: Work
    peers: Mapping[str, Work]  # the text before a comma is the name in print
    is_as_accurate: Callable[[Any, Any], bool]  # given our answer and a peer's
    scale: Mapping[str, float] = {}  # of the time of a peer that does only part of the work
    is_traced: bool = True  # whether Python can see what our side allocates


class Row(NamedTuple):
    work: str
    size: str
    target: float | None
    contests: Iterable[Contest]


class Measured(NamedTuple):
    seconds: float
    ratio: float
    peer: str
    memory: float
    peer_memory: float
    is_as_accurate: bool


def on_one_thread(work: Work) -> Work:
    """SciPy and NumPy each bring a BLAS, and their two pools of threads can be slower than none."""
    return single_threaded_blas()(work)


def line(row: Row) -> str:
    """The row in Markdown. Times and ratios are geometric means, and memory is the most."""
    results = zip(*map(measure, row.contests), strict=True)
    seconds, ratios, peers, memory, peer_memory, as_accurate = results
    ratio = geometric_mean(ratios)
    target = f"{row.target:g}×{'' if ratio >= row.target else ' missed'}" if row.target else ""
    cells = [
        row.work,
        row.size,
        rounded(1e3 * geometric_mean(seconds)),
        ", ".join(dict.fromkeys(peers)),
        f"**{rounded(ratio)}×**",
        f"{rounded(min(ratios))} to {rounded(max(ratios))}" if len(ratios) > 1 else "",
        target if all(as_accurate) else "less accurate",
        *(rounded(max(m) / 2**20) if min(m) > 0 else "" for m in (memory, peer_memory)),
    ]
    return f"| {' | '.join(cells)} |"


def measure(contest: Contest) -> Measured:
    """A first run of each side checks its answer and its memory, and weeds out slow peers."""
    ours, memory, spent = _first_run(contest.ours)
    memory *= contest.is_traced
    firsts = {name: _first_run(work) for name, work in contest.peers.items()}
    is_as_accurate = all(contest.is_as_accurate(ours, first[0]) for first in firsts.values())

    def scaled(times: Mapping[str, float]) -> dict[str, float]:
        return {name: times[name] * contest.scale.get(name, 1) for name in firsts if name in times}

    peers = dict(contest.peers)
    if len(peers) > 2:
        trial = scaled(median_seconds(peers, 1))
        peers = {name: peers[name] for name in sorted(trial, key=trial.get)[:2]}
    spent += sum(firsts[name][2] for name in peers)
    times = median_seconds({"": contest.ours, **peers}, max(1, min(int(SECONDS / spent), 7)))
    name, seconds = min(scaled(times).items(), key=lambda entry: entry[1])
    peer = name.split(",")[0]
    is_traced = not peer.startswith(UNTRACED) and name not in contest.scale
    peer_memory = firsts[name][1] * is_traced
    return Measured(times[""], seconds / times[""], peer, memory, peer_memory, is_as_accurate)


def _first_run(work: Work) -> tuple[Any, int, float]:
    tracemalloc.start()
    started = time.perf_counter()
    answer = work()
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return answer, peak, seconds


def rounded(value: float) -> str:
    return f"{value:,.{max(0, 1 - math.floor(math.log10(value)))}f}"

"""Memory, threads and the cache of compiled kernels."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.caching import CacheImpl
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import nn
from nn.kernels.cpu.memory import kernel
from nn.training import kronecker

X, Y = np.random.default_rng(0).normal(size=(400, 64)), np.arange(400) % 2
NET = nn.mlp(64, 2)


def train(callback):
    return nn.train(NET, X, Y, epochs=1, progress=False, callback=callback).x


@pytest.fixture
def blas_threads():
    """Gives BLAS two threads, and is a function that reads how many it has."""
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS has no threads that can be set")
    # The setting must outlive a `with` block, inside which threadpoolctl ignores other threads.
    limit = blas.limit(limits=2)
    with blas.limit(limits=2):
        pass
    yield lambda: {library["num_threads"] for library in blas.info()}
    with limit:
        pass


def test_another_thread_trains_as_the_main_one_does(blas_threads):
    seen = set()
    w = train(lambda _: seen.update(blas_threads()))
    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(train, lambda _: seen.update(blas_threads())).result(), w)
    assert (seen, blas_threads()) == ({1}, {2})


def test_overlapping_runs_share_the_limit_and_lift_it(blas_threads):
    second_is_in, first_is_done, seen = threading.Event(), threading.Event(), set()

    def in_second(_):
        second_is_in.set()
        assert first_is_done.wait(20)
        seen.update(blas_threads())

    def in_first(result):
        if result.nit == 1:
            futures.append(pool.submit(train, in_second))
            assert second_is_in.wait(20)

    with ThreadPoolExecutor(1) as pool:
        futures = []
        w = train(in_first)
        first_is_done.set()
        assert_array_equal(futures[0].result(), w)
        assert (seen, blas_threads()) == ({1}, {2})


def test_the_factors_take_no_more_memory_for_more_images(monkeypatch):
    monkeypatch.setattr("nn.chunks.HOST_CHUNK_BYTES", 1)  # as for photos, each image is a chunk
    monkeypatch.setattr("nn.chunks._thread_count", lambda: 1)
    net, peaks = nn.mlp((30, 30), 2, [4]), []
    for count in 4, 32:
        f = nn.Objective(net, np.ones((count, 30, 30)), np.arange(count) % 2)
        tracemalloc.start()
        kronecker.estimate_factors(f, net.init(), np.random.default_rng(0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(("width", "blocks"), [(1200, 1), (3072, 3), (50_176, 605)])
def test_a_factor_has_a_bounded_size(width, blocks):
    net = nn.Sequential([nn.Dense(2)], width)
    f = nn.Objective(net, np.ones((2, width)), [0, 1])
    factor = kronecker.estimate_factors(f, net.init(), np.random.default_rng(0))["0"]["inputs"]
    assert len(factor) == blocks
    assert sum(block.size for block in factor) <= kronecker.LARGEST


def test_a_run_keeps_the_blocks_that_it_began_with(tmp_path, monkeypatch):
    settings = {"progress": False, "checkpoint": tmp_path / "run", "resume": True}
    expected = nn.train(NET, X, Y, epochs=3, progress=False).x
    nn.train(NET, X, Y, epochs=1, **settings)
    monkeypatch.setattr(kronecker, "LARGEST", 999)
    assert_array_equal(nn.train(NET, X, Y, epochs=3, **settings).x, expected)


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    for locator in CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", refuse)

    @kernel
    def twice(x):
        return 2 * x

    assert (twice(4), twice.stats.cache_path) == (8, None)

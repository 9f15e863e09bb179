"""Working through a data set in chunks, so that memory stays bounded and every core has work."""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache, partial, reduce
from typing import TypeVar

from nn.threads import is_blas_limited, single_threaded_blas
from nn.trees import Tree, tree_map
from numopt.backend import Array, DeviceAdvice, free_bytes, is_numpy, namespace

T = TypeVar("T")

HOST_CHUNK_BYTES = 2**22  # of activations; a chunk's temporaries then stay in the cache
DEVICE_SHARE = 64  # of its free memory, for activations; patches take many times as much


def even_slices(count: int, pieces: int) -> list[slice]:
    """Cuts of `count` items whose lengths differ by at most one."""
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


class Chunks:
    """The examples of `x` in even slices, and sums over them on all cores.

    Each thread sums a fixed share, so a result depends on the number of threads only through
    rounding, and not at all on their timing. With `leave_to_blas` there are no threads but
    BLAS's, unless those are switched off.
    """

    def __init__(self, x: Array, bytes_per_example: int, leave_to_blas: bool = False) -> None:
        count = x.shape[0]
        self.threads = _thread_count() if is_numpy(x) else 1
        largest = (
            HOST_CHUNK_BYTES if is_numpy(x) else free_bytes(x) // DEVICE_SHARE
        ) // bytes_per_example
        if count * bytes_per_example < HOST_CHUNK_BYTES // 16:  # less work than waking a thread
            self.threads = 1
        if leave_to_blas and not is_blas_limited():
            self.threads = 1
        rounds = -(-count // (max(largest, 1) * self.threads))
        self.slices = even_slices(count, min(rounds * self.threads, count))

    def sum(self, term: Callable[[int], Tree]) -> Tree:
        """The elementwise total of ``term(i)`` over the chunks. It may overwrite the terms."""

        return _total(self._in_parallel(lambda indices: _total(map(term, indices))))

    def map(self, function: Callable[[int], T]) -> list[T]:
        """``function(i)`` for each chunk, in order."""
        shares = self._in_parallel(lambda indices: [function(i) for i in indices])
        return [result for share in shares for result in share]

    def _in_parallel(self, work: Callable[[range], T]) -> list[T]:
        count, threads = len(self.slices), min(self.threads, len(self.slices))
        first, *others = (range(count)[share] for share in even_slices(count, threads))
        if not others:
            with DeviceAdvice():
                return [work(first)]
        limited = single_threaded_blas()(work)
        with single_threaded_blas():
            pool = _pool(os.getpid())  # the caller's context carries NumPy's error settings
            futures = [pool.submit(copy_context().run, limited, indices) for indices in others]
            try:
                return [work(first), *(future.result() for future in futures)]
            finally:
                wait(futures)


def take_rows(array: Array, rows: slice | Array) -> Array:
    """Some examples, by a slice or by their indices."""
    if isinstance(rows, slice) or is_numpy(array):  # `np.take` would copy a strided array whole
        return array[rows, ...]
    return namespace(array).take(array, rows, axis=0)


def _total(terms: Iterable[Tree]) -> Tree:
    return reduce(partial(tree_map, operator.iadd), terms)


@cache
def _thread_count() -> int:
    import numba  # it knows the cores that this process may use, and NUMBA_NUM_THREADS

    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_thread_count() - 1, thread_name_prefix="nn")

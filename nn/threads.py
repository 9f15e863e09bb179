"""Keeping BLAS on one thread while nn's own threads use the cores.

Two thread pools that compete for the same cores are many times slower than one. Some builds of BLAS
keep a limit for each thread, and others one for the whole process, which overlapping runs share.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_shared_limits: list[Any] = []  # an entry for each thread inside; the first restores the settings
_this_thread = threading.local()


def is_blas_limited() -> bool:
    """Whether the calling thread is inside `single_threaded_blas`."""
    return getattr(_this_thread, "is_inside", False)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """A context with BLAS on one thread. Threads may enter and leave it in any order."""
    if is_blas_limited():
        yield
        return
    of_thread, of_process = _libraries()
    with of_thread.limit(limits=1), _shared_limit(of_process):
        _this_thread.is_inside = True
        try:
            yield
        finally:
            _this_thread.is_inside = False


@contextmanager
def _shared_limit(libraries: Any) -> Iterator[None]:
    """The first thread to enter sets the limit, and the last to leave lifts it.

    threadpoolctl gives OpenBLAS to the thread that sets a limit, and ignores all others until that
    thread leaves a `with` block. So each change here ends with such a block.
    """
    with _lock:
        if _shared_limits:
            _shared_limits.append(None)
        else:
            _shared_limits.append(libraries.limit(limits=1))
            with libraries.limit(limits=1):
                pass
    try:
        yield
    finally:
        with _lock:
            if (limit := _shared_limits.pop()) is not None:
                with limit:  # leaving it restores the settings from before it was made
                    pass


@cache
def _libraries() -> tuple[Any, Any]:
    """The BLAS libraries whose limit holds for one thread, and the others."""
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    of_thread: list[str] = []
    of_process: list[str] = []
    for library in blas.info():
        kind = library["internal_api"], library.get("threading_layer")
        is_local = kind[0] == "mkl" or kind == ("openblas", "openmp")
        (of_thread if is_local else of_process).append(library["filepath"])
    return blas.select(filepath=of_thread), blas.select(filepath=of_process)

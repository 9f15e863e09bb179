"""Fixtures for the tests and the doctests."""

import importlib.util
import os
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
from hypothesis import settings

from numopt.backend import to_device

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "agg"

collect_ignore_glob = [
    f"{folder}/interop/*{name}*"
    for folder in ("numopt", "tests/numopt")
    for name in ("torch", "jax")
    if not importlib.util.find_spec(name)
]


class Backend:
    """Call it to put data in an array library; `host` brings an array back, and checks it."""

    def __init__(self, xp, host, **placement):
        self.xp, self._host, self._placement = xp, host, placement

    def __call__(self, values, dtype=float):
        return self.xp.asarray(np.array(values, dtype=dtype), **self._placement)

    def host(self, array):
        sample = self([0.0])
        assert (type(array), array.device) == (type(sample), sample.device)
        return self._host(array)


@pytest.fixture(scope="session")
def need_gpu():
    """Call it to skip without a GPU; under `make test-gpu` or `make test-cupy`, to fail."""

    def check():
        try:
            to_device(0.0, "cuda")
        except (ModuleNotFoundError, OSError) as error:
            (pytest.fail if os.environ.get("NUMOPT_NEEDS_GPU") else pytest.skip)(str(error))

    return check


@pytest.fixture(scope="session", params=["numpy", "strict", "cupy"])
def on(request, need_gpu):
    if request.param == "numpy":
        return Backend(np, np.asarray)
    if request.param == "strict":  # it stands for any array-API library, and has only the standard
        cpu, device = map(array_api_strict.Device, ("CPU_DEVICE", "device1"))
        return Backend(array_api_strict, lambda a: np.asarray(a.to_device(cpu)), device=device)
    need_gpu()
    from array_api_compat import cupy

    return Backend(cupy, cupy.asnumpy)


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("NUMOPT_DATA"):
        pytest.skip("set NUMOPT_DATA to the folder with the public data sets")
    return Path(os.environ["NUMOPT_DATA"])


@pytest.fixture(autouse=True, scope="session")
def _numpy_in_doctests(doctest_namespace):
    doctest_namespace["np"] = np

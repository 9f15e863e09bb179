import math

import pytest

from numopt.api import batch_sources
from numopt.batch import recorded


@pytest.fixture
def use(monkeypatch):
    """Call it to make batches of any size take their derivatives from one source."""

    def choose(source):
        monkeypatch.setattr(
            batch_sources, "FEW_NUMBERS", math.inf if source == "differences" else 0
        )
        if source == "kernel":
            monkeypatch.setattr(recorded, "ENTRIES_TO_START", 0)
            monkeypatch.setattr(recorded, "ENTRIES_PER_OPERATION", 0)
        monkeypatch.setattr(recorded, "_kept", {})
        return recorded._kept

    return choose


@pytest.fixture(params=["differences", "recorded", "kernel"])
def source(request, use):
    kept = use(request.param)
    yield request.param
    assert bool(kept) == (request.param == "kernel")

"""NIST's reference fits, with no Jacobian and no options."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import numopt

NIST = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "nist.py"))


@pytest.mark.parametrize("seed", [None, 1], ids=["as published", "in random units"])
def test_digits_and_cost(data_root, seed):
    rng = seed and np.random.default_rng(seed)
    scores = list(NIST["scores"](numopt.curve_fit, data_root / "nist", rng))
    assert len(scores) == 54
    assert [score for score in scores if not score.digits >= 4] == []
    assert sum(score.digits >= 6 for score in scores) >= 52
    assert sum(score.error_digits >= 4 for score in scores) >= 52
    assert sum(score.calls for score in scores) <= 16_000

"""The feasible set and the central path."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import numopt

DISC = {"type": "ineq", "fun": lambda x: 1 - x @ x}


def test_what_is_shaded_is_what_is_infeasible():
    call, ax = {"constraints": DISC, "bounds": [(-0.5, None), (None, None)]}, Figure().subplots()
    run = list(numopt.iterate(np.sum, [0.5, 0.5], **call))
    numopt.plot.paths(np.sum, run, ax, [(-2, 2), (-2, 2)], **call)
    (region,) = next(drawn for drawn in ax.collections if drawn.filled).get_paths()

    def is_shaded(x):
        return sum(type(region)(loop).contains_point(x) for loop in region.to_polygons()) % 2

    assert [is_shaded(x) for x in [(0, 0), (0.6, 0.7), (0.8, 0.8), (-0.6, 0)]] == [0, 0, 1, 1]


def test_the_central_path_leads_from_the_centre_to_the_minimum():
    ax = numopt.plot.central_path(lambda x: x @ [3, 4], [0.5, 0], DISC, ax=Figure().subplots())
    path = ax.lines[0].get_xydata()
    assert_allclose(4 * path[:, 0], 3 * path[:, 1], atol=1e-4)
    assert_allclose(path[[0, -1]], [[0, 0], [-0.6, -0.8]], atol=0.04)
    with pytest.raises(ValueError, match="strictly inside"):
        numopt.plot.central_path(np.sum, [1, 1], DISC)

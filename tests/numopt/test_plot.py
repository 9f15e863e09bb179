import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import numopt
from numopt.functions import rosenbrock


def test_paths_run_from_start_to_minimum_and_names_stay_text():
    ax, name = Figure().subplots(), r"_costs $\oops$"
    assert numopt.plot.paths(rosenbrock, {name: numopt.iterate(rosenbrock, [-1, 1])}, ax) is ax
    assert_allclose(ax.lines[0].get_xydata()[[0, -1]], [[-1, 1], [1, 1]], atol=1e-5)
    assert ax.get_legend().get_texts()[0].get_text() == name
    ax.figure.draw_without_rendering()


def test_paths_need_two_variables():
    with pytest.raises(ValueError, match="two variables"):
        numopt.plot.paths(rosenbrock, {"newton": numopt.iterate(rosenbrock, [0, 0, 0])})

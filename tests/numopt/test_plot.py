import numpy as np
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


def test_a_fit_is_drawn_with_its_band_and_residuals():
    t, y = np.arange(1.0, 9), np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.2, 13.8, 16.1])
    result = numopt.fit(lambda t, slope: slope * t, t, y, sigma=0.2)
    ax = numopt.plot.fit(result, Figure().subplots())
    (curve,) = (line for line in ax.lines if line.get_label() == "fit")
    assert np.allclose(curve.get_ydata(), result.x * curve.get_xdata())
    assert np.isclose(
        ax.collections[-1].get_paths()[0].vertices[:, 1].max(), result.band([8])[1][0]
    )
    assert np.allclose(ax.figure.axes[-1].lines[-1].get_ydata(), (y - result.x * t) / 0.2)

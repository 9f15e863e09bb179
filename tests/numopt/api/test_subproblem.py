import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

from numopt import solve_subproblem

seeds, radii = st.integers(0, 2**32 - 1), st.floats(0.01, 100)


@pytest.mark.parametrize(
    ("method", "diagonal", "g", "radius", "step", "value"),
    [
        ("cauchy", [1, 10], [1, 1], 0.5, [-2 / 11, -2 / 11], -2 / 11),
        ("cauchy", [1, 10], [1, 1], 0.1, [-(0.005**0.5)] * 2, -0.1139213562),
        ("steihaug", [1, 10], [1, 1], 0.5, [-0.4762150721, -0.1523784928], -0.3991071421),
        ("steihaug", [-1e6, 1e6], [-1, 1], 1, [0.5**0.5, -(0.5**0.5)], -(2**0.5)),
        ("steihaug", [0, -20, 0], [1, 0, -1], 1, [-(0.5**0.5), 0, 0.5**0.5], -(2**0.5)),
        ("steihaug", [1, -1], [0, 0], 1, [0, 0], 0),
        ("cauchy", [1, -1], [0, 0], 1, [0, 0], 0),
    ],
)
def test_reference_values(on, method, diagonal, g, radius, step, value):
    result = solve_subproblem(on(np.diag(diagonal)), on(g), radius, method)
    assert_allclose(on.host(result.step), step, atol=1e-9)
    assert_allclose(result.model_value, value, atol=1e-9)


@given(seed=seeds, radius=radii, size=st.sampled_from([1e-150, 1.0, 1e150]))
def test_steihaug_is_feasible_and_beats_cauchy_which_meets_its_bound(on, seed, radius, size):
    rng = np.random.default_rng(seed)
    H, g = rng.normal(size=(6, 6)), rng.normal(size=6)
    H = H + H.T + rng.uniform(0, 8) * np.eye(6)
    values = []
    for method in "cauchy", "steihaug":
        result = solve_subproblem(on(size * H), on(size * g), radius, method)
        s = on.host(result.step)
        assert np.linalg.norm(s) <= radius * (1 + 1e-12)
        values.append(g @ s + s @ H @ s / 2)
        assert_allclose(result.model_value / size, values[-1], rtol=1e-8)
    slope = np.linalg.norm(g)
    assert -values[0] >= slope * min(radius, slope / np.linalg.norm(H, 2)) / 2
    assert values[1] <= values[0] * (1 - 1e-12)


@given(seed=seeds, radius=radii)
def test_steihaug_gets_half_the_optimal_decrease_if_convex(seed, radius):
    rng = np.random.default_rng(seed)
    d, g = 10 ** rng.uniform(-2, 2, 8), rng.normal(size=8)

    def excess(sigma):
        return np.linalg.norm(g / (d + sigma)) - radius

    s = -g / (d + (scipy.optimize.brentq(excess, 0, 1e6) if excess(0) > 0 else 0))
    assert solve_subproblem(np.diag(d), g, radius).model_value <= (g @ s + s @ (d * s) / 2) / 2


def test_operators_and_functions_and_their_cost():
    H, calls = np.diag([1.0, 2.0, 3.0]), []
    for form in aslinearoperator(H), lambda v: calls.append(1) or H @ v:
        result = solve_subproblem(form, [1, 2, 3], 10)
        assert_allclose(result.step, -1)
    assert result.nproducts == len(calls) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "magic"}, "'cauchy'.*'steihaug'"),
        ({"radius": 0}, "radius"),
        ({"H": np.eye(3)}, "H has shape"),
        ({"H": np.full((2, 2), np.nan)}, "H must be finite"),
        ({"g": [1, np.nan]}, r"g\[1\] is nan"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        solve_subproblem(**{"H": np.eye(2), "g": [1, 1], "radius": 1, **change})

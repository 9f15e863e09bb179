import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

from numopt import solve_subproblem

GLOBAL = ["exact", "gltr", "ssm"]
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
        *[
            (method, [1, 10], [1, 1], 0.5, [-0.4917173246, -0.0906315214], -0.4203855190)
            for method in GLOBAL
        ],
        *[
            (method, [-1e6, 1e6], [-1, 1], 1, [1, -4.9999975e-7], -500001.00000025)
            for method in GLOBAL
        ],
        ("dogleg", [1, 10], [1, 1], 0.5, [-0.4762150721, -0.1523784928], -0.3991071421),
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


@pytest.mark.parametrize("method", GLOBAL)
def test_reference_hard_case(on, method):
    result = solve_subproblem(on(np.diag([0, -20, 0])), on([1, 0, -1]), 1, method)
    assert_allclose(abs(on.host(result.step)), [0.05, 0.995**0.5, 0.05], atol=1e-4)
    assert_allclose(result.model_value, -10.05)


@pytest.mark.parametrize("method", GLOBAL)
@given(
    seed=seeds,
    n=st.sampled_from([1, 2, 7, 40, 150]),
    along_lowest=st.sampled_from([1.0, 1e-9, 0.0]),
    sizes=st.tuples(st.integers(-40, 40), st.integers(-40, 40)),
)
def test_global_solvers_reach_a_known_optimum(method, seed, n, along_lowest, sizes):
    """Choose s and σ first. They meet the optimality conditions, so s is the solution."""
    rng = np.random.default_rng(seed)
    d, s = np.sort(rng.normal(size=n) * 10 ** rng.uniform(-3, 0, n)), rng.normal(size=n)
    d[0] = -abs(d[0])
    g = -(d - d[0] + along_lowest * rng.uniform()) * s
    basis, (height, length) = np.linalg.qr(rng.normal(size=(n, n)))[0], 10.0 ** np.array(sizes)
    H, radius = height * (basis * d) @ basis.T, length * np.linalg.norm(s)
    step = solve_subproblem(H.dot, height * length * basis @ g, radius, method).step
    found = step @ basis / length
    assert np.linalg.norm(step) <= radius * (1 + 1e-9)
    assert g @ found + d @ found**2 / 2 <= 0.9999 * (g @ s + d @ s**2 / 2)


@pytest.mark.parametrize("method", ["gltr", "ssm"])
def test_the_hard_case_in_little_memory(method):
    d = np.r_[-1.0, np.linspace(0, 3, 300_000)]
    s = np.r_[1.0, np.full(300_000, 1e-3)]
    result = solve_subproblem(lambda v: d * v, -(d + 1) * s, np.linalg.norm(s), method)
    assert_allclose(result.model_value, -((d + 1) @ s**2) + d @ s**2 / 2, rtol=1e-6)


@given(seed=seeds, radius=radii)
def test_dogleg_is_feasible_and_beats_cauchy_for_any_matrix(on, seed, radius):
    rng = np.random.default_rng(seed)
    H, g = rng.normal(size=(4, 4)), rng.normal(size=4)
    H = H + H.T + rng.uniform(0, 8) * np.eye(4)
    s = on.host(solve_subproblem(on(H), on(g), radius, "dogleg").step)
    assert np.linalg.norm(s) <= radius * (1 + 1e-12)
    assert g @ s + s @ H @ s / 2 <= solve_subproblem(H, g, radius, "cauchy").model_value * (
        1 - 1e-12
    )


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

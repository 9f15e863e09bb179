import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from numopt import steps
from numopt.models import GaussNewton, Model

seeds = st.integers(0, 2**32 - 1)
EXACT = {"forcing": steps.forcing.constant(1e-13)}


@given(seed=seeds, shift=st.floats(-3, 8), size=st.sampled_from([1e-20, 1.0, 1e20]))
def test_newton_descends_and_is_unmodified_when_it_can_be(on, seed, shift, size):
    rng = np.random.default_rng(seed)
    B, g = rng.normal(size=(5, 5)), size * rng.normal(size=5)
    B = size * (B + B.T + shift * np.eye(5))
    step = steps.newton_step(Model(on(g), lambda: on(B)))
    p = on.host(step.p)
    assert g @ p < 0
    assert_allclose(step.model_value, g @ p + p @ B @ p / 2, rtol=1e-8)
    if np.linalg.eigvalsh(B)[0] > 0:
        assert_allclose(p, np.linalg.solve(B, -g), rtol=1e-8)


@pytest.mark.parametrize("shape", [(8, 3), (3, 3), (2, 4)])
@pytest.mark.parametrize("repeat_a_column", [False, True])
def test_gauss_newton_is_the_shortest_least_squares_solution(on, shape, repeat_a_column):
    rng = np.random.default_rng(0)
    J, r = rng.normal(size=shape), rng.normal(size=shape[0])
    if repeat_a_column:
        J[:, 0] = J[:, 1]
    step = steps.gauss_newton_step(GaussNewton(on(r), on(J)), **EXACT)
    assert_allclose(on.host(step.p), np.linalg.lstsq(J, -r)[0], atol=1e-12)


@given(seed=seeds, damping=st.floats(1e-3, 1e3), dense=st.booleans())
def test_damped_step_solves_its_system_and_reports_the_undamped_model(on, seed, damping, dense):
    rng = np.random.default_rng(seed)
    J, r = rng.normal(size=(6, 4)), rng.normal(size=6)
    model = GaussNewton(on(r), on(J)) if dense else Model(on(J.T @ r), lambda: on(J.T @ J))
    step = steps.damped_step(model, damping, **EXACT)
    p = on.host(step.p)
    assert_allclose((J.T @ J + damping * np.eye(4)) @ p, -J.T @ r, atol=1e-9)
    assert_allclose(step.model_value, (np.sum((r + J @ p) ** 2) - r @ r) / 2, atol=1e-12)


@given(seed=seeds, damping=st.floats(1e-3, 1e3))
def test_safeguarded_step_is_as_good_as_both_candidates(on, seed, damping):
    rng = np.random.default_rng(seed)
    J, r = rng.normal(size=(6, 4)), rng.normal(size=6)
    model = GaussNewton(on(r), on(J))
    damped = steps.damped_step(model, damping, **EXACT)
    cauchy = steps.cauchy_point(model, float(np.linalg.norm(J.T @ r)) / damping)
    step = steps.levenberg_marquardt_step(model, damping, **EXACT)
    assert_allclose(model.value(step.p), min(damped.model_value, cauchy.model_value))


def test_cauchy_safeguard_takes_over_from_an_overdamped_step(on):
    model = GaussNewton(on([3, 4]), on(np.eye(2)))
    assert_allclose(on.host(steps.damped_step(model, 1.0, **EXACT).p), [-1.5, -2])
    step = steps.levenberg_marquardt_step(model, 1.0, **EXACT)
    assert step.kind == "cauchy"
    assert_allclose(on.host(step.p), [-3, -4])


def test_cauchy_safeguard_replaces_a_step_that_is_not_a_number(on):
    broken = steps.Step(on([np.nan]), np.nan, "broken")
    step = steps.cauchy_safeguard(broken, Model(on([2]), lambda: on([[1]])), radius=1.0)
    assert_allclose(on.host(step.p), [-1])

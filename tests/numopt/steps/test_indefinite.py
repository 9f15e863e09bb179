"""The steps that work on indefinite matrices, with warm starts and preconditioners."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from numopt import steps
from numopt.models import Model

seeds = st.integers(0, 2**32 - 1)
EXACT = {"forcing": steps.forcing.constant(1e-10)}


def problem(seed, n=6, shift=0.0):
    rng = np.random.default_rng(seed)
    B = rng.normal(size=(n, n))
    return B + B.T + shift * np.eye(n), rng.normal(size=n), rng


def test_modified_cg_reference(on):
    model = Model(on([1, 1]), lambda: on(np.diag([-1, 2])))
    first = steps.modified_cg(model, 0.5**0.5, max_products=1, **EXACT)
    assert_allclose(on.host(first.p), [-1, -1])
    assert_allclose(on.host(steps.modified_cg(model, 0.5**0.5, **EXACT).p), [-28 / 13, -16 / 13])
    counter_example = Model(on([-1, 1]), lambda: on(np.diag([-1e6, 1e6])))
    assert_allclose(
        steps.modified_cg(counter_example, 1.0, max_products=2, **EXACT).model_value,
        -5.656854,
        1e-6,
    )


@given(seed=seeds, damping=st.floats(0.01, 10), warm=st.booleans())
def test_modified_cg_descends_and_its_moves_are_bounded(seed, damping, warm):
    B, g, rng = problem(seed)
    model, start = Model(g, lambda: B), rng.normal(size=6) if warm else None
    step = steps.modified_cg(model, damping, start, **EXACT)
    assert g @ step.p < 0
    assert step.model_value < 0
    path = [0 * g] + [
        steps.modified_cg(model, damping, max_products=k, **EXACT).p for k in (1, 2, 3)
    ]
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() <= (1 + 1e-9) / damping


@given(seed=seeds, krylov_size=st.sampled_from([None, 6]))
def test_saddle_free_divides_by_the_size_of_each_eigenvalue(on, seed, krylov_size):
    B, g, _ = problem(seed)
    values, vectors = np.linalg.eigh(B)
    step = steps.saddle_free(Model(on(g), lambda: on(B)), krylov_size=krylov_size, delta=0)
    assert_allclose(on.host(step.p), -vectors @ (g @ vectors / abs(values)), rtol=1e-6)


@given(seed=seeds)
def test_gltr_only_improves_and_never_trails_steihaug(seed):
    B, g, _ = problem(seed, n=10, shift=4)
    values = []
    for k in range(1, 10):
        values.append(steps.gltr(Model(g, lambda: B), 1.0, max_products=k, **EXACT).model_value)
        steihaug = steps.steihaug_toint(Model(g, lambda: B), 1.0, max_products=k, **EXACT)
        assert values[-1] <= steihaug.model_value + 1e-9
    assert np.all(np.diff(values) <= 1e-9)


def test_gltr_reuses_its_basis_after_a_rejected_step():
    B, g, _ = problem(0)
    model = Model(g, lambda: B)
    assert [steps.gltr(model, radius, **EXACT).nproducts for radius in (1, 0.25)] == [6, 0]


@pytest.mark.parametrize("solve", [steps.steihaug_toint, steps.gltr])
@given(seed=seeds, radius=st.floats(0.05, 5))
def test_a_preconditioner_is_a_change_of_variables(solve, seed, radius):
    B, g, rng = problem(seed, shift=5)
    d = rng.uniform(0.3, 3, 6)
    step = solve(Model(g, lambda: B, None, lambda _: lambda v: v / d**2), radius, **EXACT)
    plain = solve(Model(g / d, lambda: B / d / d[:, None]), radius, **EXACT)
    assert_allclose(step.p * d, plain.p, atol=1e-6)
    assert_allclose(step.length, np.linalg.norm(plain.p), rtol=1e-6)


@given(seed=seeds)
def test_ssm_keeps_its_region_round_with_a_preconditioner_and_a_warm_start(seed):
    B, g, rng = problem(seed)
    d, exact = (
        rng.uniform(0.5, 2, 6),
        steps.more_sorensen(Model(g, lambda: B), 1, subproblem_tol=1e-12),
    )
    model = Model(g, lambda: B, None, lambda _: lambda v: v / d)
    step = steps.ssm(model, 1.0, rng.normal(size=6), hard_case=True, **EXACT)
    assert_allclose(step.model_value, exact.model_value, rtol=1e-8)


def test_a_warm_start_at_the_answer_costs_one_product():
    B, g, _ = problem(0, shift=9)
    step = steps.truncated_cg(Model(g, lambda: B), 3 * np.linalg.solve(B, g), **EXACT)
    assert step.nproducts == 1
    assert_allclose(B @ step.p, -g)


@pytest.mark.parametrize("name", ["truncated_cg", "modified_cg", "steihaug_toint", "gltr", "ssm"])
@given(seed=seeds, error=st.sampled_from([1e-6, 1e-2, 0.3]), shift=st.floats(0, 8))
def test_unsymmetric_and_noisy_products_still_give_descent(name, seed, error, shift):
    B, g, rng = problem(seed, n=8, shift=shift)
    B = B + error * rng.normal(size=B.shape)
    model = Model(g, lambda: lambda v: B @ v + error * np.linalg.norm(v) * rng.normal(size=8))
    step = getattr(steps, name)(model, *([] if name == "truncated_cg" else [5.0]), **EXACT)
    assert g @ step.p < 0

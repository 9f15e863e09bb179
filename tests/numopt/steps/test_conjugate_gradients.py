import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from numopt.models import Model
from numopt.steps import ConjugateGradients, forcing, truncated_cg

seeds = st.integers(0, 2**32 - 1)


def with_eigenvalues(rng, values):
    basis = np.linalg.qr(rng.normal(size=(len(values), len(values))))[0]
    return (basis * values) @ basis.T


def test_reference_iterates(on):
    A = on([[4, 1, 0], [1, 3, 1], [0, 1, 2]])
    cg = ConjugateGradients(lambda v: A @ v, on([1, 2, 3]))
    alphas, values = zip(*[(alpha, cg.value()) for _, _, alpha in cg.moves(1e-12, 9)], strict=True)
    assert_allclose(alphas, [7 / 25, 75 / 182, 13 / 27])
    assert_allclose([*values, cg.value()], [0, -49 / 25, -1499 / 650, -43 / 18])
    assert_allclose(on.host(cg.x), np.array([2, 1, 13]) / 9)
    assert cg.converged
    assert cg.nproducts == 3


@given(seed=seeds, preconditioned=st.booleans())
def test_directions_are_conjugate_and_each_move_descends(on, seed, preconditioned):
    rng = np.random.default_rng(seed)
    A, b = with_eigenvalues(rng, np.linspace(1, 9, 6)), rng.normal(size=6)
    M = rng.uniform(1, 2, 6) if preconditioned else np.ones(6)
    cg = ConjugateGradients(lambda v: on(A) @ v, on(b), None, lambda r: r / on(M))
    seen = [(on.host(p).copy(), on.host(cg.x).copy()) for p, _, _ in cg.moves(0, 5)]
    P, X = map(np.array, zip(*seen, strict=True))
    gram = P @ A @ P.T
    assert_allclose(gram - np.diag(np.diag(gram)), 0, atol=1e-10)
    assert np.all(np.diff([x @ A @ x / 2 - b @ x for x in X]) < 0)
    assert np.all(np.diff([x @ (M * x) for x in X]) > 0)


def test_it_takes_as_many_moves_as_there_are_distinct_eigenvalues():
    rng = np.random.default_rng(0)
    cg = ConjugateGradients(with_eigenvalues(rng, [1, 5, 20] * 10).dot, rng.normal(size=30))
    assert len(list(cg.moves(1e-10, 100))) == 3


@given(seed=seeds, lowest=st.floats(-10, 1), eta=st.floats(0, 0.9))
def test_truncated_cg_descends_for_any_symmetric_matrix(on, seed, lowest, eta):
    rng = np.random.default_rng(seed)
    B, g = with_eigenvalues(rng, rng.uniform(lowest, 5, 7)), rng.normal(size=7)
    step = truncated_cg(Model(on(g), lambda: on(B)), forcing=forcing.constant(eta + 1e-9))
    p = on.host(step.p)
    assert g @ p < 0
    assert_allclose(step.model_value, g @ p + p @ B @ p / 2, rtol=1e-6)
    if step.kind == "converged":
        assert np.linalg.norm(B @ p + g) <= (eta + 1e-8) * np.linalg.norm(g)


def test_truncated_cg_falls_back_on_the_gradient(on):
    step = truncated_cg(Model(on([1, 2]), lambda: lambda v: -v), forcing=forcing.constant(0.1))
    assert_allclose(on.host(step.p), [-1, -2])
    assert step.kind == "negative curvature"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("superlinear", [0.5, 0.5, 0.2, 0.02]),
        ("quadratic", [1 / 2, 1 / 3, 0.04, 0.0004]),
        ("relative", [0.5, 0.5, 0.1, 0.01]),
        ("eisenstat-walker", [0.5, 0.225, 0.9 * 0.04**2, 0.9e-4]),
    ],
)
def test_forcing_sequences(name, expected):
    assert_allclose(list(map(forcing.SEQUENCES[name](), [4, 1, 0.04, 0.0004])), expected)

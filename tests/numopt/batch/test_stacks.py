"""Stacks of any shape, counts, Dask, and the user's function as the truth."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

from numopt import curve_fit_batch, minimize_batch
from numopt.api import batches
from numopt.backend import compiled
from numopt.batch import recorded
from tests.black_box import BlackBox

RNG = np.random.default_rng(0)
T, P0 = np.linspace(0, 5, 30), [30, 1, 3]
TRUTH = RNG.uniform([20, 0.7, 0.5], [60, 1.5, 3], (4, 6, 3))


def decay(t, height, tau, floor):
    return height * np.exp(-t / tau) + floor


STACK = RNG.poisson(decay(T, *np.moveaxis(TRUTH, -1, 0)[..., None]))
FLAT = STACK.reshape(-1, len(T))


def assert_same(result, expected):
    assert_array_equal(np.ravel(result.status), np.ravel(expected.status))
    for name in "x", "cov", "cost":
        assert_allclose(np.ravel(result[name]), np.ravel(expected[name]), rtol=1e-4)


@pytest.mark.usefixtures("source")
def test_every_argument_may_have_the_shape_of_the_stack(monkeypatch):
    monkeypatch.setattr(batches, "MOST_IN_CHUNK", 5)
    frames_first = np.ascontiguousarray(np.moveaxis(STACK, -1, 0))
    x = np.stack([T + RNG.uniform(0, 0.1, STACK.shape), 0 * STACK + 0.5])
    sigma, upper = RNG.uniform(1, 2, (4, 6, 1)), 3 * TRUTH[:1]

    def model(x, *p):
        return decay(x[0] * 2 * x[1], *p)

    result = curve_fit_batch(
        model, x, np.moveaxis(frames_first, 0, -1), TRUTH / 2, sigma, (0, upper)
    )
    assert (result.x.shape, result.cov.shape) == ((4, 6, 3), (4, 6, 3, 3))
    assert result.success.shape == result.cost.shape == (4, 6)
    for i, j in (0, 0), (1, 4), (3, 5):
        own = {"sigma": sigma[i, j] + 0 * T, "bounds": (0, upper[0, j]), "xtol": 1e-14}
        p, cov = scipy.optimize.curve_fit(model, x[:, i, j], STACK[i, j], TRUTH[i, j] / 2, **own)
        assert_allclose(result.x[i, j], p, rtol=1e-3, atol=1e-6)
        assert_allclose(result.cov[i, j], cov, rtol=1e-2)


@pytest.mark.usefixtures("source")
def test_minima_keep_their_leading_shape():
    data = RNG.normal(3, 2, (2, 3, 50))

    def nll(x, sample):
        z = (sample - x[..., :1]) / x[..., 1:]
        return np.sum(z**2 / 2 + np.log(x[..., 1:]), axis=-1)

    result = minimize_batch(nll, np.ones((2, 3, 2)), batch_args=(data,), bounds=[(-9, 9), (0.1, 9)])
    assert_allclose(result.x, np.stack([data.mean(-1), data.std(-1)], axis=-1), rtol=1e-7)


@pytest.mark.parametrize("wrap", [lambda f: f, BlackBox], ids=["plain", "black box"])
def test_the_model_of_an_image_may_end_in_ravel(wrap):
    def spot(xy, height, x0, y0, width, floor):
        squares = (xy[0] - x0) ** 2 + (xy[1] - y0) ** 2
        return (height * np.exp(-squares / (2 * width**2)) + floor).ravel()

    grid, truth = np.array(np.meshgrid(np.arange(9.0), np.arange(9.0))), [40, 4, 4, 1.3, 5]
    xy = grid.reshape(2, -1) if wrap is BlackBox else grid
    rows = RNG.poisson(spot(xy, *truth), (50, 81))
    result = curve_fit_batch(wrap(spot), xy, rows, [30, 4, 4, 1.5, 3])
    assert result.success.all()
    expected = [scipy.optimize.curve_fit(spot, xy, y, truth, ftol=1e-14)[0] for y in rows]
    assert_allclose(result.x, expected, rtol=1e-4)


@pytest.mark.usefixtures("source")
def test_counts_get_the_maximum_of_their_likelihood():
    counts = np.ma.array(FLAT, mask=RNG.random(FLAT.shape) < 0.1)
    result = curve_fit_batch(decay, T, counts, P0, bounds=(0, np.inf), noise="poisson")
    assert result.success.all()
    assert (FLAT == 0).any()
    for p, cov, cost, row in zip(result.x, result.cov, result.cost, counts, strict=True):
        t, y = T[~row.mask], row.compressed()
        mean, e = decay(t, *p), np.exp(-t / p[1])
        J = np.array([e, p[0] * e * t / p[1] ** 2, 1 + 0 * t])
        assert_allclose(cov, np.linalg.inv(J / mean @ J.T), rtol=1e-4)
        assert_allclose(J @ (1 - y / mean) * np.sqrt(np.diag(cov)) * (p > 0), 0, atol=1e-4)
        assert_allclose(cost, scipy.special.kl_div(y, mean).sum())


def test_the_result_says_where_its_derivatives_came_from():
    rows = np.tile(FLAT, (20, 1))
    exact = curve_fit_batch(decay, T, rows, P0)
    assert (exact.derivatives, exact.why_not_recorded) == ("recorded", None)
    asked = curve_fit_batch(decay, T, rows, P0, jac="2-point")
    assert (asked.derivatives, asked.why_not_recorded) == ("differences", None)
    opaque = curve_fit_batch(BlackBox(decay), T, rows, P0)
    assert opaque.derivatives == "differences"
    assert "black_box.py" in opaque.why_not_recorded
    assert "too small" in curve_fit_batch(decay, T, FLAT, P0).why_not_recorded
    assert_same(opaque, exact)


def test_a_model_that_needs_the_shapes_of_a_batch_is_recorded_too(use):
    def model(t, height, tau, floor):
        g = np.exp(-t / tau[:, :1])
        return height * g / g.max(axis=1, keepdims=True) + floor

    use("recorded")
    result = curve_fit_batch(model, T, FLAT, P0)
    assert result.derivatives == "recorded"
    assert_same(result, curve_fit_batch(decay, T, FLAT, P0))


@pytest.mark.parametrize("threshold", [0, 1.2], ids=["at the start", "at the answers"])
def test_a_recording_that_the_model_contradicts_is_dropped(use, threshold):
    def model(t, height, tau, floor):
        is_real = type(tau).__module__ == "numpy" and not hasattr(tau, "_tape")
        return decay(t, height, tau, floor) + (
            np.maximum(tau - threshold, 0) ** 3 if is_real else 0
        )

    use("recorded")
    result = curve_fit_batch(model, T, FLAT, P0)
    assert "other values than its recording" in result.why_not_recorded
    assert_same(result, curve_fit_batch(model, T, FLAT, P0, jac="2-point"))


def test_a_kernel_is_compiled_where_it_pays_and_serves_later_calls(use, monkeypatch):
    kept, runs = use("recorded"), []
    run = compiled.run
    monkeypatch.setattr(compiled, "run", lambda *arguments: runs.append(run(*arguments)))
    monkeypatch.setattr(recorded, "ENTRIES_TO_START", 10**5)
    monkeypatch.setattr(recorded, "ENTRIES_PER_OPERATION", 0)
    plain = curve_fit_batch(decay, T, FLAT, P0)
    assert not runs
    curve_fit_batch(decay, T, np.tile(FLAT, (20, 1)), P0)
    runs.clear()
    assert_same(curve_fit_batch(decay, T, FLAT, P0), plain)
    assert runs
    assert len(kept) == 1
    assert_allclose(curve_fit_batch(decay, 2 * T, FLAT, P0).x, plain.x * [1, 2, 1], rtol=1e-5)


def test_threads_give_the_same_results(use, monkeypatch):
    use("recorded")
    expected = curve_fit_batch(decay, T, FLAT, P0)
    monkeypatch.setattr(batches, "MOST_IN_CHUNK", 5)
    monkeypatch.setattr(compiled, "cores", lambda: 3)
    assert_same(curve_fit_batch(decay, T, FLAT, P0), expected)


def test_a_dask_stack_is_fitted_lazily_on_a_cluster():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")

    def model(x, height, tau, floor):
        return height * np.exp(-x[0] * x[1] / tau) + floor

    x, sigma = np.stack([T + 0 * STACK, 1 + 0 * STACK]), np.sqrt(STACK + 1)
    settings = {"p0": TRUTH, "sigma": sigma, "bounds": (0, [99, 9, 9])}
    unreadable = da.from_array(STACK).map_blocks(lambda block: 1 / 0, meta=STACK)
    assert curve_fit_batch(model, x, unreadable, **settings).cov.shape == (4, 6, 3, 3)

    lazy = curve_fit_batch(model, x, da.from_array(STACK, (2, 4, 10)), **settings)
    assert lazy.x.chunks == ((2, 2), (4, 2), (3,))
    names = "x", "cov", "cost", "status"
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    pages = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**local, **pages) as cluster, distributed.Client(cluster):
        values = da.compute(*(lazy[name] for name in names))
    result = scipy.optimize.OptimizeResult(zip(names, values, strict=True))
    assert_same(result, curve_fit_batch(model, x, STACK, **settings))

"""The batched form of a recording, and its kernel, give for each row what the function does."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_max_ulp
from scipy import special

import numopt
from numopt.backend import compiled
from numopt.recording import graph
from numopt.recording.batched import Batched
from numopt.recording.kernel import Kernel
from numopt.recording.pointwise import NotFusable
from numopt.recording.products import Regrouper
from numopt.recording.recorder import trace_call
from numopt.recording.sweeps import forward

RNG = np.random.default_rng(0)
T, A = np.linspace(0, 2, 20), RNG.normal(size=(20, 3))
SPARSE = scipy.sparse.csr_array(A)
X, DATA = RNG.uniform(0.5, 1.5, (5, 3)), RNG.uniform(1, 2, (5, 20))


def filled(x, d):
    out = np.zeros(20)
    out[:8], out[12:] = x[0] * d[:8], np.sin(x[1] * T[12:])
    out[5:15] += x[2]
    return out


FUSABLE = {
    "normalised": lambda x, d: x[0] * (g := np.exp(-x[1] * d)) / g.sum() + (g - g.mean()) ** 2,
    "image": lambda x, d: (np.exp(-x[0] * T[:4, None]) * d.reshape(5, 4).T ** x[1]).ravel(),
    "peaks": lambda x, d: special.erf((T[:, None] - x) / 2).sum(axis=1) + A @ x**-2 + d[::-1],
    "singular": lambda x, d: np.where(x[0] < T, np.sqrt(T - x[0]), 0) + T ** x[1] + abs(d - x[2]),
    "steep": lambda x, d: 1 / (1 + np.exp(900 * (T - x[0]))) + np.clip(x[1] * d, 1, 2),
    "filled": filled,
    "special": lambda x, d: special.expit(x[0] * d) * special.ndtr(x[1] - T) + np.log(x[2] + T),
}
OTHERS = {
    "cumsum": lambda x, d: np.cumsum(x[0] * d) / np.max(x[1] * d),
    "fft": lambda x, d: abs(np.fft.ifft(np.fft.fft(d * x[0]) * np.exp(1j * x[1] * T))),
    "solve": lambda x, d: A @ np.linalg.solve(np.outer(x, d[:3]) + 3 * np.eye(3), x),
    "matrices": lambda x, d: (np.outer(d, x) @ np.outer(x, x) @ x) * np.cumsum(x @ x * d),
    "interp": lambda x, d: np.interp(d - x[0], T, np.sin(T)) + np.sort(np.cos(9 * x[1] * d)),
    "sparse": lambda x, d: SPARSE @ x**2 + np.convolve(d * x[0], x, "same"),
}


def traced(f):
    x = graph.variable("x", (3,))
    d = graph.variable("d", (20,), x)
    y = trace_call(f, [x, d], [X[0], DATA[0]]).y
    recorded = set(graph.ancestors([y]))
    columns = (forward(y, x, graph.constant(e)) for e in np.eye(3))
    return x, d, [y, *map(Regrouper(recorded), columns)], recorded


def expected(f):
    """The value and the columns of the Jacobian, as (4, rows, points)."""
    rows = list(zip(X, DATA, strict=True))
    J = [numopt.record(f, x, (d,)).jacobian(x) for x, d in rows]
    return np.concatenate([[[f(x, d) for x, d in rows]], np.moveaxis(J, -1, 0)])


@pytest.mark.parametrize("name", FUSABLE | OTHERS)
@np.errstate(all="ignore")
def test_the_batched_form_keeps_rows_apart(name):
    f = (FUSABLE | OTHERS)[name]
    x, d, outputs, recorded = traced(f)
    program = Batched([x, d], outputs, recorded, is_stacked=True)
    assert_allclose(program(X, DATA, careful=True)[0], expected(f), atol=1e-12)
    quick = program(X, DATA)[0]
    assert_allclose(quick, np.where(np.isnan(quick), np.nan, expected(f)), atol=1e-12)


@pytest.mark.parametrize("name", FUSABLE)
@np.errstate(all="ignore")
def test_a_kernel_gives_the_sums_of_the_arrays(on, name):
    if on.xp.__name__ == "array_api_strict":
        pytest.skip("kernels are for NumPy and CuPy")
    x, d, outputs, recorded = traced(FUSABLE[name])
    sums = graph.lift([graph.reduce("sum", v * np.cos(T), [0]) for v in outputs])
    kernel = Kernel([x], [d], [sums], set(graph.ancestors(outputs)) - recorded)
    rows = [4, 0, 2]
    found = kernel(on(rows, int), [on(X[rows].T)], [on(DATA)])[0]
    assert_allclose(on.host(found), expected(FUSABLE[name])[:, rows] @ np.cos(T), atol=1e-11)


@pytest.mark.parametrize("name", OTHERS)
def test_what_no_kernel_offers_is_refused(name):
    x, d, outputs, _ = traced(OTHERS[name])
    with pytest.raises(NotFusable):
        Kernel([x], [d], [graph.reduce("sum", outputs[0], [0])], set())


@pytest.mark.parametrize("name", ["exp", "log"])
@np.errstate(all="ignore")
def test_the_vectorised_functions_are_accurate_over_their_whole_range(name):
    sizes = np.r_[10 ** RNG.uniform(-323, 308, 10**4), RNG.uniform(0, 750, 10**4)]
    x = np.r_[sizes, -sizes, 1 + RNG.normal(0, 0.1, 10**4), 0, 1, np.inf, -np.inf, np.nan][None]
    source = compiled.Source(("rows", "table", "x", "out"), (f"out[0, k] = {name}(x[0, k])",))
    out, true = np.empty_like(x), getattr(np, name)(x)
    compiled.run(source, x.size, np.zeros(1, np.int64), np.zeros(1), x, out)
    assert (np.isnan(out) == np.isnan(true)).all()
    assert_array_max_ulp(out[~np.isnan(true)], true[~np.isnan(true)], 2)

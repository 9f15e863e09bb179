"""The Jacobian of a curve by one reverse sweep, against forward sweeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import numopt

K = 6
T = np.linspace(0.1, 5, 400)
X = np.random.default_rng(0).uniform(0.5, 2, 3 * K)

SEPARABLE = {
    "columns": lambda t, a, b, c: np.sum(a * np.exp(-(((t[:, None] - b) / c) ** 2)), axis=1),
    "rows": lambda t, a, b, c: (a[:, None] * np.sin(b[:, None] * t + c[:, None])).sum(0) * a[0],
    "product": lambda t, a, b, c: special.voigt_profile(t[:, None] - a, b, c) @ (a * b),
    "product from the left": lambda t, a, b, c: a @ np.exp(-t[:, None] * b + c).T + c.sum(),
    "complex": lambda t, a, b, c: abs(np.sum((a + 1j * c) / (1 + 1j * t[:, None] * b), 1)),
    "loop": lambda t, a, b, c: sum(u / (v + (t - w) ** 2) for u, v, w in zip(a, b, c, strict=True)),
    "branch": lambda t, a, b, c: np.where(t[:, None] > b, a * np.sqrt(t[:, None] - b), c).sum(1),
    "grid": lambda t, a, b, c: np.cos(t[:, None] * a * b[:, None, None] + c).sum((0, 2)),
    "column": lambda t, a, b, c: np.log(np.sum(t[:, None] ** a * b + c, 1, keepdims=True)),
    "constant": lambda t, a, b, c: np.broadcast_to(a @ b * c[0], t.shape),
    "normalised": lambda t, a, b, c: (y := t[:, None] ** a @ (b * c)) / y.sum(),
    "both axes": lambda t, a, b, c: np.sin((y := t[:, None] ** a @ (b / c)) - y[:, None]).sum(1),
}
MIXING = {
    "running sum": lambda t, a, b, c: np.cumsum(t[:, None] ** a @ (b * c)),
    "reversed": lambda t, a, b, c: (y := t[:, None] ** a @ (b * c)) * y[::-1],
}


@pytest.mark.parametrize("m", [K, 400], ids=["as many points as peaks", "many points"])
@pytest.mark.parametrize("name", [*SEPARABLE, *MIXING])
def test_the_jacobian_is_that_of_the_forward_mode(name, m):
    model = (SEPARABLE | MIXING)[name]
    with np.errstate(all="ignore"):
        recording = numopt.record(lambda x: model(T[:: 400 // m][:m], *x.reshape(3, K)), X)
    jacobian, x = recording._jacobian, 1.1 * X
    assert jacobian._rows.is_separable == (name in SEPARABLE)
    jacobian._work_by_rows = 0 if name in SEPARABLE else np.inf
    expected = np.transpose([recording.jvp(x, e) for e in np.eye(3 * K)])
    assert_allclose(jacobian([x], False)[1], expected, rtol=1e-9, atol=1e-12 * abs(expected).max())

"""Every rule and translation has the derivatives that differences of the real function show."""

# ruff: noqa: E501

import cmath
import math

import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial.distance
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.interpolate import CubicSpline, interp1d

from numopt import record
from numopt.recording import graph, rules
from numopt.recording.translations.statistics import CONTINUOUS, DISCRETE

N = 12
RNG = np.random.default_rng(0)
C = RNG.standard_normal((3, 4))
T = np.linspace(0.1, 0.9, N)
SPARSE = scipy.sparse.random_array((5, N), density=0.3, rng=RNG).tocsr()
FRAME = pd.DataFrame(RNG.standard_normal((N, N)), index=np.arange(N)[::-1])
NAMES = {"np": np, "math": math, "cmath": cmath, "special": special, "stats": stats, "scipy": scipy}
NAMES |= {"C": C, "T": T, "SPARSE": SPARSE, "OLD": scipy.sparse.csr_matrix(SPARSE), "FRAME": FRAME}
NAMES |= {"GAPS": pd.Series(np.where(T > 0.5, np.nan, T)), "__name__": "cases"}
NAMES |= {
    "SPLINE": CubicSpline(T, T**4),
    "LINE": interp1d(T, T**3, fill_value="extrapolate"),
    "FILLED": interp1d(T, T**3, bounds_error=False, fill_value=(0, 1)),
}

# x has 12 entries between 0.1 and 0.9. M is 3 × 4, B is 2 × 2 × 3, and S is positive definite.
SETUP = """
def f(x):
    a, b, M, B = x[:6], x[6:], x.reshape(3, 4), x.reshape(2, 2, 3)
    S, z = M @ M.T + np.eye(3), a + 1j * b
    return {}
"""
CASES = """
x[0] * M + x[:4] / M[:, :1] - 2 ** M + 3 // M + M % 0.3 + (-M) ** 2 + +M
M[::-1, 1::2] * M[1, ::-2] + M[..., None, 0] + M[-1, -1]
x[[0, 0, 5]] * M[[0, 2, 2], [1, 1, -1]] + M[C > 0].sum() + M[:, [True, False, False, False]].T
x[x > 0.5] * x[np.argmax(x)] + M[np.argsort(M[:, 0])].cumsum()[5] + T[np.argmin(x)]
x[np.where(x > 0.5)] + T[x < 0.5].sum() + np.count_nonzero(x > 0.3)
B.transpose(1, 2, 0) * B.T[0, :, None] + np.moveaxis(B, 0, -1) + B.swapaxes(0, 2).mT.sum()
x.reshape((4, 3), order="F") * M.T + M.ravel("F")[:3] + np.squeeze(np.expand_dims(x, 0))[3:6]
np.broadcast_to(a, (2, 6)) * np.atleast_2d(b) + np.full(6, x[0]) + np.full_like(a, x[1])
np.concatenate([a, [1.0], b**2]) * np.hstack([b, x[0], a]) + np.append(x, 2) + np.r_[0, x]
np.vstack([a, b]) * np.stack([b, a]) + np.column_stack([a, b]).T + np.c_[b, a].T + np.dstack([a, b])[0].T
np.block([[M, C], [C, M]]) + np.insert(a, [1, 3], b[:2]) + np.concatenate([M, M], axis=1)[0]
np.array([[x[0], 1], [x[1] * x[2], x[0]]]) + np.asarray(x, dtype=float)[:2] + np.sum([a, b])
np.roll(x, 2) * np.flip(x) + np.tile(a, 2) * np.repeat(b, 2) + np.delete(x, 3).sum()
np.diag(x[:3]) + np.triu(S) * np.tril(S, -1) + np.diag(S) + np.trace(S) + np.split(x, 4)[1]
np.pad(M, ((1, 0), (2, 1)), constant_values=2) * np.pad(M, ((0, 1), (1, 2)), mode="edge")
np.linspace(x[0], x[1], 6) * np.meshgrid(a, b)[0] + np.meshgrid(a, b, indexing="ij")[0]
B.sum((0, 2)) * B.mean(axis=(1, 2)) + B.sum(1, keepdims=True).sum() + np.add.reduce(M)[:2]
M.max(0) * M.min(axis=0) + x.max() + np.ptp(M, axis=0) + np.max(M, axis=1, keepdims=True)
M.var(0) * M.std(ddof=1) + np.average(M, axis=0, weights=x[:3]) + np.median(M, axis=0)
M.prod(0) + np.prod(x[:7]) + M.prod(axis=1, keepdims=True) + np.cumprod(M, 1) * M.cumsum(0)
np.sort(M, axis=0) * np.sort(M) + sorted(a)[2] + max(a) * min(x[0], 0.5, x[3])
np.nansum(x * np.where(T > 0.5, np.nan, 1)) * np.nanmean(x) + np.nan_to_num(x)
np.bincount([0, 2, 2, 1, 0, 0], weights=a * b) + np.subtract.outer(a, b)[0, :3]
np.clip(x, 0.3, 0.7) * x.clip(max=x[0] + 0.01) + np.select([x < 0.3, x < 0.6], [x**2, x], 1)
np.fmax(a, b) * np.fmin(a, b) + np.fmod(a, 0.25) + np.copysign(a, b - 0.5) + np.fabs(a - b)
np.square(x) + np.reciprocal(x) + np.float_power(x, x) + np.sinc(x) + np.sinc(x / 100)
np.modf(3 * x)[0] * np.round(3 * x) + round(9 * x[0]) + np.rint(5 * x)
np.deg2rad(x) * np.degrees(x) + np.floor(5 * x) * x + np.sign(x - 0.5) + np.heaviside(x - 0.5, 0)
((x > 0.3) & ~(x > 0.6)) * x**2 + (x > 0.5).astype(float) + (10 * x).astype(int) * x
(a @ b) * (M @ x[:4]) + x[:3] @ M @ M.T + C.dot(x[:4]) + np.dot(x[:3], C)[:3] + np.dot(2, x[:3])
(B @ M).sum(0) + (B @ x[:3]).sum() + (x[:2] @ B).sum() + (B @ B.mT).sum() + (M[:2, :2] @ B).sum()
np.dot(M[:, :2], B) + np.inner(B, S)[0, 0, 0] + np.tensordot(B, B, 3) + np.vdot(a, b)
np.einsum("ij,kj->ik", M, M) + np.einsum("ii", S) + np.einsum("ij,ij->i", M, C)
np.einsum("...i,ij,...j", B, S, B) + np.einsum("bij,bkj->bik", B, B) + np.einsum("i,j", a, b)[0, 1]
np.outer(a, b) + np.kron(M[:2, :3], M[:3, :2]) + np.cross(a[:3], b[:3]).sum() + np.vecdot(a, b)
np.linalg.norm(M, axis=1) + np.linalg.norm(M) + np.linalg.norm(x, 3) + np.linalg.norm(x, np.inf)
np.linalg.solve(S + M[:, :3], x[:3]) + np.linalg.solve(S, M)[:, 0] + np.linalg.inv(S + M[:, 1:])
np.linalg.solve(B @ B.mT + np.eye(2), B) + np.linalg.solve(M[:2, :2] + np.eye(2), B)
np.linalg.cholesky(S + np.triu(M[:, :3], 1)) + scipy.linalg.cholesky(S)
np.linalg.slogdet(S)[1] * np.linalg.det(M[:, :3]) + np.linalg.det(np.outer(a, b) + np.eye(6))
np.linalg.matrix_power(S, 3) + np.linalg.multi_dot([M, C.T, S]) + scipy.linalg.inv(S)
scipy.linalg.cho_solve(scipy.linalg.cho_factor(S), x[:3]) + scipy.linalg.solve(S, b[:3], assume_a="pos")
scipy.linalg.solve_triangular(S, M, lower=True) + scipy.linalg.solve_triangular(S, M, trans="T")
SPARSE @ x**2 + SPARSE.dot(x) * (OLD * x) + (x[:5] @ SPARSE)[:5] + (SPARSE.T @ x[:10].reshape(5, 2)).sum()
(scipy.sparse.eye_array(12) + SPARSE.T @ SPARSE) @ np.sin(x)
np.diff(x, 2) * np.diff(x, prepend=0)[2:] + np.diff(M, axis=0).sum() + np.gradient(x, T**2)[2:]
np.gradient(M**2, 0.5)[0] * np.gradient(M)[1] + np.trapezoid(M, x[:4]).sum() + np.trapezoid(M, axis=0)
scipy.integrate.cumulative_trapezoid(x**2, T, initial=0) * scipy.integrate.trapezoid(x, dx=0.1)
np.interp(1.4 * x - 0.2, T, T**3) * np.interp(T + 0.03, np.cumsum(x) / 5, x**2)
np.polyval(x[:4], b) + np.polyval([1, 2, 3], a) + np.polynomial.polynomial.polyval(T[:6], b)
np.polynomial.chebyshev.chebval(a, b) * np.polynomial.legendre.legval(a, b) + np.vander(a, 3).T
SPLINE(x) * LINE(2 * x) + FILLED(1.4 * x) * x
np.cov(M) * np.corrcoef(M) + np.cov(a, b).sum() + scipy.linalg.toeplitz(x[:3]) * scipy.linalg.circulant(x[:3])
np.piecewise(T, [T < x[0]], [lambda t: x[1] * t, lambda t: t ** x[2]]) + math.fsum(v**2 for v in x)
np.convolve(x, a[:4], "same") + np.convolve(x**2, [1, 2, 3, 4], "same") + np.convolve(a, b)[3]
np.correlate(x, a[:3]) + np.convolve([1, 2, 3], x, "valid") + scipy.signal.fftconvolve(x, T)[:10]
abs(np.fft.fft(x)) + np.fft.ifft(np.fft.fft(x) ** 2).real + np.fft.fft(a, 12, norm="ortho").imag
np.fft.irfft(np.fft.rfft(x) * np.exp(1j * x[:7])) + np.fft.irfft(z, 11).sum()
abs(np.fft.fftshift(np.fft.fft2(M))) ** 2 + scipy.fft.ifft(M, axis=0).imag
(np.exp(z) / z.conj()).imag + np.angle(z) + np.sqrt(z).real + abs(cmath.exp(z[0] * x[1]))
np.linalg.solve(S + 1j * M[:, :3], z[:3]).imag + np.vdot(z, z**2).real + z[[0, 0, 1]].real
scipy.spatial.distance.pdist(M) + scipy.spatial.distance.cdist(M, C, "sqeuclidean")
scipy.optimize.rosen(x)
math.log(x[0], 3) * math.atan2(x[1], x[2]) + math.pow(x[3], x[4]) + math.hypot(*a) + math.erf(x[5])
math.lgamma(x[0]) + math.fsum(a * b) + math.prod(a) + math.dist(a, b) + math.floor(9 * x[0])
float(x[0]) * x[1].item() * np.float64(x[2]) + sum(a.tolist()) + int(9 * x[3]) + divmod(x[4], 0.2)[1]
special.logsumexp(M, axis=0) + special.logsumexp(x, b=T) + special.softmax(M, 1) + special.log_softmax(M)
special.beta(a, b) + special.entr(a) + special.rel_entr(a, b) + special.huber(0.5, a) + special.loggamma(a)
special.voigt_profile(a, b, x[0]) + special.j0(a) * special.i1(b) + special.k0(a) + special.log1p(b)
stats.norm(x[0], x[1]).logpdf(T) + stats.gamma(2.0, scale=3).pdf(x) + stats.expon.pdf(x - 0.5)
stats.multivariate_normal.logpdf(M.T, x[:3], S) + stats.multivariate_normal(x[:3], S).pdf(C.T)
(np.exp(x[0] * FRAME[0]) / FRAME[1] - x).values + FRAME @ x + np.mean(FRAME[2] * x) + FRAME.values.dot(x)
((GAPS - x[0]) ** 2).sum() * np.mean(GAPS * x[1])
""".strip().splitlines()


def function(expression):
    names = dict(NAMES)
    exec(SETUP.format(expression), names)
    return names["f"]


def check_to_second_order(f, seed=1):
    """At a point near the recorded one, each derivative is the slope of the one before it."""
    rng = np.random.default_rng(seed)
    x0 = rng.uniform(0.1, 0.9, N)
    r = record(f, x0, verify=False)
    x, v = x0 + 1e-4 * rng.standard_normal(N), rng.standard_normal(N)
    w = rng.standard_normal(r.shape).ravel()

    def slopes(g):
        return np.transpose([np.ravel(g(x + h) - g(x - h)) / 2e-6 for h in 1e-6 * np.eye(N)])

    def close(got, want, tolerance=1e-10):
        assert_allclose(got, want, rtol=0, atol=tolerance * (1 + np.abs(want).max()))

    close(r(x), f(x))
    J = r.jacobian(x)
    close(J, slopes(f), 1e-7)
    close(r.jvp(x, v), J @ v)
    close(r.vjp(x, w), w @ J)
    close(r.jacobian(x, sparse=True).toarray(), J)
    H = r.hess(x, weights=w)
    close(H, slopes(lambda x: r.vjp(x, w)), 1e-7)
    close(r.hessp(x, v, weights=w), H @ v)
    close(r.hessp_at(x, weights=w)(v), H @ v)
    close(r.hess(x, sparse=True, weights=w).toarray(), H)
    return r


def elementwise_case(op):
    library = "np" if hasattr(np, op) else "special"
    own = {"where": "a > b, a**2, b**3", "arccosh": "1 + x", "zeta": "3, x"}
    own |= dict.fromkeys(["jv", "iv", "kv"], "1.5, x")
    call = f"{library}.{op}({own.get(op, 'x - 0.05' if len(rules.PARTIALS[op]) == 1 else 'a, b')})"
    return f"abs({call})" if op == "wofz" else call


@pytest.mark.parametrize("op", rules.PARTIALS)
def test_elementwise_rule(op):
    check_to_second_order(function(elementwise_case(op)))


@pytest.mark.parametrize("expression", CASES, ids=lambda text: text[:40])
def test_translation(expression):
    check_to_second_order(function(expression))


@pytest.mark.parametrize(
    "expression",
    [
        "(M.T @ M[:, :1])[:, 0] * x[:4]",
        "M[:1] @ C.T",
        "B @ C",
        "C[:, :2] @ B[0]",
        "B @ C[:, 0]",
        "C[0, :2] @ B",
        "M.cumsum(0)",
        "M.max(1)",
        "np.fft.fft(B, axis=1).real",
        "np.bincount([0, 2, 2, 1, 0, 0], weights=a * b)",
        "np.eye(12)[:5, ::-1] @ x**3",
        "SPARSE @ np.sin(x)",
    ],
)
def test_sparse_operation_on_its_own(expression):
    """In a sum with dense terms, a pattern that missed entries would go unseen."""
    r = check_to_second_order(function(f"np.concatenate([np.sin({expression}).ravel(), x, x])"))
    assert r.jacobian_pattern() is not None


def test_the_cases_reach_every_rule():
    reached = set()
    for expression in [*CASES, *map(elementwise_case, rules.PARTIALS)]:
        r = record(function(expression), T + 0.01 * np.sin(9 * T), verify=False)
        reached |= {node.op for node in graph.ancestors([r._trace.y])}
    assert not rules.RULES.keys() - reached


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distribution(name):
    family, shapes = CONTINUOUS[name], "".join(f"1 + x[{i}], " for i in range(2))
    shapes = shapes[: 10 * len(family.shapes)]
    methods = ["logpdf", "pdf"] + [m for m in ("cdf", "sf") if getattr(family, f"log_{m}")]
    data = "2 + b" if name == "pareto" else "0.1 + b"
    calls = [f"stats.{name}.{m}({data}, {shapes}x[3] / 10, scale=1 + x[4])" for m in methods]
    check_to_second_order(function(f"np.array([{', '.join(calls)}])"))


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distribution(name):
    shapes = {"binom": "5, a", "nbinom": "1 + b, a"}.get(name, "a")
    call = f"stats.{name}.pmf([0, 1, 1, 2, 7, -1], {shapes}) + stats.{name}.logpmf(1, {shapes})"
    check_to_second_order(function(call))

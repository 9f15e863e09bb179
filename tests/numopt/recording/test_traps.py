"""Never a wrong derivative, and never a broken program."""

import ctypes
import functools
import json
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

from numopt import NotRecordable, record

X0 = np.array([0.7, -0.4, 1.3, 0.2])
T = np.linspace(0, 1, 4)


def assert_right(f, x0=X0, args=()):
    """The recording has f's value and slopes at another point than its own."""
    r = record(f, x0, args)
    x = x0 + 0.01 * np.arange(1, len(x0) + 1)
    steps = 1e-6 * np.eye(len(x))
    slopes = [np.ravel(np.subtract(f(x + h, *args), f(x - h, *args))) / 2e-6 for h in steps]
    assert_allclose(r(x), f(x.copy(), *args), rtol=1e-12, atol=1e-14)
    assert_allclose(r.jacobian(x), np.transpose(slopes), rtol=1e-6, atol=1e-8)
    return r


# Branches


def test_a_branch_holds_only_on_its_side():
    r = record(lambda x: x[0] ** 2 if x[0] > x[1] else x[1] ** 3, [2.0, 1.0])
    assert r.holds([5.0, 1.0])
    assert_array_equal(r.grad([5.0, 1.0]), [10, 0])
    x, v = np.array([1.0, 2.0]), np.ones(2)
    assert not r.holds(x)
    for method in [r, r.grad, r.hess, r.jacobian, r.hessp_at, lambda x: r.hessp(x, v)]:
        with pytest.raises(NotRecordable, match=r"branch at .*test_traps.py:\d+"):
            method(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x > 0].sum(),
        lambda x: x[0] * [1, 2, 3, 4][np.argmin(x)],
        lambda x: x[0] * int(3 * x[1]),
        lambda x: x[0] * math.floor(x[1]),
        lambda x: x[0] * len(np.flatnonzero(x > 0)),
        lambda x: sorted(x)[0],
        lambda x: x[0] if np.all(x[:2] > -0.5) and np.any(x < 0) else x[1],
    ],
)
def test_each_way_to_branch_leaves_a_guard(f):
    assert not assert_right(f).holds(np.abs(X0))


def test_max_abs_and_masked_constants_need_no_guard():
    def f(x):
        y = x**3
        y[y < 0] = 0.0
        return max(1e-9, x[0]) + min(x) + abs(x[1]) + y.sum()

    assert_allclose(record(f, X0)(-X0), f(-X0))


def test_a_branch_for_one_exact_point_is_refused():
    with pytest.raises(NotRecordable, match="equal"):
        record(lambda x: x[1] + (0.0 if x[0] == 0 else math.sin(x[0])), [0.0, 1.0])


def test_a_path_through_an_exception_is_refused():
    def singular(x):
        try:
            return np.linalg.inv(np.diag(x)).sum()
        except np.linalg.LinAlgError:
            return x @ x

    def needs_a_buffer(x):
        try:
            return x @ x + memoryview(x)[0]
        except TypeError:
            return x @ x

    assert_right(singular)
    with pytest.raises(NotRecordable, match="LinAlgError"):
        record(singular, [0.0, 1.0])
    with pytest.raises(NotRecordable, match="catches"):
        record(needs_a_buffer, X0)


# Lost dependence


@functools.lru_cache
def cached(a):
    return a**2


class Hidden:
    def __init__(self, a):
        self.value = float(a) ** 2


@pytest.mark.parametrize(
    ("lose", "named"),
    [
        (lambda x: Hidden(x[0]).value, "float"),
        (lambda x: cached(x[0]), "cache"),
        (lambda x: np.frombuffer(x.tobytes())[0], "tobytes"),
        (lambda x: pickle.loads(pickle.dumps(x))[0], "pickling"),
        (lambda x: float(f"{x[0]:.17g}"), "text"),
        (lambda x: json.loads(str(x[0])), "text"),
        (lambda x: float("%.17g" % x[0]), "text"),  # noqa: UP031
        (lambda x: np.piecewise(T, [T > 0], [lambda t: t.mean() * x[0]])[1], "piecewise"),
        (lambda x: len(np.arange(0, x[0], 0.01)), "arange"),
        (lambda x: np.percentile(x, 30), "percentile"),
        (lambda x: round(x[0], 3), "round"),
        (lambda x: x.astype(np.float32)[0], "astype"),
        (lambda x: x.view(np.int64)[0] * 1e-18, "view"),
        (lambda x: ctypes.c_double(x[0]).value, "float"),
        (lambda x: x.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[0], "ctypes"),
        (lambda x: np.vectorize(math.exp)(x)[0], "plain array"),
        (lambda x: np.linalg.svd(x.reshape(2, 2))[1][0], "svd"),
        (lambda x: scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0], "float"),
        (lambda x: scipy.optimize.brentq(lambda t: t - x[0], -5, 5), "float"),
        (lambda x: (np.ma.array(T, mask=T > 0.5) * x).sum(), "array"),
        (lambda x: (x * pd.Series(T) * pd.Series(T, index=[3, 2, 1, 0])).sum(), "labels"),
        (lambda x: (x * pd.Series(T)).var(), "var"),
    ],
)
def test_a_lost_dependence_is_refused_with_its_line(lose, named):
    def f(x):
        return lose(x) + x @ x

    with pytest.raises(NotRecordable, match=rf"{named}.*test_traps.py:\d+") as refusal:
        record(f, X0)
    assert refusal.value.value == (None if named in ("text", "piecewise") else f(X0))


def test_fresh_noise_is_refused_and_frozen_noise_is_not():
    rng = np.random.default_rng(0)
    for noise in [lambda: rng.normal(), lambda: np.random.default_rng().normal()]:
        with pytest.raises(NotRecordable, match="random"):
            record(lambda x, noise: x @ x + 1e-6 * noise(), X0, (noise,))
    assert_right(lambda x: x @ np.random.default_rng(1).normal(size=4) * x[0])


def test_a_cache_that_is_hit_is_refused_and_one_that_is_missed_is_not():
    last = {}

    def expensive(x):
        if "x" not in last or not np.array_equal(x, last["x"]):
            last.update(x=x.copy(), value=np.sum(np.sin(x)))
        return last["value"]

    assert_right(lambda x: expensive(x) + x @ x)
    expensive(X0)
    with pytest.raises(NotRecordable, match="equal"):
        record(lambda x: expensive(x) + x @ x, X0)


def test_data_are_those_of_the_moment_of_their_use():
    data = np.ones(4)

    def f(x):
        scratch = data.copy()
        first = x * scratch
        scratch += 1
        return first @ (x * scratch)

    r = assert_right(f)
    data[:] = 5
    assert_allclose(r.grad(X0), 4 * X0)


# Views and writes


def through_a_view(x):
    A = np.zeros((2, 4))
    row, column = A[0], A.T[1]
    row[:] = x**2
    A[1] = np.sin(x)
    column *= x[0]
    A[1][2] = row[1]
    return A.ravel() * column[1]


def into_x(x):
    tail = x[2:]
    x[3] *= x[0]
    x += 1
    return tail * x[:2]


def overlapping(x):
    y = x * 2
    y[1:] = y[:-1]
    y[1:3] += y[2:] * x[0]
    y[[0, 0]] = x[2:]
    y[[1, 1]] += x[0]
    return y


def copies_are_not_views(x):
    A = np.outer(x, x)
    flat, copy, alias = A.T.ravel(), A.flatten(), np.asarray(A)
    A[0, 1] = 0
    return flat * copy + alias.reshape(-1)


def recurrence(x):
    u = np.empty((5, 2))
    u[0] = x[:2]
    for k in range(4):
        u[k + 1] = u[k] + x[2] * np.cos(u[k, ::-1])
        u[k, 0] += x[3]
    return u


def in_blocks(x):
    u = np.zeros((4, 4))
    u[1:3, 1:3] = x.reshape(2, 2)
    inner = u[1:-1][:, 1:-1]
    for _ in range(2):
        inner += (u[2:, 1:-1] + u[:-2, 1:-1]) ** 2
        u[0][1] = u[2][2]
        u[::-1, 2] *= x[0]
    return u


def with_out(x):
    y, z = np.ones(4), np.zeros(4)
    np.multiply(x, x, out=y)
    np.exp(y, y)
    np.divide(x, T, out=z, where=T > 0)
    np.add.at(z, [0, 0, 3], x[:3])
    K = np.outer(y, z)
    np.fill_diagonal(K, x[0])
    K.flat[::3] += x[1]
    y.sort()
    return K * y


def some_fixed(x, base=T):
    p = base.copy()
    p[[0, 2]] = x[:2]
    y = 0 * T
    y += p * x
    return y**2


def masked(x):
    y = np.zeros_like(x)
    positive = x > 0
    y[positive] = np.log(x[positive])
    y[~positive] = x[0]
    y[x > 9] = x[x > 9] ** 2
    positive &= x < 1
    positive[0] = False
    return np.where(positive, y**2, y)


def complex_parts(x):
    z = np.zeros(2, complex)
    z[0] = x[0]
    z[1] = x[1] + 1j * x[2]
    z *= z
    return np.concatenate([z.real, z.imag])


@pytest.mark.parametrize(
    "f",
    [through_a_view, into_x, overlapping, copies_are_not_views, recurrence, with_out]
    + [in_blocks, some_fixed, masked, complex_parts],
)
def test_writes_reach_every_view(f):
    x0 = X0.copy()
    assert_right(f, x0)
    assert_array_equal(x0, X0)


def test_a_work_array_from_outside_is_followed_and_a_hidden_alias_is_refused():
    work = np.zeros(4)
    alias = work[::-1]

    def f(x, read):
        work[:] = x**2
        return read() @ x

    assert_right(f, args=(lambda: work,))
    with pytest.raises(NotRecordable, match="outside"):
        record(f, X0, (lambda: alias,))


def test_a_write_to_integers_is_refused():
    def f(x):
        y = np.array([0, 0])
        y[0] = 10 * x[0]
        return y @ x[:2]

    with pytest.raises(NotRecordable, match="write"):
        record(f, X0)


def test_results_do_not_share_memory_with_the_recording():
    r = record(lambda x: T @ x, X0)
    r.grad(X0)[:] = 7
    assert_array_equal(r.grad(X0), T)
    x, v = X0.copy(), np.ones(4)
    product = record(lambda x: np.sum(x**3), X0).hessp_at(x)
    x[:] = 0
    product(v)[:] = 7
    assert_allclose(product(v), 6 * X0)
    assert_array_equal(v, 1)


# NaN from branches that were not taken


def test_where_hides_the_nan_of_its_other_branch():
    with np.errstate(invalid="ignore"):
        r = record(lambda x: np.where(x > 0, x * np.sqrt(x), x**2).sum(), [4.0, -1.0])
    for _ in range(2):
        assert_allclose(r.grad([4.0, -1.0]), [3, -2])
        assert_allclose(r.hess([4.0, -1.0]), np.diag([3 / 8, 2]))
        assert_allclose(r.hessp_at([4.0, -1.0])(np.ones(2)), [3 / 8, 2])


def test_where_hides_a_division_by_zero_in_the_data():
    with np.errstate(divide="ignore"):
        r = assert_right(lambda x: np.where(T > 0, x / T, 0).sum())
    assert_allclose(r.grad(X0), [0, *1 / T[1:]])


def test_a_norm_at_zero():
    zero = np.zeros(3)
    assert_array_equal(record(np.linalg.norm, zero).grad(zero), 0)
    for square in [lambda x: np.linalg.norm(x) ** 2, lambda x: np.sum(np.abs(x) ** 2)]:
        assert_allclose(record(square, zero).hess(zero), 2 * np.eye(3))
    assert_right(lambda x: np.sqrt((x[:, None] - x) ** 2).sum())
    assert_right(lambda x: x[0] * T ** x[2])


def test_a_true_nan_or_infinity_stays():
    r = record(lambda x: np.sqrt(x).sum(), [1.0, 1.0])
    assert_array_equal(r.grad([0.0, -1.0]), [np.inf, np.nan])


# The user's program

calls = 0
latest = None


def counted(x):
    global calls, latest
    calls += 1
    latest = x.copy()
    return math.exp(x[0]) * calls_so_far() ** 0


def calls_so_far():
    return calls


def test_globals_are_written_and_nothing_is_patched():
    before = calls
    record(counted, X0)
    assert calls == before + 1
    assert type(latest) is np.ndarray
    assert counted.__globals__["math"] is math


@pytest.mark.parametrize("recordable", [True, False])
def test_logs_and_counters_are_as_after_one_real_call(recordable):
    count, best, log, kept = 0, np.zeros(4), [], []

    def f(x):
        nonlocal count, best
        count += 1
        value = float(x @ x) if recordable else Hidden(x[0]).value
        best = x.copy()
        log.append({"f": value, "x": np.round(x, 1).tolist()})
        kept.append(x)
        return value

    try:
        value = record(f, X0).value
    except NotRecordable as refusal:
        value = refusal.value
    assert count == 1
    assert json.loads(json.dumps(log)) == [{"f": value, "x": X0.tolist()}]
    assert type(best) is type(kept[0]) is np.ndarray
    assert_array_equal([best, kept[0]], [X0, X0])


def test_printing_is_harmless_and_costs_a_call_to_verify(capsys):
    def f(x):
        print(x, f"{x[0]:.2f}", "%g" % x[1])  # noqa: UP031
        return x @ x

    f(X0)
    line = capsys.readouterr().out
    record(f, X0, verify=False)
    assert capsys.readouterr().out == line
    assert_allclose(record(f, X0).grad(X0), 2 * X0)
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_a_stand_in_that_stays_hidden_acts_as_its_array():
    class Box:
        __slots__ = ("x",)

    box = Box()

    def f(x):
        box.x = 2 * x
        return x @ x

    record(f, X0)
    kept = box.x
    assert isinstance(kept, np.ndarray)
    assert type(kept + 1) is type(np.sin(kept)) is type(kept[:2]) is np.ndarray
    assert_array_equal(pickle.loads(pickle.dumps(kept)), 2 * X0)
    assert (repr(kept), kept.tolist(), float(kept[0])) == (repr(2 * X0), list(2 * X0), 1.4)
    assert_right(lambda x: (kept * x) @ (x + kept) + kept.dot(x))


@dataclass
class Model:
    rate: object
    calls: int = 0

    @property
    def grid(self):
        return np.zeros(4)

    def predict(self, x):
        out = self.grid
        for i in range(4):
            out[i] = self.rate(x[i])
        return out

    def __call__(self, x, scale):
        self.calls += 1
        self.last = x
        return scale * self.predict(x)


def test_names_are_rebound_through_every_kind_of_wrapper():
    model = Model(lambda a: math.exp(max(a, 0.0)))
    parts = {"terms": [functools.partial(model, scale=2.0), model.predict]}

    def unpack(f):
        return lambda x: f({"w": x.reshape(2, 2)})

    def power(a, k):
        from math import cos

        return a * power(a, k - 1) if k else cos(a)

    f = unpack(
        lambda p: sum(term(p["w"].ravel()) for term in parts["terms"]) * power(p["w"][0, 0], 2)
    )
    record(f, X0)
    assert (model.calls, type(model.last)) == (1, np.ndarray)
    assert_right(f)


def test_tests_of_type_go_as_in_a_real_call():
    def f(x):
        a = float(x[0])
        assert isinstance(x, np.ndarray) and type(x) is np.ndarray and not np.isscalar(x)
        assert isinstance(a, float) and type(a) is float and np.isscalar(a)
        assert x.dtype == float and np.ones(2, dtype=np.float64).dtype == np.float64
        return a * x.astype(float).sum()

    assert_right(f)


def test_an_error_of_the_function_passes_as_it_is():
    with pytest.raises(ValueError, match="math domain"):
        record(lambda x: math.log(x[1]), X0)


def test_a_long_loop_is_given_up_in_its_one_call():
    calls = []

    def f(x):
        calls.append(1)
        total = x[0]
        for _ in range(500_000):
            total = 0.5 * total + 1.0
        return total

    with pytest.raises(NotRecordable, match=r"more than \d+ operations"):
        record(f, X0)
    assert calls == [1]


def test_a_solve_inside_the_function_is_refused():
    def f(x):
        return scipy.optimize.minimize(lambda y: (y[0] - x[0]) ** 2 + x[1], [0.0]).fun

    with pytest.raises(NotRecordable):
        record(f, X0)
    with pytest.raises(NotRecordable):
        record(lambda x: record(lambda y: y @ (y * x), X0).grad(X0) @ x, X0)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="vector"):
        record(np.sum, np.ones((2, 2)))
    r = record(np.sin, X0)
    with pytest.raises(ValueError, match="shape"):
        r(np.ones(5))
    with pytest.raises(ValueError, match="jacobian"):
        r.grad(X0)
    with pytest.raises(ValueError, match="4 weights"):
        r.vjp(X0, [1.0])
    for f in [lambda x: None, lambda x: 1j * x, lambda x: 3.0, lambda x: (x[0], x)]:
        with pytest.raises(NotRecordable):
            record(f, X0)


def test_only_numpy_is_recorded(on):
    x0 = on(X0)
    if type(x0) is np.ndarray:
        assert_allclose(record(lambda x: x @ x, x0).grad(x0), 2 * X0)
    else:
        with pytest.raises(NotRecordable, match="NumPy"):
            record(lambda x: x @ x, x0)

"""Every public entry point gives on CuPy what it gives on NumPy, or says what to do instead."""

import inspect

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import nn
import numopt
from numopt import plot
from numopt.backend import to_device, to_numpy
from numopt.functions import rosenbrock

pytestmark = pytest.mark.cupy

RNG = np.random.default_rng(0)
T = np.linspace(0, 4, 20)
ROWS = RNG.uniform(1, 3, (4, 1)) * np.exp(-T) + RNG.normal(0, 0.02, (4, 20))
H, G, START = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, -2.0]), np.array([-1.2, 1.0])
NET = nn.Sequential([nn.Conv2D(2), nn.ReLU(), nn.MaxPool2D(), nn.Dense(3)], (4, 4, 1))
IMAGES, LABELS = RNG.random((24, 4, 4, 1), np.float32), np.arange(24) % 3


def bowl(x):
    return (x[0] - 1) ** 2 + 2 * (x[1] + x[0]) ** 2 + 0.1 * x[1] ** 4


def decay(t, a, k):
    return a * np.exp(-k * t)


def misfit(on):
    t, y = on(T), on(ROWS[0])
    return lambda p: decay(t, *p) - y


def fields(result, *names):
    return [getattr(result, name) for name in names]


def newton(on, **more):
    return numopt.minimize(
        rosenbrock, on(START), (), "newton", rosenbrock.grad, rosenbrock.hess, **more
    )


def lines(ax):
    return [line.get_xydata() for line in ax.lines] + [len(ax.collections)]


def fitted(on):
    return numopt.fit(decay, on(T), on(ROWS[0]), [1, 1])


def trained(on, **more):
    return nn.train(NET, on(IMAGES), on(LABELS), "newton-cg", 2, progress=False, **more)


def products(on):
    objective, w = nn.Objective(NET, on(IMAGES), on(LABELS)), on(NET.init())
    return [
        objective.value_and_grad(w)[1],
        objective.gauss_newton(w) @ w,
        objective.subset([3, -1]).value(w),
    ]


# Each takes the function that puts an array in its place. A name starts with its entry point.
CALLS = {
    "minimize": lambda on: fields(numopt.minimize(bowl, on(START)), "x", "fun", "hess_inv"),
    "minimize, complex step": lambda on: [numopt.minimize(bowl, on(START), jac="cs").x],
    "minimize, bounded": lambda on: [
        (result := numopt.minimize(bowl, on(START), bounds=[(-2, 0.5), (None, None)])).x,
        result.hess_inv.todense(),
    ],
    "minimize, named": lambda on: [
        numopt.minimize(lambda p: bowl(p["x"]), {"x": on(START)}).x["x"]
    ],
    "minimize, with noise": lambda on: [
        numopt.minimize(bowl, on(START), options={"noise_level": 1e-13}).x
    ],
    "minimize, on a kink": lambda on: [
        numopt.minimize(lambda x: abs(x[0] - x[1]) + (x[0] - 1) ** 2 / 4 + x[1] ** 2, on(G)).fun
    ],
    "minimize, with a strategy": lambda on: [
        numopt.minimize(
            rosenbrock, on(START), (), "trust-ncg", rosenbrock.grad, scipy.optimize.BFGS()
        ).x
    ],
    "iterate": lambda on: [state.x for state in numopt.iterate(rosenbrock, on(START))][:4],
    "compare": lambda on: [
        result.x for result in numopt.compare(rosenbrock, on(START), ["newton", "bfgs"]).values()
    ],
    "as_scipy_method": lambda on: [numopt.as_scipy_method("newton")(rosenbrock, on(START)).x],
    "check_derivatives": lambda on: [
        bool(numopt.check_derivatives(rosenbrock, on(START), jac=jac))
        for jac in (rosenbrock.grad, lambda x: 2 * rosenbrock.grad(x))
    ],
    "cg": lambda on: numopt.cg(on(H), on(G)),
    "solve_subproblem": lambda on: [
        numopt.solve_subproblem(on(H), on(G), 0.3, method).step
        for method in ("exact", "steihaug", "gltr", "dogleg")
    ],
    "least_squares": lambda on: fields(numopt.least_squares(misfit(on), on(G**2)), "x", "jac"),
    "least_squares, of a list": lambda on: [
        numopt.least_squares(lambda x: [x[0] - 1, x[1] * x[0] - 2, x[1] - 1.9], on(G**2)).x
    ],
    "least_squares, complex step": lambda on: [numopt.least_squares(misfit(on), on(G**2), "cs").x],
    "least_squares, robust": lambda on: [
        numopt.least_squares(misfit(on), on(G**2), bounds=(0, 5), loss="soft_l1", f_scale=0.01).x
    ],
    "curve_fit": lambda on: numopt.curve_fit(decay, on(T), on(ROWS[0]), sigma=on(1 + T)),
    "fit": lambda on: [(fit := fitted(on)).x, fit.cov, fit.predict([1.0, 2.0]), len(str(fit))],
    "curve_fit_batch": lambda on: fields(
        numopt.curve_fit_batch(decay, on(T), on(ROWS)), "x", "cov"
    ),
    "mle": lambda on: fields(numopt.mle(bowl, on(START)), "x", "cov"),
    "minimize_batch": lambda on: [numopt.minimize_batch(lambda x: bowl(x.T), on(H)).x],
    "plot.subproblem": lambda on: lines(plot.subproblem(on(H), on(G), 0.3)),
    "plot.paths": lambda on: lines(
        plot.paths(rosenbrock, newton(on, options={"return_all": True}))
    ),
    "plot.convergence": lambda on: [
        len(plot.convergence(newton(on, options={"history": True})).lines)
    ],
    "plot.fit": lambda on: lines(np.ravel(plot.fit(fitted(on)))[0]),
    "nn.Objective": products,
    "nn.train": lambda on: [trained(on).x],
    "nn.train, validated on the host": lambda on: [trained(on, validation=(IMAGES, LABELS)).x],
    "nn.accuracy": lambda on: [nn.accuracy(NET, on(NET.init()), on(IMAGES), on(LABELS))],
}
REFUSED = {
    "record": lambda on: numopt.record(bowl, on(START)),
    "minimize, by SciPy": lambda on: numopt.minimize(bowl, on(START), method="nelder-mead"),
}


def on_gpu(values):
    return to_device(np.asarray(values), "cuda")


@pytest.mark.parametrize("name", CALLS)
def test_cupy_gives_what_numpy_gives(need_gpu, name):
    need_gpu()
    tolerance = 2e-3 if name.startswith("nn") else 1e-4
    for actual, expected in zip(CALLS[name](on_gpu), CALLS[name](np.asarray), strict=True):
        assert_allclose(to_numpy(actual), np.asarray(expected), rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_run_on_cupy_says_what_to_do(need_gpu, name):
    need_gpu()
    REFUSED[name](np.asarray)
    with pytest.raises((TypeError, numopt.NotRecordable), match=r"cupy\.asnumpy"):
        REFUSED[name](on_gpu)


def test_every_function_of_numopt_is_compared():
    functions = {name for name in numopt.__all__ if inspect.isfunction(getattr(numopt, name))}
    assert functions - {"source"} <= {name.split(",")[0] for name in CALLS | REFUSED}


@pytest.mark.parametrize(
    "call",
    [
        lambda: numopt.minimize(lambda x: ((x - G) ** 2).sum(), on_gpu(START)),
        lambda: numopt.least_squares(lambda x: x - G, on_gpu(START)),
        lambda: numopt.curve_fit(lambda t, a: a * t + T, on_gpu(T), on_gpu(T)),
    ],
)
def test_host_data_inside_a_function_are_explained(need_gpu, call):
    need_gpu()
    with pytest.raises(TypeError, match=r"cupy\.asarray"):
        call()

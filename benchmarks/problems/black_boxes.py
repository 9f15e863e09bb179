"""Jobs that cannot be recorded, and so need differences. All the data are synthetic."""

import ctypes
import math

import numba
import numpy as np
import scipy.optimize
from problems.job import collect
from scipy import integrate

JOBS = []
job = collect(JOBS)


@job
def epidemic(rng):
    def infected(t, beta, gamma):
        def rates(t, y):
            s, i = y
            return [-beta * s * i, beta * s * i - gamma * i]

        return integrate.solve_ivp(
            rates, (0, t[-1]), [0.99, 0.01], t_eval=t, rtol=1e-6, atol=1e-9
        ).y[1]

    t = np.arange(60.0)
    y = infected(t, 0.45, 0.12) + 0.005 * rng.standard_normal(t.size)
    return "curve_fit", infected, [0.3, 0.2], {"xdata": t, "ydata": y}, 0.001686946073


@job
def predator_prey(rng):
    t = np.linspace(0, 12, 40)

    def populations(p):
        a, b, c, d = p[:4]
        return integrate.odeint(
            lambda y, t: [y[0] * (a - b * y[1]), y[1] * (d * y[0] - c)], p[4:], t
        )

    counts = populations([1.0, 0.4, 0.8, 0.2, 6, 2]) + 0.1 * rng.standard_normal((40, 2))
    return (
        "least_squares",
        lambda p: (populations(p) - counts).ravel(),
        [0.9, 0.35, 0.9, 0.25, 5.5, 2.2],
        {},
        0.7169900261,
    )


@job
def normalized_by_quadrature(rng):
    data = np.concatenate([rng.normal(-1, 0.5, 120), rng.normal(1, 0.5, 180)])

    def nll(p):
        def potential(x):
            return p[0] * x + p[1] * x**2 + np.exp(p[2]) * x**4

        mass = integrate.quad(lambda x: np.exp(-potential(x)), -4, 4)[0]
        return np.mean(potential(data)) + np.log(mass)

    return "minimize", nll, [0.0, 0.0, 0.0], {}, 1.367822053


@job
def diode(rng):
    def log_current(volts, log_leak, ideality, resistance):
        def solve(v):
            def excess(log_i):
                i = math.exp(log_i)
                return 0.02585 * ideality * math.log1p(i / math.exp(log_leak)) + i * resistance - v

            return scipy.optimize.brentq(excess, -60, 10)

        return np.array([solve(v) for v in volts])

    volts = np.linspace(0.2, 1.2, 25)
    y = log_current(volts, -20, 1.7, 4.0) + 0.02 * rng.standard_normal(volts.size)
    return "curve_fit", log_current, [-18.0, 2.0, 2.0], {"xdata": volts, "ydata": y}, 0.007342518644


@job
def compiled_garch(rng):
    returns, variance = np.empty(1500), 1.0
    for k in range(returns.size):
        returns[k] = math.sqrt(variance) * rng.standard_normal()
        variance = 0.1 + 0.12 * returns[k] ** 2 + 0.78 * variance

    @numba.njit
    def nll(p, returns):
        variance, total = returns.var(), 0.0
        for r in returns:
            total += np.log(variance) + r * r / variance
            variance = p[0] + p[1] * r * r + p[2] * variance
        return 0.5 * total

    keywords = {"args": (returns,), "bounds": [(1e-4, 2), (0, 1), (0, 0.99)]}
    return "minimize", nll, np.array([0.3, 0.2, 0.5]), keywords, 708.7118683


@job
def foreign_library(rng):
    @numba.cfunc("float64(CPointer(float64), intc)")
    def pendulum_lattice(x, n):
        total = (x[0] ** 2 + (x[n - 1] - 3) ** 2) * 2
        for i in range(n - 1):
            total += 2 * (x[i + 1] - x[i]) ** 2 + 0.3 * (1 - math.cos(x[i]))
        return total

    def energy(x):
        x = np.ascontiguousarray(x, dtype=np.float64)
        return pendulum_lattice.ctypes(x.ctypes.data_as(ctypes.POINTER(ctypes.c_double)), x.size)

    return "minimize", energy, np.zeros(15), {}, 3.235825378


@job
def six_decimals(rng):
    def drag(x):
        a, b, c, d = x
        exact = (a - 1.2) ** 2 + 3 * (b - 0.5 * a) ** 2 + math.cosh(c + 0.4) + (d - a * c) ** 2
        return round(float(exact), 6)

    return "minimize", drag, [0.5, 1.0, 1.0, 0.5], {}, 1.0


@job
def compiled_control(rng):
    @numba.njit
    def cost(force):
        position, speed, total = 1.5, 0.0, 0.0
        for u in force:
            for _ in range(10):
                speed += 0.01 * ((1 - position**2) * speed - position + u)
                position += 0.01 * speed
            total += 0.1 * (position**2 + speed**2 + u**2)
        return total

    return "minimize", cost, np.zeros(60), {}, 5.376901734

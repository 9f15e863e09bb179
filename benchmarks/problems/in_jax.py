"""The jobs as a user of JAX would write them, with their compiled derivatives fed to SciPy.

Most need only JAX's names in place of NumPy's. The others are rewritten here, without assignment
to arrays or pandas, and with their loops as array operations or scans, which compile faster.
"""

from dataclasses import replace
from types import FunctionType

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax.experimental.sparse import BCOO
from jax.scipy import special, stats

jax.config.update("jax_enable_x64", True)
NAMES = {"np": jnp, "stats": stats, "special": special}
NAMES |= {"gammaln": special.gammaln, "logsumexp": special.logsumexp}
REWRITTEN = {}


def solve(job):
    """Like `job.solve`. The functions are new at each call, so each call compiles them."""
    f, args = function_of(job), job.keywords.get("args", ())
    keywords = {name: value for name, value in job.keywords.items() if name != "args"}
    if job.kind == "minimize":
        both = on_arrays(jax.value_and_grad(lambda x: f(x, *args)))
        return replace(job, function=both, keywords=keywords | {"jac": True}).solve(scipy.optimize)

    def vector(x):
        return f(keywords["xdata"], *x) if job.kind == "curve_fit" else f(x, *args)

    value, jacobian = on_arrays(vector), on_arrays(jax.jacfwd(vector))
    if job.kind == "curve_fit":
        keywords["jac"] = lambda _, *x: jacobian(np.array(x))
        job = replace(job, function=lambda _, *x: value(np.array(x)), keywords=keywords)
        return job.solve(scipy.optimize)
    return replace(job, function=value, keywords=keywords | {"jac": jacobian}).solve(scipy.optimize)


def on_arrays(f):
    compiled = jax.jit(f)
    return lambda x: jax.device_get(compiled(x))


def function_of(job):
    f = job.function
    if job.name not in REWRITTEN:
        return FunctionType(f.__code__, f.__globals__ | NAMES, None, f.__defaults__, f.__closure__)
    data = [cell.cell_contents for cell in f.__closure__ or ()]
    data = dict(zip(f.__code__.co_freevars, data, strict=True))
    return lambda *arguments: REWRITTEN[job.name](*arguments, **data)


def rewritten(f):
    """It has the name of its job, and gets the variables of the job's closure as keywords."""
    REWRITTEN[f.__name__] = f
    return f


@rewritten
def censored_weibull(params, df):
    arm, time, died = (df[name].to_numpy(float) for name in ("arm", "time", "died"))
    k, scale = jnp.exp(params[0]), jnp.exp(params[1] + params[2] * arm)
    z = time / scale
    return -jnp.sum(died * (jnp.log(k / scale) + (k - 1) * jnp.log(z)) - z**k)


@rewritten
def gaussian_process(theta, X, y):
    Z = X / jnp.exp(theta[2:])
    d2 = ((Z[:, None, :] - Z[None, :, :]) ** 2).sum(-1)
    K = jnp.exp(2 * theta[0] - 0.5 * d2) + (jnp.exp(2 * theta[1]) + 1e-8) * np.eye(len(X))
    L = jnp.linalg.cholesky(K)
    alpha = jax.scipy.linalg.cho_solve((L, True), y)
    return 0.5 * alpha @ y + jnp.log(jnp.diag(L)).sum() + 0.5 * len(y) * np.log(2 * np.pi)


@rewritten
def box_three_dimensional(x):
    t = 0.1 * np.arange(1, 11)
    r = jnp.exp(-t * x[0]) - jnp.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))
    return r @ r


@rewritten
def logistic_regression(w, X, y, lam, sigmoid):
    p = jnp.clip(jax.nn.sigmoid(w[0] + X @ w[1:]), 1e-12, 1 - 1e-12)
    return -jnp.mean(y * jnp.log(p) + (1 - y) * jnp.log(1 - p)) + lam * jnp.sum(w[1:] ** 2)


@rewritten
def rosenbrock_loop(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@rewritten
def eight_peaks(x, *params):
    height, centre, width = jnp.array(params[:-1]).reshape(-1, 3).T
    return jnp.exp(-(((x[:, None] - centre) / width) ** 2) / 2) @ height + params[-1]


@rewritten
def global_decays(p, t, curves):
    shapes = jnp.stack([jnp.exp(-t / p[0]), jnp.exp(-t / p[1]), np.ones_like(t)])
    return (p[2:].reshape(-1, 3) @ shapes - np.array(curves)).ravel()


@rewritten
def robot_arm(angles, links):
    heading, links = jnp.cumsum(angles), np.array(links)
    end = jnp.array([links @ jnp.cos(heading), links @ jnp.sin(heading), heading[-1]])
    miss = end - np.array([4.0, 5.0, np.pi / 2])
    return 10 * miss @ miss + angles @ angles


@rewritten
def minimal_surface(inside, h, m, s):
    edge = 0.5 * np.sin(np.pi * s)
    z = jnp.vstack([edge, jnp.pad(inside.reshape(m, m), ((0, 0), (1, 1))), edge])
    zx = (z[1:, :-1] - z[:-1, :-1]) / h
    zy = (z[:-1, 1:] - z[:-1, :-1]) / h
    return h * h * jnp.sqrt(1 + zx**2 + zy**2).sum()


@rewritten
def broyden_tridiagonal(x):
    padded = jnp.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


@rewritten
def holt_smoothing(params, sales):
    alpha, beta, level, trend = params

    def step(state, y):
        level, trend = state
        new_level = alpha * y + (1 - alpha) * (level + trend)
        return (new_level, beta * (new_level - level) + (1 - beta) * trend), y - level - trend

    return jnp.sum(jax.lax.scan(step, (level, trend), sales)[1] ** 2)


@rewritten
def steered_car(u, dt, steps):
    def step(state, control):
        (x, y, heading, speed), (throttle, steer) = state, control
        x, y = x + dt * speed * jnp.cos(heading), y + dt * speed * jnp.sin(heading)
        state = x, y, heading + dt * speed * steer, speed + dt * throttle
        return state, 0.1 * throttle**2 + 0.5 * steer**2 + (y - 1) ** 2

    (x, _, heading, _), costs = jax.lax.scan(step, (0.0, 0.0, 0.0, 1.0), u.reshape(steps, 2))
    return costs.sum() + 10 * ((x - 5) ** 2 + heading**2)


@rewritten
def item_response(params, correct, questions, students):
    ability, difficulty, log_slope = jnp.split(params, [students, students + questions])
    logit = jnp.exp(log_slope) * (ability[:, None] - difficulty)
    fit = jnp.sum(jnp.logaddexp(0, logit) - correct * logit)
    return fit + 0.5 * ability @ ability + 0.1 * difficulty @ difficulty + log_slope @ log_slope


@rewritten
def bratu_equation(u, lam, laplacian):
    return BCOO.from_scipy_sparse(laplacian) @ u - lam * jnp.exp(u)


@rewritten
def lennard_jones(flat):
    positions = flat.reshape(-1, 3)
    i, j = np.triu_indices(len(positions), k=1)
    r = jnp.linalg.norm(positions[i] - positions[j], axis=1)
    return jnp.sum(4 * (r**-12 - r**-6))


@rewritten
def hanging_chain(q, beads, rest, stiffness, weight):
    x = jnp.pad(q[:beads], 1, constant_values=(0.0, 10.0))
    y = jnp.pad(q[beads:], 1, constant_values=(0.0, 1.0))
    length = jnp.sqrt(jnp.diff(x) ** 2 + jnp.diff(y) ** 2)
    return 0.5 * stiffness * jnp.sum((length - rest) ** 2) + weight * jnp.sum(y)

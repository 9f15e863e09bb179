"""Jobs written as scientists and students write them, on which the defaults were tuned.

The functions are uneven in style on purpose. All the data are synthetic.
"""

import math

import numpy as np
import pandas as pd
from problems.job import collect
from scipy import stats
from scipy.special import gammaln, logsumexp

JOBS = []
job = collect(JOBS)


# Fewer than 10 variables


@job
def censored_weibull(rng):
    treated = rng.integers(0, 2, 300)
    life, study_end = 10 * np.exp(0.5 * treated) * rng.weibull(1.6, 300), rng.uniform(5, 30, 300)
    df = pd.DataFrame(
        {"time": np.minimum(life, study_end), "died": life < study_end, "arm": treated}
    )

    def nll(params, df):
        log_shape, intercept, effect = params
        k = np.exp(log_shape)
        scale = np.exp(intercept + effect * df["arm"])
        z = df["time"] / scale
        log_hazard = np.log(k / scale) + (k - 1) * np.log(z)
        return -(df["died"] * log_hazard - z**k).sum()

    return "minimize", nll, [0.0, 2.0, 0.0], {"args": (df,)}


@job
def gaussian_mixture(rng):
    data = np.concatenate(
        [rng.normal(-3, 0.8, 150), rng.normal(0.5, 0.6, 200), rng.normal(4, 1.2, 150)]
    )

    def nll(theta):
        mu, sigma = theta[:3], np.exp(theta[3:6])
        logits = np.append(theta[6:], 0.0)
        log_w = logits - logsumexp(logits)
        log_p = stats.norm.logpdf(data[:, None], loc=mu, scale=sigma)
        return -np.sum(logsumexp(log_p + log_w, axis=1))

    return "minimize", nll, np.array([-2.0, 0, 3, 0, 0, 0, 0, 0])


@job
def gaussian_process(rng):
    X = rng.uniform(0, 5, (60, 2))
    y = np.sin(1.5 * X[:, 0]) + 0.5 * np.cos(0.8 * X[:, 1]) + 0.1 * rng.standard_normal(60)

    def neg_log_marginal(theta, X, y):
        amplitude, noise = np.exp(theta[0]), np.exp(theta[1])
        Z = X / np.exp(theta[2:])
        d2 = ((Z[:, None, :] - Z[None, :, :]) ** 2).sum(-1)
        K = amplitude**2 * np.exp(-0.5 * d2) + (noise**2 + 1e-8) * np.eye(len(X))
        L = np.linalg.cholesky(K)
        alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
        return 0.5 * y.dot(alpha) + np.log(np.diag(L)).sum() + 0.5 * len(y) * np.log(2 * np.pi)

    return "minimize", neg_log_marginal, np.array([0.0, -1, 0, 0]), {"args": (X, y)}


@job
def box_three_dimensional(rng):
    def box(x):
        total = 0.0
        for i in range(1, 11):
            t = 0.1 * i
            r = (
                math.exp(-t * x[0])
                - math.exp(-t * x[1])
                - x[2] * (math.exp(-t) - math.exp(-10 * t))
            )
            total += r * r
        return total

    return "minimize", box, [0.0, 10.0, 20.0]


@job
def student_t_line(rng):
    x = np.linspace(0, 10, 200)
    y = 1.5 + 0.7 * x + 0.5 * rng.standard_t(3, x.size)

    def nll(p):
        a, b, scale, dof = p
        return -np.sum(stats.t.logpdf(y, dof, loc=a + b * x, scale=scale))

    bounds = [(None, None), (None, None), (1e-3, None), (1, 100)]
    return "minimize", nll, [0.0, 1.0, 1.0, 5.0], {"bounds": bounds}


@job
def tilted_spot(rng):
    def spot(xy, amplitude, x0, y0, sx, sy, theta, offset):
        x, y = xy
        u = (x - x0) * np.cos(theta) + (y - y0) * np.sin(theta)
        v = -(x - x0) * np.sin(theta) + (y - y0) * np.cos(theta)
        return (offset + amplitude * np.exp(-(u**2) / (2 * sx**2) - v**2 / (2 * sy**2))).ravel()

    xy = np.array(np.meshgrid(np.arange(40.0), np.arange(40.0)))
    image = spot(xy, 120, 18.3, 21.6, 5.5, 3.0, 0.5, 10) + 3 * rng.standard_normal(1600)
    return "curve_fit", spot, [100.0, 20, 20, 5, 4, 0.2, 5], {"xdata": xy, "ydata": image}


# From 10 to 300 variables


@job
def logistic_regression(rng):
    X = rng.standard_normal((600, 30)) + 0.5 * rng.standard_normal((600, 1))
    y = (rng.random(600) < 1 / (1 + np.exp(-X @ rng.normal(0, 0.4, 30)))).astype(int)

    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    def cost(w, X, y, lam):
        p = np.clip(sigmoid(w[0] + np.dot(X, w[1:])), 1e-12, 1 - 1e-12)
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)) + lam * np.sum(w[1:] ** 2)

    return "minimize", cost, np.zeros(31), {"args": (X, y, 1e-3)}


@job
def poisson_league(rng):
    teams = 20
    games = pd.DataFrame(
        [(i, j) for i in range(teams) for j in range(teams) if i != j], columns=["home", "away"]
    )
    attack, defence = rng.normal(0, 0.3, (2, teams))
    games["home_goals"] = rng.poisson(np.exp(0.3 + attack[games.home] - defence[games.away]))
    games["away_goals"] = rng.poisson(np.exp(attack[games.away] - defence[games.home]))

    def nll(params):
        attack, defence, advantage = params[:teams], params[teams:-1], params[-1]
        home, away = games["home"].values, games["away"].values
        total = 0
        for goals, rate in [
            (games["home_goals"].values, np.exp(advantage + attack[home] - defence[away])),
            (games["away_goals"].values, np.exp(attack[away] - defence[home])),
        ]:
            total -= np.sum(goals * np.log(rate) - rate - gammaln(goals + 1))
        return total + attack.sum() ** 2

    return "minimize", nll, np.zeros(2 * teams + 1)


@job
def lennard_jones(rng):
    def energy(flat):
        positions = np.asarray(flat).reshape(-1, 3)
        i, j = np.triu_indices(len(positions), k=1)
        r = np.linalg.norm(positions[i] - positions[j], axis=1)
        return np.sum(4 * (r**-12 - r**-6))

    golden = (1 + 5**0.5) / 2
    shell = [np.roll([0, a, b * golden], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
    atoms = 0.6 * np.array([[0, 0, 0], *shell]) + 0.05 * rng.standard_normal((13, 3))
    return "minimize", energy, atoms.ravel()


@job
def hanging_chain(rng):
    beads, rest, stiffness, weight = 40, 0.3, 100.0, 0.2

    def energy(q):
        x = np.concatenate(([0.0], q[:beads], [10.0]))
        y = np.concatenate(([0.0], q[beads:], [1.0]))
        length = np.sqrt(np.diff(x) ** 2 + np.diff(y) ** 2)
        return 0.5 * stiffness * np.sum((length - rest) ** 2) + weight * np.sum(y)

    s = np.linspace(0, 1, beads + 2)[1:-1]
    return "minimize", energy, np.concatenate([10 * s, s - 16 * s * (1 - s)])


@job
def matrix_completion(rng):
    users, items, rank = 30, 20, 3
    ratings = rng.standard_normal((users, rank)) @ rng.standard_normal((rank, items))
    ratings += 0.1 * rng.standard_normal(ratings.shape)
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    seen = ~np.isnan(ratings)

    def loss(params):
        U = params[: users * rank].reshape(users, rank)
        V = params[users * rank :].reshape(items, rank)
        error = (U @ V.T)[seen] - ratings[seen]
        return 0.5 * np.sum(error**2) + 0.25 * (
            np.linalg.norm(U, "fro") ** 2 + np.linalg.norm(V, "fro") ** 2
        )

    return "minimize", loss, 0.3 * rng.standard_normal((users + items) * rank)


@job
def rosenbrock_loop(rng):
    def rosenbrock(x):
        total = 0
        for i in range(len(x) - 1):
            total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
        return total

    return "minimize", rosenbrock, [0.0] * 20


@job
def eight_peaks(rng):
    def spectrum(x, *params):
        y = np.zeros_like(x)
        for i in range(0, len(params) - 1, 3):
            height, centre, width = params[i : i + 3]
            y += height * np.exp(-(((x - centre) / width) ** 2) / 2)
        return y + params[-1]

    x, centres = np.linspace(0, 100, 1000), np.linspace(10, 90, 8)
    truth = np.column_stack(
        [rng.uniform(2, 6, 8), centres + rng.uniform(-1.5, 1.5, 8), rng.uniform(1.5, 3, 8)]
    )
    y = spectrum(x, *truth.ravel(), 0.5) + 0.1 * rng.standard_normal(x.size)
    guess = [value for centre in centres for value in (4.0, centre, 2.0)] + [0.0]
    return "curve_fit", spectrum, guess, {"xdata": x, "ydata": y}


@job
def global_decays(rng):
    t = np.linspace(0, 12, 120)
    curves = [
        a * np.exp(-t / 0.7) + b * np.exp(-t / 4) + 0.1 * c + 0.02 * rng.standard_normal(t.size)
        for a, b, c in rng.uniform(0.5, 3, (15, 3))
    ]

    def residuals(p, t, curves):
        fast, slow = p[:2]
        out = []
        for k, y in enumerate(curves):
            a, b, floor = p[2 + 3 * k : 5 + 3 * k]
            out.append(a * np.exp(-t / fast) + b * np.exp(-t / slow) + floor - y)
        return np.array(out).flatten()

    return "least_squares", residuals, np.array([0.4, 6.0] + [1, 1, 0] * 15), {"args": (t, curves)}


@job
def huber_trend(rng):
    t = np.linspace(0, 1, 250)
    y = np.sin(7 * t) + t + 0.15 * rng.standard_normal(t.size)
    y[rng.choice(t.size, 15)] += rng.normal(0, 3, 15)

    def objective(trend, delta=0.3):
        r = np.abs(y - trend)
        huber = np.where(r <= delta, 0.5 * r**2, delta * (r - 0.5 * delta))
        return huber.sum() + 10 * np.sum(np.diff(trend, 2) ** 2)

    return "minimize", objective, np.zeros(t.size)


@job
def robot_arm(rng):
    links = [1.0 - 0.05 * k for k in range(12)]

    def reach(angles):
        x = y = heading = 0.0
        for length, angle in zip(links, angles, strict=True):
            heading += angle
            x += length * math.cos(heading)
            y += length * math.sin(heading)
        miss = np.array([x - 4.0, y - 5.0, heading - math.pi / 2])
        return 10 * miss @ miss + sum(a**2 for a in angles)

    return "minimize", reach, [0.1] * 12


# From 500 to 3,000 variables


@job
def total_variation(rng):
    clean = np.zeros((32, 32))
    clean[6:20, 8:24], clean[16:28, 4:14] = 1.0, 0.5
    noisy = clean + 0.15 * rng.standard_normal(clean.shape)

    def objective(x, noisy, weight):
        u = x.reshape(noisy.shape)
        dx, dy = np.diff(u, axis=1)[:-1], np.diff(u, axis=0)[:, :-1]
        return 0.5 * np.sum((u - noisy) ** 2) + weight * np.sum(np.sqrt(dx**2 + dy**2 + 1e-3))

    return "minimize", objective, noisy.flatten(), {"args": (noisy, 0.15)}


@job
def minimal_surface(rng):
    m = 24
    h, s = 1 / (m + 1), np.linspace(0, 1, m + 2)

    def area(inside):
        z = np.zeros((m + 2, m + 2))
        z[0, :] = z[-1, :] = 0.5 * np.sin(np.pi * s)
        z[1:-1, 1:-1] = inside.reshape(m, m)
        zx = (z[1:, :-1] - z[:-1, :-1]) / h
        zy = (z[:-1, 1:] - z[:-1, :-1]) / h
        return h * h * np.sqrt(1 + zx**2 + zy**2).sum()

    return "minimize", area, np.zeros(m * m)


@job
def membrane_over_obstacle(rng):
    m = 45
    x, y = np.meshgrid(*[np.linspace(-1, 1, m + 2)[1:-1]] * 2)
    obstacle = 0.5 - 1.5 * (x**2 + y**2)

    def energy(v):
        u = np.pad(v.reshape((m, m)), 1)
        stretch = np.sum((u[1:] - u[:-1]) ** 2) + np.sum((u[:, 1:] - u[:, :-1]) ** 2)
        return 0.5 * stretch + 0.01 * np.sum(v)

    bounds = [(low, None) for low in obstacle.ravel()]
    return "minimize", energy, np.maximum(obstacle, 0).ravel(), {"bounds": bounds}


@job
def broyden_tridiagonal(rng):
    def equations(x):
        f = np.zeros(len(x))
        f[0] = (3 - 2 * x[0]) * x[0] - 2 * x[1] + 1
        f[1:-1] = (3 - 2 * x[1:-1]) * x[1:-1] - x[:-2] - 2 * x[2:] + 1
        f[-1] = (3 - 2 * x[-1]) * x[-1] - x[-2] + 1
        return f

    return "least_squares", equations, -np.ones(800)

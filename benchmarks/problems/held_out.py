"""Jobs of other kinds than those in `tuned`, which play no part in the choice of defaults.

The functions are uneven in style on purpose. All the data are synthetic.
"""

import math

import numpy as np
import pandas as pd
import scipy.sparse
from problems.job import collect
from scipy import special, stats

JOBS = []
job = collect(JOBS)


# Fewer than 10 variables


@job
def negative_binomial_visits(rng):
    df = pd.DataFrame({"age": rng.uniform(-2, 2, 400), "smoker": rng.integers(0, 2, 400)})
    mean = np.exp(1 + 0.3 * df.age + 0.5 * df.smoker)
    df["visits"] = rng.negative_binomial(3, 3 / (3 + mean))

    def nll(b):
        mu = np.exp(b[0] + b[1] * df.age.values + b[2] * df.smoker.values)
        r, y = np.exp(b[3]), df.visits.values
        ll = special.gammaln(y + r) - special.gammaln(r) - special.gammaln(y + 1)
        ll += r * np.log(r / (r + mu)) + y * np.log(mu / (r + mu))
        return -ll.sum()

    return "minimize", nll, np.zeros(4)


@job
def damped_oscillation(rng):
    def ringing(t, amplitude, decay, frequency, phase, offset):
        return amplitude * np.exp(-decay * t) * np.cos(2 * np.pi * frequency * t + phase) + offset

    t = np.linspace(0, 5, 500)
    y = ringing(t, 2.0, 0.6, 1.3, 0.4, 0.2) + 0.05 * rng.standard_normal(t.size)
    return "curve_fit", ringing, [1.5, 0.4, 1.25, 0.0, 0.0], {"xdata": t, "ydata": y}


@job
def holt_smoothing(rng):
    sales = 50 + np.cumsum(np.cumsum(rng.normal(0, 0.3, 60)) + rng.normal(0, 1, 60))
    sales += rng.normal(0, 1.5, 60)

    def sse(params):
        alpha, beta, level, trend = params
        errors = []
        for y in sales:
            forecast = level + trend
            errors.append(y - forecast)
            new_level = alpha * y + (1 - alpha) * forecast
            trend = beta * (new_level - level) + (1 - beta) * trend
            level = new_level
        return np.sum(np.square(errors))

    bounds = [(0, 1), (0, 1), (None, None), (None, None)]
    return "minimize", sse, [0.5, 0.1, sales[0], 0.0], {"bounds": bounds}


# From 10 to 300 variables


@job
def softmax_classifier(rng):
    features, classes = 12, 5
    X = rng.standard_normal((500, features))
    scores = X @ rng.normal(0, 0.7, (features, classes)) + rng.gumbel(size=(500, classes))
    labels = scores.argmax(axis=1)

    def cross_entropy(theta):
        W, b = theta[:-classes].reshape(features, classes), theta[-classes:]
        z = X @ W + b
        z = z - z.max(axis=1, keepdims=True)
        p = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
        return -np.log(p[np.arange(len(X)), labels]).mean() + 1e-3 * np.sum(theta**2)

    return "minimize", cross_entropy, np.zeros((features + 1) * classes)


@job
def sensor_network(rng):
    anchors = np.array([[0.0, 0], [10, 0], [0, 10], [10, 10]])
    truth = np.vstack([anchors, rng.uniform(0, 10, (40, 2))])
    distances = np.linalg.norm(truth[:, None] - truth, axis=2)
    i, j = np.nonzero(np.triu(distances < 4.5, 1))
    measured = distances[i, j] + 0.05 * rng.standard_normal(i.size)

    def misfit(flat):
        points = np.vstack([anchors, flat.reshape(-1, 2)])
        return np.hypot(*(points[i] - points[j]).T) - measured

    return "least_squares", misfit, (truth[4:] + 0.5 * rng.standard_normal((40, 2))).ravel()


@job
def steered_car(rng):
    steps, dt = 15, 0.2

    def cost(u):
        x, y, heading, speed = 0.0, 0.0, 0.0, 1.0
        J = 0.0
        for k in range(steps):
            throttle, steer = u[2 * k], u[2 * k + 1]
            x += dt * speed * math.cos(heading)
            y += dt * speed * math.sin(heading)
            heading += dt * speed * steer
            speed += dt * throttle
            J += 0.1 * throttle**2 + 0.5 * steer**2 + (y - 1) ** 2
        return J + 10 * ((x - 5) ** 2 + heading**2)

    return "minimize", cost, np.zeros(2 * steps)


# More than 300 variables


@job
def item_response(rng):
    students, questions = 400, 30
    gap = rng.standard_normal((students, 1)) - rng.standard_normal(questions)
    correct = rng.random(gap.shape) < stats.logistic.cdf(rng.uniform(0.7, 1.8, questions) * gap)

    def neg_log_posterior(params):
        ability, difficulty, log_slope = np.split(params, [students, students + questions])
        logit = np.exp(log_slope) * (ability[:, np.newaxis] - difficulty)
        fit = np.sum(np.logaddexp(0, logit) - correct * logit)
        return fit + 0.5 * ability @ ability + 0.1 * difficulty @ difficulty + sum(log_slope**2)

    return "minimize", neg_log_posterior, np.zeros(students + 2 * questions)


@job
def deblurred_counts(rng):
    t = np.linspace(0, 1, 600)
    kernel = np.exp(-0.5 * (np.arange(-12, 13) / 4) ** 2)
    kernel /= kernel.sum()
    source = 20 + 200 * np.exp(-(((t - 0.3) / 0.02) ** 2)) + 80 * (abs(t - 0.7) < 0.1)
    counts = rng.poisson(np.convolve(source, kernel, mode="same"))

    def objective(log_source):
        expected = np.convolve(np.exp(log_source), kernel, mode="same")
        return np.sum(expected - counts * np.log(expected)) + 50 * np.sum(np.diff(log_source) ** 2)

    return "minimize", objective, np.full(t.size, np.log(counts.mean()))


@job
def bratu_equation(rng):
    m = 25
    second = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], shape=(m, m)) * (m + 1) ** 2
    laplacian = scipy.sparse.kronsum(second, second).tocsr()

    def residual(u, lam):
        return laplacian @ u - lam * np.exp(u)

    return "least_squares", residual, np.zeros(m * m), {"args": (5.0,)}

"""With no options, a few hundred examples generalise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score

import nn
from nn.training import penalty


def outputs(x, y, x_test, count=1):
    net = nn.mlp(x.shape[1], count)
    return net.predict(nn.train(net, x, y, progress=False).x, x_test)


def test_diabetes_scores_as_a_linear_model_does():
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    linear = LinearRegression().fit(x[:300], y[:300]).score(x[300:], y[300:])
    assert r2_score(y[300:], outputs(x[:300], y[:300], x[300:])) > linear - 0.03


def test_noisy_labels_are_not_memorised():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 6))
    y = (x.sum(axis=1) + rng.logistic(size=4000) > 0).astype(int)
    right_model = LogisticRegression().fit(x[:400], y[:400]).score(x[400:], y[400:])
    found = outputs(x[:400], y[:400], x[400:], 2).argmax(axis=1)
    assert np.mean(found == y[400:]) > right_model - 0.02


def test_a_rough_function_in_noise_is_not_flattened():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 1))
    assert (
        r2_score(np.sin(8 * x), outputs(x, np.sin(8 * x) + rng.normal(0, 0.4, x.shape), x)) > 0.85
    )


@pytest.mark.parametrize("count", [1, 2], ids=["regression", "classes"])
def test_a_truth_table_is_fitted(count):
    x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    z = outputs(x, y, x, count)
    assert_allclose(z[:, 0] if count == 1 else z.argmax(axis=1), y, atol=0.01)


@pytest.mark.parametrize(("count", "is_fitted"), [(19, True), (20, False)])
def test_noise_is_fitted_only_in_the_fewest_examples(count, is_fitted):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(count, 6)), rng.normal(size=count)
    assert (r2_score(y, outputs(x, y, x)) > 0.99) == is_fitted


@pytest.mark.parametrize("share", [0.0, 0.2, 0.9])
def test_the_share_of_noise_is_estimated(share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    signal = np.sin(2 * x[:, :1])
    y = (1 - share) ** 0.5 * signal / signal.std() + share**0.5 * rng.normal(size=(400, 1))
    assert penalty.fit_kernel_ridge(x, y).noise == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("method", ["kfac", "adam"])
def test_six_sigmoid_layers_learn(method):
    data, net = nn.datasets.load("digits"), nn.mlp((8, 8), hidden=[32] * 6, activation="sigmoid")
    w = nn.train(net, *data[:2], method, progress=False).x
    assert nn.accuracy(net, w, *data[2:]) > 0.93

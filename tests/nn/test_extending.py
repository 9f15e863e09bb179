from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn


@dataclass(frozen=True)
class Gain(nn.CustomLayer):
    """y = offset + g·x², with one g for each feature."""

    offset: float = 0.0

    def parameter_shapes(self, shape):
        return [shape]

    def initial(self, shape, rng):
        return [np.ones(shape)]

    def value(self, parameters, x):
        return self.offset + parameters[0] * x * x

    def tangent(self, parameters, x, direction, r_x):
        return direction[0] * x * x + 2 * parameters[0] * x * r_x

    def backward(self, parameters, x, error):
        return [np.sum(error * x * x, axis=0)], 2 * parameters[0] * x * error


class Sine(nn.Activation):
    def value(self, x):
        return np.sin(x)

    def slope(self, x, y):
        return np.cos(x)

    def bend(self, x, y):
        return -y


class LogCosh(nn.Loss):
    def values(self):
        return np.log(np.cosh(self.z - self.y)).sum(axis=1)

    def gradient(self):
        return np.tanh(self.z - self.y)

    def curvature(self, u):
        return u / np.cosh(self.z - self.y) ** 2


@pytest.mark.parametrize(
    "layer",
    [
        Gain(),
        Sine(),
        nn.Dense(3),
        nn.Conv2D(2, 2, 1, 2, 2),
        nn.AvgPool2D(3, 2),
        nn.MaxPool2D(2, 1),
        nn.Sigmoid(),
    ],
)
def test_right_layers_pass(layer):
    assert nn.check_layer(layer, (5, 6, 2)) is None


@pytest.mark.parametrize(
    ("base", "name", "wrong", "cause"),
    [
        (Sine, "slope", lambda self, x, y: -np.cos(x), "tangent"),
        (Sine, "bend", lambda self, x, y: 0 * y, "second derivative"),
        (
            Gain,
            "backward",
            lambda self, p, x, e: ([np.sum(e * x, 0)], 2 * p[0] * x * e),
            "backward",
        ),
        (Gain, "backward", lambda self, p, x, e: ([e], e), "gives the shapes"),
        (Gain, "value", lambda self, p, x: x - x.mean(), "first row"),
    ],
)
def test_the_wrong_part_of_a_layer_is_named(base, name, wrong, cause):
    with pytest.raises(ValueError, match=cause):
        nn.check_layer(type("Wrong", (base,), {name: wrong})(), (4,))


def test_the_wrong_part_of_a_loss_is_named():
    for loss in LogCosh, *nn.losses.LOSSES.values():
        nn.check_loss(loss)
    for name, wrong in ("gradient", lambda self: self.z), ("curvature", lambda self, u: u):
        with pytest.raises(ValueError, match=f"the {name} of Wrong is wrong"):
            nn.check_loss(type("Wrong", (LogCosh,), {name: wrong}))


@pytest.mark.parametrize("loss", nn.losses.LOSSES.values())
def test_the_root_of_a_loss_squares_to_its_curvature(loss):
    signs = np.array(np.meshgrid(*3 * [[-1.0, 1.0]])).reshape(3, -1).T
    z = np.array([[0.3, -1.0, 2.0]])
    roots = loss(z + 0 * signs, 0 * signs).root(signs)
    assert_allclose(
        roots.T @ roots / 8, loss(np.tile(z, (3, 1)), np.eye(3)).curvature(np.eye(3)), atol=1e-15
    )


@pytest.mark.parametrize("method", ["kfac", "trust-ncg"])
def test_own_parts_train_and_are_saved(tmp_path, method):
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y, net = (
        x[:, 0] ** 2 - x[:, 1] ** 2,
        nn.Sequential([Gain(0.5), nn.Dense(8), Sine(), nn.Dense(1)], 2),
    )
    result = nn.train(net, x, y, method, loss=LogCosh, progress=False, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="pass that class in custom_layers"):
        nn.load(tmp_path / "run")
    model = nn.load(tmp_path / "run", [Gain, Sine])
    assert_allclose(model.predict(x), net.predict(result.x, x))
    assert np.std(model.predict(x)[:, 0] - y) < 0.02

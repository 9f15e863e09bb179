"""Training does not depend on the units, the offset or the type of the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn.training.units import standard_units

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(300, 3))
Y = np.c_[Z[:, 0] + Z[:, 1] ** 2, Z[:, 2]]
MLP = nn.mlp(3, 2, (16,), "tanh")
CNN = nn.Sequential([nn.Conv2D(4), nn.ReLU(), nn.MaxPool2D(), nn.Dense(10)], (8, 8, 1))


@pytest.fixture(scope="module")
def digits():
    return nn.datasets.load("digits")


def fitted(net, x, y, **settings):
    return net.predict(nn.train(net, x, y, **{"epochs": 20, "progress": False} | settings).x, x)


@pytest.mark.parametrize(
    "settings", [{}, {"method": "adam"}, {"method": "gd", "epochs": 5}, {"l2": 0.01}], ids=str
)
@pytest.mark.parametrize(
    ("scale", "offset"),
    [([1e-4, 1, 29], 0), ([60, 1, 1], [1.7e9, 0, -500]), ([1e-60, 1e60, 1], 0)],
    ids=["graded", "timestamps", "beyond-float32"],
)
def test_the_units_of_features_and_targets_change_nothing(scale, offset, settings):
    expected = fitted(MLP, Z, Y, **settings)
    assert_allclose(fitted(MLP, Z * scale + offset, Y, **settings), expected, atol=5e-3)
    scale, offset = scale[:2], np.broadcast_to(offset, 3)[:2]
    outputs = fitted(MLP, Z, Y * scale + offset, **settings)
    assert_allclose((outputs - offset) / scale, expected, atol=5e-3)


@pytest.mark.parametrize(("offset", "precision"), [(900, np.float32), (1100, np.float64)])
def test_the_weights_are_double_only_where_single_would_lose_the_data(offset, precision):
    x = (Z - Z.mean(axis=0)) / Z.std(axis=0) + offset
    assert nn.train(MLP, x, Y, epochs=1, progress=False).x.dtype == precision


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int16, np.uint16, np.int64, np.float16, ">f8"]
)
def test_the_type_of_a_mask_changes_nothing(digits, dtype):
    mask, y = digits.x_train[:200] > 0.5, digits.y_train[:200]
    expected = fitted(CNN, mask.astype(np.float32), y, epochs=3)
    assert_allclose(fitted(CNN, mask.astype(dtype), y, epochs=3), expected, atol=0.02)


def test_a_table_of_mixed_columns():
    table = pd.DataFrame({"a": Z[:, 0], "b": (9 * Z[:, 1]).astype(int), "c": Z[:, 2] > 0})
    assert_array_equal(fitted(MLP, table, Y), fitted(MLP, table.to_numpy(float), Y))


def test_the_units_of_each_channel_change_nothing():
    net = nn.Sequential([nn.AvgPool2D(2, 1), nn.Conv2D(3), nn.Tanh(), nn.Dense(2)], (5, 5, 2))
    x = RNG.random((300, 5, 5, 2))
    expected = fitted(net, x, Y, epochs=3)
    assert_allclose(fitted(net, x * [1e-5, 4e3], Y, epochs=3), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("offset", "origin"), [(0.9, None), (1.1, 1.4), (-300, -299.7), (1e9, 1e9)]
)
def test_padded_images_may_lie_far_from_zero(digits, offset, origin, tmp_path):
    x, x_test = (images.astype(float) + offset for images in (digits.x_train, digits.x_test))
    w = nn.train(CNN, x, digits.y_train, epochs=15, progress=False).x
    assert CNN.origin(w) == (origin and pytest.approx([origin], abs=0.31))
    assert nn.accuracy(CNN, w, x_test, digits.y_test) > 0.93
    nn.save(tmp_path / "model", CNN, w)
    assert_array_equal(nn.load(tmp_path / "model").predict(x_test), CNN.predict(w, x_test))
    for standardize in True, False:
        again = fitted(CNN, x, digits.y_train, epochs=0, w0=w, standardize=standardize)
        assert_allclose(again, CNN.predict(w, x), atol=1e-3)


def test_an_origin_is_subtracted_from_the_images_and_is_no_variable(digits):
    x, y, w = digits.x_train[:9].astype(float), digits.y_train[:9], CNN.init(dtype=float)
    f, shifted = nn.Objective(CNN, x, y, l2=0.1), nn.Objective(CNN, x + 50, y, l2=0.1)
    value, g = shifted.value_and_grad(np.r_[w, 50])
    assert_allclose(np.r_[value, g], np.r_[*f.value_and_grad(w), 0], atol=1e-12)
    assert_allclose(shifted.hessian(np.r_[w, 50]) @ g, np.r_[f.hessian(w) @ g[:-1], 0], atol=1e-9)


def test_a_constant_feature_has_no_effect_and_a_constant_target_is_met():
    x, y = np.c_[Z[:, :2], np.zeros(300)], np.c_[Y[:, 0], np.full(300, 1e6)]
    w = nn.train(MLP, x, y, progress=False).x
    assert_array_equal(MLP.predict(w, x + [0, 0, 5000]), MLP.predict(w, x))
    assert_allclose(MLP.predict(w, x)[:, 1], 1e6, rtol=1e-4)


def test_a_feature_that_is_seldom_on_is_scaled_too():
    x = np.c_[RNG.normal(size=(5000, 2)), np.zeros(5000)]
    x[[1, 2], 2] = 1e-9  # in rows that the sample for the spread leaves out
    scaling = standard_units(nn.Objective(MLP, x, x[:, :2]), None).inputs
    assert_allclose(scaling.apply(x)[:, 2].max(), 8)


def test_the_loss_is_reported_in_the_units_of_the_target():
    net, y = nn.mlp(3, 1, (8,)), 1e4 * Y[:, 0]
    result = nn.train(net, Z, y, "l-bfgs", 5, l2=0, validation=(Z[:50], y[:50]), progress=False)
    errors = (net.predict(result.x, Z)[:, 0] - y) ** 2
    reported = result.fun, result.history["fun"][-1], result.history["validation_loss"][-1]
    assert_allclose(reported, [errors.mean(), errors.mean(), errors[:50].mean()], rtol=1e-4)


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_the_change_of_variables_is_exact(on, padding):
    layers = [nn.Conv2D(2, 3, padding), nn.Sigmoid(), nn.MaxPool2D(2, 1), nn.Conv2D(2, 3, padding)]
    net = nn.Sequential([*layers, nn.Sigmoid(), nn.Dense(3), nn.Sigmoid(), nn.Dense(1)], (7, 7, 2))
    x, y = on(RNG.random((9, 7, 7, 2)) * [1, 40] + [7, 0]), on(RNG.normal(30, 5, 9))
    given, w = nn.Objective(net, x, y), on(RNG.normal(size=net.size))
    units = standard_units(given, None)
    absorbed = units.given_weights(w)
    assert_allclose(given.value(absorbed), units.objective(given).value(w) * units.loss_unit)
    assert_allclose(on.host(units.standard_weights(absorbed)), on.host(w), atol=1e-12)
    for layer in units.objective(given).net.layers[1:3]:
        nn.check_layer(layer, (3, 3, 2))


def test_training_goes_on_from_its_own_weights_in_any_units():
    x = Z * [1e-4, 1, 1e3] + [0, 500, 0]
    first = nn.train(MLP, x, Y, epochs=5, progress=False).x
    assert np.mean((fitted(MLP, x, Y, epochs=100, w0=first) - Y) ** 2) < 0.05


def test_a_start_that_is_meant_for_other_units_is_stated():
    net = nn.mlp(3, 2, (8,))
    with pytest.warns(nn.DataWarning, match="may not suit the units"):
        fitted(net, 1e4 * Z, Y, epochs=1, w0=net.init())

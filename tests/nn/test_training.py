import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn.__main__ import main
from nn.training import METHODS

CNN4 = nn.cnn4((8, 8, 1))
SMALL = nn.Sequential([nn.Conv2D(4), nn.ReLU(), nn.MaxPool2D(), nn.Dense(10)], (8, 8, 1))


@pytest.fixture(scope="module")
def digits():
    return nn.datasets.load("digits")


def quick(digits, **settings):
    settings = {"epochs": 4, "sample_size": 50, "progress": False, **settings}
    return nn.train(SMALL, digits.x_train[:200], digits.y_train[:200], **settings)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_the_digits(digits, method):
    result = nn.train(CNN4, digits.x_train, digits.y_train, method, progress=False)
    assert nn.accuracy(CNN4, result.x, digits.x_test, digits.y_test) >= 0.97
    assert np.all(np.diff(result.history["fun"]) <= 0)
    assert {len(column) for column in result.history.values()} == {result.nit + 1}
    assert not result.success
    assert "budget" in result.message


def test_squared_error_learns_too(digits):
    result = nn.train(CNN4, digits.x_train, digits.y_train, epochs=25, loss="mse", progress=False)
    assert nn.accuracy(CNN4, result.x, digits.x_test, digits.y_test) >= 0.97


@pytest.mark.parametrize("method", METHODS)
def test_every_backend_takes_the_same_steps(on, digits, method):
    w0 = SMALL.init(dtype=np.float64)
    x, y = on(digits.x_train[:200]), on(digits.y_train[:200], int)
    settings = {"w0": w0, "options": {"max_products": 5}}  # a long CG amplifies rounding
    result = nn.train(SMALL, x, y, method, 3, progress=False, sample_size=50, **settings)
    expected = quick(digits, method=method, epochs=3, kernels="im2col", **settings)
    assert_allclose(on.host(result.x), expected.x, atol=1e-9)


def test_the_seed_fixes_the_result(digits):
    assert_array_equal(quick(digits, seed=1).x, quick(digits, seed=1).x)
    assert not np.array_equal(quick(digits, seed=1).x, quick(digits, seed=2).x)


def test_a_callback_sees_each_step_and_can_stop(digits):
    seen = []

    def callback(intermediate_result):
        seen.append(intermediate_result.x)
        if intermediate_result.nit == 2:
            raise StopIteration

    result = quick(digits, callback=callback)
    assert (result.nit, result.status, len(seen)) == (2, 99, 2)
    assert_array_equal([result.x, seen[-1]], [quick(digits, epochs=2).x] * 2)


def test_progress_bar(digits, capsys):
    quick(digits, progress=True)
    assert re.search(r"4/4.*loss=", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "magic"}, "'newton-cg', 'gauss-newton', 'lm', 'trust-ncg'"),
        ({"epochs": 1.5}, "epochs must be an integer"),
        ({"options": {"radius": 1}}, "max_products"),
        ({"w0": np.full(SMALL.size, np.nan)}, "w0 must be finite"),
    ],
)
def test_bad_input(digits, change, cause):
    with pytest.raises(ValueError, match=cause):
        quick(digits, **change)


@pytest.mark.parametrize("kernels", ["cpu", "im2col"])
def test_command_line(capsys, kernels):
    assert (
        main(f"train --data digits --epochs 5 --sample-size 200 --kernels {kernels}".split()) == 0
    )
    assert float(re.search(r"test accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) > 50


def test_command_line_reports_missing_data(capsys, tmp_path):
    assert main(["train", "--data", "mnist", "--root", str(tmp_path)]) == 1
    assert "train-images-idx3-ubyte.gz" in capsys.readouterr().err


def test_newton_cg_learns_part_of_mnist(data_root):
    data, net = nn.datasets.load("mnist", data_root), nn.cnn4((28, 28, 1))
    result = nn.train(net, data.x_train[:2000], data.y_train[:2000], epochs=15, progress=False)
    assert nn.accuracy(net, result.x, data.x_test, data.y_test) > 0.94

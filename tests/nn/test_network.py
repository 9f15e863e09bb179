import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn


@pytest.mark.parametrize(
    ("build", "shape", "size"),
    [
        (nn.cnn4, (28, 28, 1), 62_026),
        (nn.cnn4, (32, 32, 3), 68_106),
        (nn.cnn7, (28, 28, 1), 187_818),
        (nn.cnn7, (32, 32, 3), 198_378),
    ],
)
def test_published_sizes(build, shape, size):
    assert build(shape, classes=10).init().shape == (size,)


def test_initial_weights():
    net = nn.cnn4((28, 28, 1))
    w = net.init(seed=3)
    assert w.dtype == np.float32
    assert_array_equal(w, net.init(seed=3))
    assert not np.array_equal(w, net.init(seed=4))
    parts = net.unflatten(w)
    assert all(np.shares_memory(part, w) for part in parts)
    assert not any(bias.any() for bias in parts[1::2])
    assert_allclose([W.var() for W in parts[::2]], 2 / np.array([25, 288, 576, 576]), rtol=0.15)


def test_dense_flattens_height_then_width_then_channel(on):
    net = nn.Sequential([nn.Dense(12)], (2, 3, 2))
    w, x = np.r_[np.eye(12).ravel(), np.zeros(12)], np.arange(24.0).reshape(2, 2, 3, 2)
    assert_array_equal(on.host(net.predict(on(w), on(x))), x.reshape(2, 12))


def test_predictions_keep_their_order_across_chunks():
    net = nn.cnn4((28, 28, 1))
    w, x = net.init(), np.random.default_rng(0).random((300, 28, 28, 1), np.float32)
    singly = np.concatenate([net.predict(w, image[None]) for image in x])
    assert_allclose(net.predict(w, x), singly, atol=1e-4)
    assert net.predict(w, x[:0]).shape == (0, 10)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: nn.cnn4((4, 4, 1)), "window larger than its 1×1 input"),
        (lambda: nn.cnn4((784,)), "height, width, channels"),
        (lambda: nn.cnn4((8, 8, 1), classes=0), "units must be"),
        (lambda: nn.mlp(4, [8, 3]), "hidden="),
        (lambda: nn.MaxPool2D(2, 0), "stride must be"),
        (lambda: nn.Conv2D(4, size=2), "odd size"),
        (lambda: nn.Conv2D(4, padding="wrap"), "'same', 'valid', 'full'"),
        (lambda: nn.Sequential([nn.Conv2D(1, 5, "valid")], (3, 3, 1)), "kernel larger"),
        (lambda: nn.Sequential([nn.ReLU()], (3,)), "layer with weights"),
        (lambda: nn.cnn4((8, 8, 1)).predict(np.ones(3), np.ones((1, 8, 8, 1))), "56906 weights"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()

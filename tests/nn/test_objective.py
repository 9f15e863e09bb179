import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn import AvgPool2D, Conv2D, Dense, MaxPool2D, ReLU, Sigmoid, Tanh

NETS = {
    "cnn4": nn.cnn4((9, 11, 3), classes=3),
    "cnn7": nn.cnn7((8, 9, 1), classes=3),
    "unfused": nn.Sequential(
        [
            MaxPool2D(),
            Conv2D(3, 2, "full"),
            MaxPool2D(),
            ReLU(),
            MaxPool2D(),
            Dense(5),
            ReLU(),
            Dense(3),
        ],
        (15, 17, 2),
    ),
    "strided": nn.Sequential(
        [
            *(Conv2D(13, stride=2), Tanh(), MaxPool2D()),
            *(Conv2D(14), Sigmoid(), AvgPool2D(2, 1)),
            *(Conv2D(2, dilation=2), ReLU(), MaxPool2D(3, 1)),
            Dense(3),
        ],
        (19, 21, 2),
    ),
    "mlp": nn.mlp((3, 2), 3, hidden=(5, 4), activation="tanh"),
    "linear": nn.Sequential([Dense(3)], (4,)),
}
each_loss = pytest.mark.parametrize("loss", ["cross_entropy", "mse"])


def problem(net, count, dtype=np.float64):
    rng = np.random.default_rng(count)
    x, y = rng.normal(size=(count, *net.input_shape)), rng.integers(3, size=count)
    w, v = net.init(1, dtype) + 0.01 * rng.normal(size=net.size), rng.normal(size=net.size)
    return x.astype(dtype), y, w.astype(dtype), (v / np.linalg.norm(v)).astype(dtype)


def along(f, w, v, h=1e-6):
    return (f(w + h * v) - f(w - h * v)) / (2 * h)


def assert_close(actual, expected, rtol):
    assert np.linalg.norm(actual - expected) <= rtol * np.linalg.norm(expected)


@each_loss
@pytest.mark.parametrize("name", NETS)
@pytest.mark.parametrize("count", [1, 5])
def test_derivatives_match_differences(on, loss, name, count):
    """On NumPy these are the tuned kernels, and elsewhere the im2col ones."""
    net, l2 = NETS[name], 0.1
    x, y, w, v = problem(net, count)
    f = nn.Objective(net, on(x), on(y, int), loss, l2)
    value, g = f.value_and_grad(on(w))

    def outputs(w):
        return on.host(net.predict(on(w), on(x)))

    z, one_hot = outputs(w), np.eye(3)[y]
    losses = (z - one_hot) ** 2 if loss == "mse" else -one_hot * scipy.special.log_softmax(z, 1)
    assert_allclose([value, f.value(on(w))], losses.sum() / count + l2 * w @ w / 2)
    assert_allclose(on.host(g) @ v, along(lambda w: f.value(on(w)), w, v), rtol=1e-5, atol=1e-7)
    Hv = along(lambda w: on.host(f.value_and_grad(on(w))[1]), w, v)
    assert_close(on.host(f.hessian(on(w)) @ on(v)), Hv, 1e-6)

    u = np.roll(v, 1)
    Ju, Jv, p = along(outputs, w, u), along(outputs, w, v), scipy.special.softmax(z, 1)
    weighted = 2 * Jv if loss == "mse" else p * (Jv - np.sum(p * Jv, 1, keepdims=True))
    uGv = u @ on.host(f.gauss_newton(on(w)) @ on(v))
    assert_allclose(uGv, np.vdot(Ju, weighted) / count + l2 * u @ v, rtol=1e-5)


@each_loss
def test_the_hessian_is_gauss_newton_only_for_a_linear_network(loss):
    for name, same in ("linear", True), ("cnn4", False):
        x, y, w, v = problem(NETS[name], 4)
        f = nn.Objective(NETS[name], x, y, loss)
        assert np.allclose(f.hessian(w) @ v, f.gauss_newton(w) @ v) == same


def everything(f, w, v):
    return [*f.value_and_grad(w), f.gauss_newton(w) @ v, f.hessian(w) @ v]


@pytest.mark.parametrize("name", ["cnn4", "cnn7"])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_kernels_and_chunks_change_only_rounding(monkeypatch, name, dtype, rtol):
    x, y, w, v = problem(NETS[name], 13, dtype)
    expected = everything(nn.Objective(NETS[name], x, y, kernels="im2col"), w, v)
    monkeypatch.setattr("nn.chunks.HOST_CHUNK_BYTES", 12 * NETS[name].activations)
    results = everything(nn.Objective(NETS[name], x.astype(float), y), w, v)
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted, rtol)
    assert all(result.dtype == dtype for result in results[1:])


def test_an_operator_repeats_exactly_and_keeps_its_own_weights():
    x, y, w, v = problem(NETS["cnn4"], 200, np.float32)
    f = nn.Objective(NETS["cnn4"], x, y)
    expected, G = f.gauss_newton(w) @ v, f.gauss_newton(w)
    w[:] = 0
    assert_array_equal([G @ v, G @ v], [expected, expected])


def test_an_operator_recomputes_what_its_cache_cannot_hold(monkeypatch):
    net = NETS["cnn4"]
    x, y, w, v = problem(net, 4000, np.float32)
    monkeypatch.setattr("nn.chunks.HOST_CHUNK_BYTES", 2**19)
    f, kept, products = nn.Objective(net, x, y), [], []
    f.gauss_newton(w) @ v
    for room in 2**30, 2**20:
        monkeypatch.setattr("nn.objective.CACHE_BYTES", room)
        tracemalloc.start()
        G = f.gauss_newton(w)
        products += [G @ v, G @ v]
        kept.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert_array_equal(products, [products[0]] * 4)
    assert kept[1] < kept[0] / 8


def value_of_a_large_batch():
    x, y, w, _ = problem(NETS["cnn4"], 200, np.float32)
    return nn.Objective(NETS["cnn4"], x, y).value(w)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_its_own_threads():
    expected, context = value_of_a_large_batch(), multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(value_of_a_large_batch()), daemon=True).start()
    assert results.get(timeout=60) == expected


def test_concurrent_users_get_their_results_and_their_blas_threads_back():
    expected, before = value_of_a_large_batch(), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: value_of_a_large_batch(), range(9))) == {expected}
    assert threadpoolctl.threadpool_info() == before


def test_cross_entropy_survives_huge_outputs():
    f = nn.Objective(nn.Sequential([Dense(2)], (1,)), [[1.0]], [1])
    value, g = f.value_and_grad(np.array([1e4, -1e4, 0, 0], np.float32))
    assert value == 2e4
    assert_allclose(g, [1, -1, 1, -1])


def test_data_in_the_forms_that_users_have():
    net, rng = nn.cnn4((8, 8), classes=3), np.random.default_rng(0)
    pixels, labels, w = (
        rng.integers(256, size=(9, 8, 8), dtype=np.uint8),
        np.arange(9) % 3,
        net.init(),
    )
    expected = nn.Objective(net, np.float32(pixels[..., None]) / 255, labels).measure(w)
    names = np.array(["ant", "bee", "cow"])[labels]
    one_hot = np.eye(3)[labels]
    for y in (
        labels[:, None],
        1.0 * labels,
        one_hot,
        np.uint8(one_hot),
        names,
        names.astype("S"),
        list(names),
    ):
        found = nn.Objective(net, pixels, y).measure(w)
        assert (found.value, found.accuracy) == (expected.value, expected.accuracy)
        assert_array_equal(found.gradient, expected.gradient)


def test_an_autoencoder_of_images(on):
    net = nn.Sequential([Conv2D(2), Tanh(), Conv2D(1)], (5, 5))
    pixels = np.random.default_rng(0).integers(256, size=(4, 5, 5))
    x, w, v = on(pixels, np.uint8), net.init(dtype=float), net.init(1, float)
    f, z = nn.Objective(net, x, x), on.host(net.predict(on(w), x))
    assert_allclose(f.value(on(w)), np.sum((z[..., 0] - pixels / 255) ** 2) / 4)
    Hv = along(lambda w: on.host(f.value_and_grad(on(w))[1]), w, v)
    assert_close(on.host(f.hessian(on(w)) @ on(v)), Hv, 1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": [0, 3]}, "from 0 to 2.*from 0 to 3"),
        ({"y": [-1, 0]}, "from 0 to 2"),
        ({"y": [0.5, 1]}, "must be integers"),
        ({"y": ["a", "b"]}, "3 outputs, but there are 2 classes"),
        ({"y": ["a", "d"], "classes": ["a", "b", "c"]}, "'d' is none of the classes"),
        ({"y": np.array(["a", None], object)}, "one is None"),
        ({"y": [[1, 2, 3], [4, 5, 6]], "loss": "cross_entropy"}, "pass loss='mse'"),
        ({"y": np.full((2, 3), np.nan)}, "y must be finite"),
        ({"y": [0, 1, 2]}, "one label per example"),
        ({"x": np.ones((2, 5))}, r"takes \(N, 4\)"),
        ({"x": np.ones((2, 4), "datetime64[s]")}, "real numbers, not datetime64"),
        ({"x": np.array([[1, 2, 3, None]] * 2)}, "fill in missing values"),
        ({"x": [[0, 0, 0, 0], [0, np.nan, 0, 0]]}, "must be finite, but its example 1"),
        ({"x": np.ma.masked_equal(np.eye(2, 4), 1)}, "x has 2 masked values"),
        ({"y": np.ma.masked_equal([0, 1], 1)}, "y has 1 masked"),
        ({"x": np.ones((0, 4)), "y": []}, "no examples"),
        ({"loss": "hinge"}, "'cross_entropy', 'mse'"),
        ({"kernels": "fast"}, "'cpu', 'im2col'"),
        ({"l2": -1}, "l2 must be"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        nn.Objective(**{"net": NETS["linear"], "x": np.ones((2, 4)), "y": [0, 1], **change})


def test_a_subset_by_mask_is_that_by_indices():
    net, x, y = nn.mlp(3, classes=2), np.random.default_rng(0).random((9, 3)), np.arange(9) % 2
    f, w = nn.Objective(net, x, y), net.init()
    assert f.subset(y == 1).value(w) == f.subset([1, 3, 5, 7]).value(w)
    with pytest.raises(ValueError, match="mask must have shape"):
        f.subset([True, False])

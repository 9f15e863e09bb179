import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
import numopt
from nn.training import METHODS, kronecker
from nn.training.methods import TRAINERS
from numopt import OptimizeWarning

CNN4 = nn.cnn4((8, 8, 1))
SMALL = nn.Sequential([nn.Conv2D(4), nn.ReLU(), nn.MaxPool2D(), nn.Dense(10)], (8, 8, 1))


@pytest.fixture(scope="module")
def digits():
    return nn.datasets.load("digits")


def quick(digits, **settings):
    settings = {"epochs": 4, "sample_size": 50, "progress": False, **settings}
    return nn.train(SMALL, digits.x_train[:200], digits.y_train[:200], **settings)


NAMES = [trainer.name for trainer in TRAINERS]
GUARDED = [t.name for t in TRAINERS if t.batch_size is None]
ENOUGH = {"genetic": 0.4, "gd": 0.8, "trust-cauchy": 0.7, "saddle-free": 0.6}


@pytest.mark.parametrize(
    "method", ["kfac", "newton-cg", "hessian-free", "gauss-newton", "lm", "adam"]
)
def test_cnn4_learns_the_digits(digits, method):
    result = nn.train(CNN4, digits.x_train, digits.y_train, method, progress=False)
    assert nn.accuracy(CNN4, result.x, digits.x_test, digits.y_test) >= 0.97
    assert not result.success
    assert "budget" in result.message


@pytest.mark.parametrize("method", [*NAMES, "hybrid"])
def test_each_method_learns_at_its_defaults(digits, method):
    result = nn.train(SMALL, digits.x_train[:600], digits.y_train[:600], method, progress=False)
    assert nn.accuracy(SMALL, result.x, digits.x_test, digits.y_test) >= ENOUGH.get(method, 0.85)
    assert {len(column) for column in result.history.values()} == {result.nit + 1}
    assert method not in GUARDED or np.all(np.diff(result.history["fun"]) <= 0)


@pytest.mark.parametrize("method", ["kfac", "newton-cg"])
def test_squared_error_learns_too(digits, method):
    result = nn.train(CNN4, *digits[:2], method, epochs=25, loss="mse", progress=False)
    assert nn.accuracy(CNN4, result.x, digits.x_test, digits.y_test) >= 0.97


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
def test_regression_in_any_units(unit):
    x = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    y, net = unit * (np.sin(2 * x[:, 0]) * x[:, 1] + 3), nn.mlp(2, 1, (32, 32), "tanh")
    result = nn.train(net, x, y, progress=False)
    assert np.std(net.predict(result.x, x)[:, 0] - y) < 0.05 * np.std(y)
    assert "accuracy" not in result.history


def test_features_in_any_units():
    z = np.random.default_rng(0).normal(size=(1000, 3))
    x, y, net = z * [1e-3, 1, 1e4] + [0, 500, 0], z[:, 0] + z[:, 1] ** 2, nn.mlp(3, 1, (32, 32))
    result = nn.train(net, x, y, validation=0.1, progress=False)
    assert np.std(net.predict(result.x, x)[:, 0] - y) < 0.1 * np.std(y)


@pytest.mark.parametrize("unit", [1e-3, 255.0])
def test_pixels_in_any_units(digits, unit):
    result = nn.train(SMALL, unit * digits.x_train, digits.y_train, epochs=9, progress=False)
    expected = nn.train(SMALL, *digits[:2], epochs=9, progress=False)
    outputs = (
        SMALL.predict(result.x, unit * digits.x_test),
        SMALL.predict(expected.x, digits.x_test),
    )
    assert np.mean(outputs[0].argmax(axis=1) == outputs[1].argmax(axis=1)) > 0.98


def test_small_counts_as_targets_are_not_pixels():
    f = nn.Objective(nn.Sequential([nn.Dense(2)], 1), [[0.0]], np.uint8([[3, 4]]))
    assert f.value(np.zeros(4)) == 25


def test_a_linear_autoencoder_finds_the_principal_components(digits):
    x, net = digits.x_train, nn.Sequential([nn.Dense(5), nn.Dense(64)], (8, 8))
    best = np.sum(np.linalg.eigvalsh(np.cov(x.reshape(-1, 64).T, bias=True))[:-5])
    assert best < nn.Objective(net, x, x).value(nn.train(net, x, x, progress=False).x) < 1.01 * best


def test_kronecker_factors_are_exact_for_linear_least_squares(monkeypatch):
    rng, net = np.random.default_rng(0), nn.Sequential([nn.Dense(1)], 6)
    f = nn.Objective(net, rng.normal(1, 1, (50, 6)), rng.normal(size=50))
    w, v = net.init(dtype=float), rng.normal(size=7)
    inverses = kronecker.invert_factors(kronecker.estimate_factors(f, w, rng), 1e-20)
    assert_allclose(kronecker.precondition(inverses, net, f.gauss_newton(w) @ v), v, atol=1e-6)


def test_wide_layers_get_blocks_of_bounded_size(digits, monkeypatch):
    monkeypatch.setattr(kronecker, "WIDEST", 7)
    result = nn.train(SMALL, *digits[:2], progress=False)
    assert nn.accuracy(SMALL, result.x, *digits[2:]) > 0.94


def test_kfac_as_a_preconditioner_saves_products(digits):
    def products(preconditioner):
        options = {"preconditioner": preconditioner, "initial_damping": 1e-3, "forcing": 0.01}
        return (
            nn.train(CNN4, *digits[:2], "newton-cg", 2, progress=False, options=options)
            .history["products"]
            .sum()
        )

    assert products("kfac") < products(None) / 2


@pytest.mark.parametrize("method", ["lm", "l-bfgs-b", "cg", "trust-ncg"])
def test_restarting_the_loop_at_each_step_loses_nothing(digits, method):
    """The same steps as `minimize` takes, whose loop runs on."""
    f, w0 = (
        nn.Objective(SMALL, digits.x_train[:99], digits.y_train[:99], l2=0.01),
        SMALL.init(dtype=float),
    )
    options = {"forcing": "relative", "max_products": 5} if method in ("lm", "trust-ncg") else {}
    found = nn.train(
        SMALL, f.x, digits.y_train[:99], method, 9, progress=False, l2=0.01, w0=w0, options=options
    )
    curvature = f.gauss_newton if method == "lm" else f.hessian
    if method == "lm":
        parts = numopt.steps.levenberg_marquardt_step, numopt.loops.levenberg_marquardt
        method = numopt.Method(
            "", numopt.models.hessian_model, *parts, defaults={"damping_rule": "nielsen"}
        )
    *_, last = numopt.iterate(
        f.value_and_grad,
        w0,
        (),
        method,
        True,
        hessp=lambda w, v: curvature(w) @ v,
        options={**options, "maxiter": 9},
    )
    assert_allclose(found.x, last.x, atol=1e-8)


@pytest.mark.parametrize(
    "method", ["kfac", "newton-cg", "hessian-free", "trust-ncg", "l-bfgs", "adam"]
)
def test_every_backend_takes_the_same_steps(on, digits, method):
    x, y = on(digits.x_train[:60]), on(digits.y_train[:60], int)
    settings = {"w0": SMALL.init(dtype=np.float64), "progress": False, "kernels": "im2col"}
    if "max_products" in METHODS[method].option_names:  # a long CG amplifies rounding
        settings["options"] = {"max_products": 5}
    result = nn.train(SMALL, x, y, method, 3, **settings)
    expected = nn.train(SMALL, digits.x_train[:60], digits.y_train[:60], method, 3, **settings)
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
    assert_array_equal([result.x, seen[-1]], [quick(digits, epochs=1).x] * 2)


def test_progress_bar(digits, capsys):
    quick(digits, progress=True, validation=digits[2:])
    assert re.search(r"8/8 \[.*<.*loss=.*accuracy=.*validation=", capsys.readouterr().err)


def test_a_hybrid_hands_its_weights_on(digits):
    first = quick(digits, epochs=2)
    expected = quick(digits, method="l-bfgs", epochs=3, w0=first.x)
    result = quick(digits, method=[("kfac", 2), ("l-bfgs", 3)], epochs=None)
    assert_array_equal(result.x, expected.x)
    assert_array_equal(result.history["epoch"], [0, 0.5, 1, 1.5, 2, 3, 4, 5])


def test_early_stopping_returns_the_best_weights(digits):
    result = quick(digits, epochs=999, l2=0, validation=digits[2:], patience=3)
    losses = result.history["validation_loss"]
    assert (result.status, np.nanargmin(losses)) == (99, result.nit - 3 * 2)
    assert_allclose(nn.Objective(SMALL, *digits[2:]).value(result.x), np.nanmin(losses))


def test_held_out_examples_are_not_trained_on(digits):
    noise = np.random.default_rng(0).integers(10, size=200)
    history = nn.train(
        CNN4, digits.x_train[:200], noise, epochs=150, validation=0.4, progress=False
    ).history
    assert history["accuracy"][-1] > 0.9
    assert history["validation_accuracy"][-1] < 0.3


def test_a_time_budget(digits):
    result = quick(digits, epochs=10**6, max_seconds=0.05)
    assert (result.status, result.message) == (1, "Used the budget of time.")


@pytest.mark.parametrize("rate", [3.0, 1e30])
def test_divergence_is_reported_and_finite_weights_are_kept(digits, rate):
    with pytest.warns(OptimizeWarning, match="diverged"):
        result = quick(digits, method="sgd", loss="mse", options={"learning_rate": rate})
    assert result.status == 3
    assert np.isfinite(nn.Objective(SMALL, *digits[2:], "mse").value(result.x))
    assert len(result.history["fun"]) == result.nit + 1


def test_working_memory_does_not_grow_with_the_data():
    net = nn.mlp((28, 28), hidden=[8])
    x, y = np.broadcast_to(np.uint8(7), (10**5, 28, 28)), np.arange(10**5) % 10
    tracemalloc.start()
    nn.train(net, x, y, [("sgd", 1), ("gd", 1)], validation=0.1, progress=False)
    assert tracemalloc.get_traced_memory()[1] < x.size / 3
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "magic"}, "'kfac', 'newton-cg', 'hessian-free'.*'hybrid'"),
        ({"method": ["kfac", "adam"]}, "list of"),
        ({"patience": 2}, "patience needs validation"),
        ({"validation": 1.0}, "leaves some on both"),
        ({"resume": True}, "path of a checkpoint"),
        ({"options": {"damping": -1}}, "damping must be"),
        ({"epochs": 1.5}, "epochs must be an integer"),
        ({"options": {"learning_rate": 1}}, "kfac takes the options"),
        ({"w0": np.full(SMALL.size, np.nan)}, "w0 must be finite"),
    ],
)
def test_bad_input(digits, change, cause):
    with pytest.raises(ValueError, match=cause):
        quick(digits, **change)


@pytest.mark.parametrize(
    ("method", "epochs", "score"), [("newton-cg", 15, 0.94), ("kfac", 4, 0.96)]
)
def test_part_of_mnist(data_root, method, epochs, score):
    data, net = nn.datasets.load("mnist", data_root), nn.cnn4((28, 28, 1))
    result = nn.train(net, data.x_train[:2000], data.y_train[:2000], method, epochs, progress=False)
    assert nn.accuracy(net, result.x, data.x_test, data.y_test) > score


def test_without_the_average_sgd_returns_its_last_weights():
    rng, net = np.random.default_rng(0), nn.mlp(3, 2, hidden=[4])
    x, y, w = rng.random((20, 3)), np.arange(20) % 2, net.init(dtype=np.float64)
    options = {"learning_rate": 0.1, "average": False}
    settings = {"l2": 0.0, "w0": w, "standardize": False, "options": options}
    result = nn.train(net, x, y, "sgd", 3, progress=False, **settings)
    for _ in range(3):
        w = w - 0.1 * nn.Objective(net, x, y).value_and_grad(w)[1]
    assert np.allclose(result.x, w)

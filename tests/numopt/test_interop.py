import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numopt
from numopt.functions import rosenbrock


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture(params=["torch", "jax.numpy"])
def framework(request):
    return pytest.importorskip(request.param)


def valley(x, steepness=100):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("method", [None, "BFGS", "trust-exact", "Newton-CG", "SLSQP"])
def test_minimize_takes_derivatives_from_autodiff(framework, method):
    x0, seen = framework.asarray([-1.2, 1.0, 0.5]), []
    result = numopt.minimize(valley, x0, (100,), method, callback=seen.append)
    assert result.success
    assert {type(result.x), type(result.jac), type(seen[0])} == {type(x0)}
    assert_allclose(np.asarray(result.x), 1, atol=2e-3 if method == "SLSQP" else 1e-7)
    differenced = numopt.minimize(rosenbrock, np.asarray(x0).astype(float), method=method)
    assert result.nfev < differenced.nfev / 2
    assert method in ("BFGS", "SLSQP") or result.nhev > 0


def test_bounds_and_python_branches(framework):
    def fun(x):
        assert x[0] >= 1
        return x[0] ** 2 + (x[1] - 3) ** 2 if x[1] > 0 else 99 - x[1]

    result = numopt.minimize(fun, framework.asarray([0.0, 1.0]), bounds=[(1, 2), (None, None)])
    assert result.success
    assert_allclose(np.asarray(result.x), [1, 3], atol=1e-6)


def test_a_function_that_leaves_the_framework_is_differenced(framework):
    result = numopt.minimize(lambda x: float(rosenbrock(x.tolist())), framework.asarray([0.0, 0.0]))
    assert result.success
    assert_allclose(np.asarray(result.x), 1, atol=1e-6)


def test_a_function_of_single_precision_tensors(torch):
    A, b = torch.randn(30, 4), torch.randn(30)
    result = numopt.minimize(lambda x: ((A @ x - b) ** 2).sum(), torch.zeros(4, requires_grad=True))
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(A, b)[0], atol=1e-3)


def classifier(torch):
    layers = (
        torch.nn.Linear(2, 16),
        torch.nn.BatchNorm1d(16),
        torch.nn.Tanh(),
        torch.nn.Dropout(0.1),
    )
    x = torch.randn(300, 2)
    return torch.nn.Sequential(*layers, torch.nn.Linear(16, 2)), x, (x[:, 0] * x[:, 1] > 0).long()


def fit(torch, module, optimizer, x, y, steps, with_outputs=True):
    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(outputs := module(x), y)
        loss.backward()  # as closures for other optimizers do
        return (loss, outputs) if with_outputs else loss

    return [optimizer.step(closure) for _ in range(steps)]


@pytest.mark.parametrize("with_outputs", [True, False], ids=["named outputs", "loss alone"])
def test_hessian_free_trains_a_module(torch, with_outputs):
    module, x, y = classifier(torch)
    module.unused, module[0].bias.requires_grad = torch.nn.Parameter(torch.ones(2)), False
    frozen = module[0].bias.clone()
    fit(
        torch, module, numopt.interop.torch.HessianFree(module.parameters()), x, y, 40, with_outputs
    )
    assert (module.eval()(x).argmax(1) == y).float().mean() > 0.93
    assert torch.equal(module[0].bias, frozen)
    assert module[1].num_batches_tracked == 40  # trial points leave no trace in its statistics


def test_a_step_is_the_damped_gauss_newton_step(torch):
    w, x = (
        torch.nn.Parameter(torch.tensor([1.0, 0.5], dtype=torch.float64)),
        torch.linspace(0, 1, 9),
    )
    J, r = (
        np.c_[np.exp(0.5 * x.numpy()), x.numpy() * np.exp(0.5 * x.numpy())],
        np.exp(0.5 * x.numpy()) - 1.2,
    )

    def closure():
        z = w[0] * torch.exp(w[1] * x.double())
        return ((z - 1.2) ** 2).sum() / 2, z

    numopt.interop.torch.HessianFree([w], damping=2.0, weight_decay=0.5).step(closure)
    step = np.linalg.solve(J.T @ J + 2.5 * np.eye(2), -J.T @ r - 0.5 * np.array([1, 0.5]))
    assert_allclose(w.detach(), [1, 0.5] + step, rtol=1e-5)


def test_without_a_module_the_exact_hessian_is_used(torch):
    w = torch.nn.Parameter(torch.tensor([-1.2, 1.0, 0.0], dtype=torch.float64))
    optimizer = numopt.interop.torch.HessianFree([w])
    for _ in range(80):
        optimizer.step(lambda: valley(w))
    assert_allclose(w.detach(), 1, atol=1e-6)


def test_a_state_dict_resumes_exactly(torch):
    module, x, y = classifier(torch)
    optimizer, file = numopt.interop.torch.HessianFree(module.eval().parameters()), io.BytesIO()
    fit(torch, module, optimizer, x, y, 3)
    torch.save(optimizer.state_dict(), file)
    twin = copy.deepcopy(module)
    restored = numopt.interop.torch.HessianFree(twin.parameters())
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert fit(torch, module, optimizer, x, y, 3) == fit(torch, twin, restored, x, y, 3)


@pytest.mark.parametrize("kind", ["lstm", "attention", "convolution"])
def test_other_kinds_of_module(torch, kind):
    module = {
        "lstm": lambda: torch.nn.LSTM(4, 4, batch_first=True),
        "attention": lambda: torch.nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True),
        "convolution": lambda: torch.nn.Conv1d(5, 5, 3, padding=1),
    }[kind]()
    x, optimizer = torch.randn(6, 5, 4), numopt.interop.torch.HessianFree(module.parameters())

    def closure():
        z = module(x)[0] if kind == "lstm" else module(x)
        return ((z - x.flip(-1) / 4) ** 2).mean(), z

    losses = [optimizer.step(closure) for _ in range(15)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 2


def test_a_failing_closure_leaves_the_weights_alone(torch):
    w, calls = torch.nn.Parameter(torch.ones(2)), []
    optimizer = numopt.interop.torch.HessianFree([w])

    def interrupted():
        if calls.append(1) or len(calls) > 1:
            raise KeyboardInterrupt
        return (w**2).sum()

    with pytest.raises(KeyboardInterrupt):
        optimizer.step(interrupted)
    with pytest.raises(ValueError, match="not finite"):
        optimizer.step(lambda: w.sum() * np.nan)
    assert w.tolist() == [1, 1]

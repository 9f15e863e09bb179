"""`HessianFree`: its step, its groups of parameters and its saved state."""

import copy
import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from numopt.interop.torch import HessianFree


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def valley(x, steepness=100):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def classifier():
    layers = (
        torch.nn.Linear(2, 16),
        torch.nn.BatchNorm1d(16),
        torch.nn.Tanh(),
        torch.nn.Dropout(0.1),
    )
    x = torch.randn(300, 2)
    return torch.nn.Sequential(*layers, torch.nn.Linear(16, 2)), x, (x[:, 0] * x[:, 1] > 0).long()


def fit(module, optimizer, x, y, steps, with_outputs=True):
    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(outputs := module(x), y)
        loss.backward()  # as closures for other optimizers do
        return (loss, outputs) if with_outputs else loss

    return [optimizer.step(closure) for _ in range(steps)]


@pytest.mark.parametrize("with_outputs", [True, False], ids=["named outputs", "loss alone"])
def test_hessian_free_trains_a_module(with_outputs):
    module, x, y = classifier()
    module.unused, module[0].bias.requires_grad = torch.nn.Parameter(torch.ones(2)), False
    frozen = module[0].bias.clone()
    fit(module, HessianFree(module.parameters()), x, y, 40, with_outputs)
    assert (module.eval()(x).argmax(1) == y).float().mean() > 0.93
    assert torch.equal(module[0].bias, frozen)
    assert module[1].num_batches_tracked == 40  # trial points leave no trace in its statistics


def test_a_step_is_the_damped_gauss_newton_step():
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

    HessianFree([w], damping=2.0, weight_decay=0.5).step(closure)
    step = np.linalg.solve(J.T @ J + 2.5 * np.eye(2), -J.T @ r - 0.5 * np.array([1, 0.5]))
    assert_allclose(w.detach(), [1, 0.5] + step, rtol=1e-5)


def test_without_a_module_the_exact_hessian_is_used():
    w = torch.nn.Parameter(torch.tensor([-1.2, 1.0, 0.0], dtype=torch.float64))
    optimizer = HessianFree([w])
    for _ in range(80):
        optimizer.step(lambda: valley(w))
    assert_allclose(w.detach(), 1, atol=1e-6)


def test_a_state_dict_resumes_exactly():
    module, x, y = classifier()
    optimizer, file = HessianFree(module.eval().parameters()), io.BytesIO()
    fit(module, optimizer, x, y, 3)
    torch.save(optimizer.state_dict(), file)
    twin = copy.deepcopy(module)
    restored = HessianFree(twin.parameters())
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert fit(module, optimizer, x, y, 3) == fit(twin, restored, x, y, 3)


def test_a_failing_closure_leaves_the_weights_alone():
    w, calls = torch.nn.Parameter(torch.ones(2)), []
    optimizer = HessianFree([w])

    def interrupted():
        if calls.append(1) or len(calls) > 1:
            raise KeyboardInterrupt
        return (w**2).sum()

    with pytest.raises(KeyboardInterrupt):
        optimizer.step(interrupted)
    with pytest.raises(ValueError, match="not finite"):
        optimizer.step(lambda: w.sum() * np.nan)
    assert w.tolist() == [1, 1]


def pair():
    return [torch.nn.Parameter(torch.ones(2, dtype=torch.float64)) for _ in range(2)]


def test_a_state_dict_of_the_first_release_loads():
    """Its later groups could hold settings, which had no effect."""
    (a, b), shared = pair(), {"damping": 0.25, "max_products": 50, "weight_decay": 0.0}
    optimizer = HessianFree([{"params": [a]}, {"params": [b]}])
    optimizer.load_state_dict(
        {
            "state": {k: {"solution": torch.full((2,), -0.1)} for k in range(2)},
            "param_groups": [
                shared | {"params": [0]},
                shared | {"params": [1], "max_products": 3, "lr": 0.1},
            ],
        }
    )
    optimizer.step(lambda: (a @ a + b @ b) / 2)
    assert_allclose(torch.cat([a, b]).detach(), 1 - 1 / 1.25)


def test_each_group_has_its_own_weight_decay():
    a, b = pair()
    optimizer = HessianFree([{"params": [a]}, {"params": [b], "weight_decay": 2.0}])
    for _ in range(15):
        optimizer.step(lambda: ((a - 3) ** 2 + (b - 3) ** 2).sum())
    assert_allclose(torch.cat([a, b]).detach(), [3, 3, 1.5, 1.5], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [("weight_decay", -5), ("damping", 1e6), ("max_products", 1), ("lr", 0.1), ("maximize", True)],
)
def test_an_option_of_a_group_that_cannot_be_honoured_is_refused(name, value):
    a, b = pair()
    with pytest.raises(ValueError, match=name):
        HessianFree([{"params": [a]}, {"params": [b], name: value}])


def test_a_group_that_is_added_or_changed_later():
    a, b = pair()
    optimizer = HessianFree([a])
    optimizer.step(lambda: a @ a)
    optimizer.add_param_group({"params": [b], "name": "head"})
    assert optimizer.param_groups[1]["damping"] == optimizer.param_groups[0]["damping"] != 1
    optimizer.step(lambda: a @ a + b @ b)
    assert (b < 1).all()
    optimizer.param_groups[1]["damping"] = 5.0
    with pytest.raises(ValueError, match="same damping"):
        optimizer.step(lambda: a @ a + b @ b)

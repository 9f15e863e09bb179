"""A closure that works with `torch.optim.LBFGS` works with `HessianFree`."""

import copy
from contextlib import nullcontext

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.checkpoint import checkpoint

from numopt.interop.torch import HessianFree


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def regression():
    x = torch.randn(64, 3, dtype=torch.float64)
    module = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    return module, x, x.sum(1, True).sin()


def train(module, closure, steps):
    optimizer = HessianFree(module.parameters())

    def zeroed():
        optimizer.zero_grad()
        return closure()

    return [float(optimizer.step(zeroed)) for _ in range(steps)]


def backward(loss):
    loss.backward()
    return loss


def weights(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


# Each of these is another way to write the same loss.


def detached(module, x, y):
    return backward(mse_loss(module(x), y)).detach()


def as_float(module, x, y):
    return backward(mse_loss(module(x), y)).item()


def accumulated(module, x, y):
    batches = zip(x.split(16), y.split(16), strict=True)
    return sum(backward(mse_loss(module(a), b) / 4).item() for a, b in batches)


def accumulated_with_the_last_returned(module, x, y):
    for a, b in zip(x.split(32), y.split(32), strict=True):
        loss = backward(mse_loss(module(a), b) / 2)
    return loss


def clipped_by_norm(module, x, y):
    loss = backward(mse_loss(module(x), y))
    nn.utils.clip_grad_norm_(module.parameters(), 0.01)
    return loss


def clipped_by_value(module, x, y):
    loss = backward(mse_loss(module(x), y))
    nn.utils.clip_grad_value_(module.parameters(), 0.001)
    return loss


def with_a_scaled_loss(module, x, y):
    backward(1024 * (loss := mse_loss(module(x), y)))
    for parameter in module.parameters():
        parameter.grad /= 1024
    return loss


def reading_the_gradient(module, x, y):
    torch.autograd.backward([loss := mse_loss(module(x), y)])
    assert module[0].weight.grad.norm() > 0
    return loss


def with_autograd_grad(module, x, y):
    loss, parameters = mse_loss(module(x), y), list(module.parameters())
    for parameter, grad in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
        parameter.grad = grad
    return loss


def after_a_pass_that_is_cleared(module, x, y):
    module(x).sum().backward()
    module.zero_grad(set_to_none=False)
    return backward(mse_loss(module(x), y))


def checkpointed(module, x, y):
    return backward(mse_loss(checkpoint(module, x, use_reentrant=False), y))


def compiled(module, x, y):
    return backward(mse_loss(torch.compile(module, backend="aot_eager")(x), y))


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
@pytest.mark.parametrize(
    "style",
    [
        *(detached, as_float, accumulated, accumulated_with_the_last_returned),
        *(clipped_by_norm, clipped_by_value, reading_the_gradient, with_autograd_grad),
        *(after_a_pass_that_is_cleared, checkpointed, compiled, with_a_scaled_loss),
    ],
)
def test_the_way_a_closure_is_written_does_not_change_the_steps(style):
    module, x, y = regression()
    twin = copy.deepcopy(module)
    train(twin, lambda: (mse_loss(z := twin(x), y), z), 3)
    train(module, lambda: style(module, x, y), 3)
    assert_allclose(weights(module), weights(twin), atol=1e-6)


# Autograd has no second derivative for these.


def by_hand(module, x, y):
    with torch.no_grad():
        hidden = module[:2](x)
        error = 2 * (module[2](hidden) - y) / len(x)
        inner = error @ module[2].weight * (1 - hidden**2)
        module[2].weight.grad, module[2].bias.grad = error.T @ hidden, error.sum(0)
        module[0].weight.grad, module[0].bias.grad = inner.T @ x, inner.sum(0)
        return mse_loss(module(x), y).item()


def in_two_graphs(module, x, y):
    hidden = module[:2](x)
    cut = hidden.detach().requires_grad_()
    loss = backward(mse_loss(module[2](cut), y))
    hidden.backward(cut.grad)
    return loss


def reentrant(module, x, y):
    hidden = checkpoint(module[:2], x.clone().requires_grad_(), use_reentrant=True)
    return backward(mse_loss(module[2](hidden), y))


def through_cdist(module, x, y):
    return torch.cdist(module(x).T, y.T).square().sum() / len(x)


class TanhOnce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.y = x.tanh()
        return ctx.y.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, error):
        return error * (1 - ctx.y**2)


def once_differentiable(module, x, y):
    return mse_loss(module[2](TanhOnce.apply(module[0](x))), y)


@pytest.mark.parametrize(
    "style", [by_hand, in_two_graphs, reentrant, through_cdist, once_differentiable]
)
def test_differences_of_the_gradient_give_the_steps_of_the_hessian(style):
    module, x, y = regression()
    twin = copy.deepcopy(module)
    a, b, c, d = twin.parameters()
    train(twin, lambda: mse_loss((x @ a.T + b).tanh() @ c.T + d, y), 3)
    losses = train(module, lambda: style(module, x, y), 3)
    assert losses[-1] < losses[0]
    assert_allclose(weights(module), weights(twin), atol=1e-4)


@pytest.mark.parametrize("finish", [backward, lambda loss: loss], ids=["backward", "plain"])
def test_a_loss_that_differentiates_the_network(finish):
    """u' = -u with u(0) = 1."""
    net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    t = torch.linspace(0, 1, 32)[:, None].requires_grad_()

    def closure():
        (slope,) = torch.autograd.grad((u := net(t)).sum(), t, create_graph=True)
        return finish(((slope + u) ** 2).mean() + (u[0, 0] - 1) ** 2)

    train(net, closure, 30)
    assert_allclose(net(t).detach(), torch.exp(-t).detach(), rtol=0, atol=0.003)


@pytest.mark.parametrize("where", ["around the step", "in the closure"])
def test_autocast(where):
    module, x, y = (part.float() for part in regression())

    def closure():
        with torch.autocast("cpu") if where == "in the closure" else nullcontext():
            return mse_loss(module(x).float(), y)

    with torch.autocast("cpu", enabled=where == "around the step"):
        losses = train(module, closure, 15)
        assert closure() <= losses[-1] < losses[0] / 3


def test_entries_whose_gradient_is_zeroed_are_held():
    module, x, y = regression()
    mask, start = torch.rand(8, 3) < 0.5, module[0].weight.detach().clone()

    def closure():
        loss = backward(mse_loss(module(x), y))
        module[0].weight.grad[mask] = 0
        return loss

    losses = train(module, closure, 20)
    assert torch.equal(module[0].weight == start, mask)
    assert losses[-1] < losses[0] / 3


def test_a_closure_that_clamps_its_parameters():
    image, target = nn.ParameterList([torch.full((3,), 0.5)]), torch.tensor([-1.0, 0.3, 2.0])

    def closure():
        with torch.no_grad():
            image[0].clamp_(0, 1)
        return backward(((image[0] - target) ** 2).sum())

    train(image, closure, 20)
    assert_allclose(image[0].detach().clamp(0, 1), [0, 0.3, 1], atol=1e-3)


def test_a_trial_outside_the_domain_is_rejected():
    data, scale = 0.01 * torch.randn(50), nn.ParameterList([torch.tensor(0.5)])
    train(scale, lambda: -torch.distributions.Normal(0, scale[0]).log_prob(data).mean(), 40)
    assert_allclose(scale[0].item(), data.square().mean().sqrt(), rtol=1e-2)


def test_a_step_works_with_gradients_switched_off_and_leaves_those_of_the_start():
    module, x, y = regression()
    (expected,) = torch.autograd.grad(mse_loss(module(x), y), module[0].weight)
    with torch.no_grad():
        losses = train(module, lambda: as_float(module, x, y), 1)
    assert mse_loss(module(x), y) < losses[0]
    assert_allclose(module[0].weight.grad, expected)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (torch.Tensor.detach, "no gradient"),
        (torch.Tensor.item, "no gradient"),
        (lambda loss: loss.backward(), "not NoneType"),
        (lambda loss: loss.expand(2), "one real number"),
        (lambda loss: loss * 1j, "complex"),
    ],
)
def test_a_closure_with_no_usable_loss_is_refused(spoil, cause):
    module, x, y = regression()
    with pytest.raises(ValueError, match=cause):
        train(module, lambda: spoil(mse_loss(module(x), y)), 1)

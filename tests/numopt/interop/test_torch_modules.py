"""`HessianFree` on modules of every kind, and what it does to their buffers."""

import copy

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from numopt.interop.torch import HessianFree

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated", "ignore:Converting a")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def train(module, closure, steps):
    optimizer = HessianFree(module.parameters(), max_products=20)
    return [float(optimizer.step(closure)) for _ in range(steps)]


@pytest.mark.parametrize("kind", ["lstm", "attention", "convolution"])
def test_other_kinds_of_module(kind):
    module = {
        "lstm": lambda: torch.nn.LSTM(4, 4, batch_first=True),
        "attention": lambda: torch.nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True),
        "convolution": lambda: torch.nn.Conv1d(5, 5, 3, padding=1),
    }[kind]()
    x, optimizer = torch.randn(6, 5, 4), HessianFree(module.parameters())

    def closure():
        z = module(x)[0] if kind == "lstm" else module(x)
        return ((z - x.flip(-1) / 4) ** 2).mean(), z

    losses = [optimizer.step(closure) for _ in range(15)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("with_module", [True, False])
def test_complex_weights(with_module):
    x, wanted = (torch.randn(rows, 4, dtype=torch.cfloat) for rows in (40, 1))
    layer = nn.Linear(4, 1, bias=False, dtype=torch.cfloat)
    forward = layer if with_module else lambda x: x @ layer.weight.T
    train(layer, lambda: (forward(x) - x @ wanted.T).abs().square().mean(), 12)
    assert_allclose(layer.weight.detach(), wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize("kind", ["dense", "sparse", "bag", "tied"])
def test_embeddings(kind):
    words = torch.arange(10)
    table = (nn.EmbeddingBag if kind == "bag" else nn.Embedding)(10, 6, sparse=kind == "sparse")
    module = nn.Sequential(table, nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 10))
    if kind == "tied":
        module[3].weight = table.weight

    def closure():
        loss = cross_entropy(module(words[:, None] if kind == "bag" else words), words.roll(1))
        loss.backward()
        return loss

    assert train(module, closure, 20)[-1] < 0.05


@pytest.mark.parametrize("first", [torch.bfloat16, torch.float16, torch.float64])
def test_parameters_of_mixed_precision(first):
    x, module = torch.randn(64, 3), nn.ModuleList([nn.Linear(3, 8, dtype=first), nn.Linear(8, 1)])

    def closure():
        return mse_loss(module[1](module[0](x.to(first)).tanh().float()), x.sum(1, True).sin())

    losses = train(module, closure, 20)
    assert losses[-1] < losses[0] / 5
    assert [layer.weight.dtype for layer in module] == [first, torch.float32]


def test_lazy_modules():
    x = torch.randn(64, 3)
    module = nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.Tanh(), nn.LazyLinear(1))
    losses = train(module, lambda: mse_loss(module(x), x[:, :1]), 10)
    assert losses[-1] < losses[0] / 10
    assert module[1].num_batches_tracked == 10


@pytest.mark.parametrize("layer", [nn.Dropout(0.3), nn.utils.spectral_norm(nn.Linear(8, 8))])
def test_every_call_in_a_step_sees_the_same_function(layer):
    x, seen = torch.randn(64, 8), []
    last = nn.Linear(8, 1)

    def closure():
        seen.append(layer(x).detach())
        return mse_loss(last(seen[-1]), x[:, :1])

    train(last, closure, 1)
    assert len(seen) > 1
    assert all(torch.equal(seen[0], later) for later in seen)
    assert not torch.equal(seen[0], layer(x))  # the next step draws afresh


def normed(momentum=0.1):
    norm = nn.BatchNorm1d(8, momentum=momentum)
    return nn.Sequential(nn.Linear(3, 8), norm, nn.Tanh(), nn.Linear(8, 1))


@pytest.mark.parametrize("kind", ["plain", "scripted", "traced", "cumulative", "micro-batches"])
def test_running_statistics_keep_up_with_the_weights(kind):
    x, module = 5 + 3 * torch.randn(256, 3), normed(None if kind == "cumulative" else 0.1)
    if kind in ("scripted", "traced"):
        module = torch.jit.script(module) if kind == "scripted" else torch.jit.trace(module, x)
    norm = list(module.children())[1]
    norm.num_batches_tracked.zero_()
    batches = [x, x] if kind == "micro-batches" else [x]
    train(module, lambda: sum(mse_loss(module(a), a[:, :1].sin()) for a in batches), 12)
    inputs = nn.functional.linear(x, *next(module.children()).parameters()).detach()
    assert_allclose(norm.running_mean, inputs.mean(0), rtol=1e-3, atol=1e-3)
    assert_allclose(norm.running_var, inputs.var(0), rtol=1e-3)
    assert norm.num_batches_tracked == 12 * len(batches)


def test_a_small_last_batch_has_only_its_share_of_the_statistics():
    module, x = normed(), torch.randn(4, 3)
    module[1].num_batches_tracked.fill_(1000)
    module[0].requires_grad_(False)
    twin = copy.deepcopy(module)
    train(module, lambda: mse_loss(module(x), x[:, :1]), 1)
    twin(x)
    assert_allclose(module[1].running_mean, twin[1].running_mean, atol=1e-5)
    assert_allclose(module[1].running_var, twin[1].running_var, atol=1e-5)


@pytest.mark.parametrize("how", ["eval mode", "no momentum", "a loss that is not finite"])
def test_statistics_that_must_stay(how):
    module = normed(0.0 if how == "no momentum" else 0.1).train(how != "eval mode")
    x = torch.randn(64, 3)
    if how == "a loss that is not finite":
        with pytest.raises(ValueError, match="not finite"):
            train(module, lambda: module(x * torch.nan).sum(), 1)
    else:
        train(module, lambda: mse_loss(module(x), x[:, :1]), 2)
    assert (module[1].running_mean == 0).all()
    assert (module[1].running_var == 1).all()

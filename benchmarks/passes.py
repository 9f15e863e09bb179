"""Time the loss with its gradient, and prediction, beside PyTorch and JAX.

All three run in float32 on all cores. PyTorch gets its faster layout, and for prediction its
fastest chunk size too. JAX is compiled beforehand.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
import torch.nn.functional as F
from timing import median_seconds, processor
from torch_net import TorchNet

import nn

LAYOUTS = torch.channels_last, torch.contiguous_format


def in_jax(net: nn.Sequential, parameters: list[Any], x: Any) -> Any:
    parts = iter(parameters)
    for layer in TorchNet(net, net.init(), LAYOUTS[0]).layers:
        if isinstance(layer, nn.Conv2D):
            axes = "NHWC", "HWIO", "NHWC"
            x = jax.lax.conv_general_dilated(x, next(parts), (1, 1), "SAME", None, None, axes)
            x += next(parts)
        elif isinstance(layer, nn.Dense):
            x = x.reshape(len(x), -1) @ next(parts) + next(parts)
        elif isinstance(layer, nn.ReLU):
            x = jax.nn.relu(x)
        else:
            x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return x


def torch_gradient(model: TorchNet, x: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
    return list(torch.autograd.grad(F.cross_entropy(model(x), y), model.parameters))


@torch.inference_mode()
def torch_prediction(model: TorchNet, x: torch.Tensor, chunk: int) -> torch.Tensor:
    return torch.cat([model(part) for part in x.split(chunk)])


def fastest(runs: list[Callable[[], Any]]) -> Callable[[], Any]:
    times = median_seconds(dict(enumerate(runs)), 1)
    return runs[min(times, key=times.get)]


def row(net: nn.Sequential, count: int) -> str:
    rng, w = np.random.default_rng(count), net.init()
    x, y = rng.random((count, *net.input_shape), np.float32), rng.integers(10, size=count)
    models = [(model := TorchNet(net, w, layout), model.inputs(x)) for layout in LAYOUTS]
    compiled = partial(
        jax.jit(partial(in_jax, net)), jax.device_put(net.unflatten(w)), jax.device_put(x)
    )
    runs = {
        "gradient": partial(nn.Objective(net, x, y).value_and_grad, w),
        "torch gradient": fastest(
            [partial(torch_gradient, *m, torch.from_numpy(y)) for m in models]
        ),
        "predict": partial(net.predict, w, x),
        "torch": fastest([partial(torch_prediction, *m, n) for m in models for n in {32, count}]),
        "jax": lambda: compiled().block_until_ready(),
    }
    expected = TorchNet.flatten(runs["torch gradient"]())
    assert np.linalg.norm(runs["gradient"]()[1] - expected) < 5e-3 * np.linalg.norm(expected)
    for peer in "torch", "jax":
        np.testing.assert_allclose(runs["predict"](), runs[peer](), atol=1e-4)
    gradient, peer, predict, *others = median_seconds(runs, 9 if count < 500 else 3).values()
    ratios = " | ".join(f"**{other / predict:.1f}×**" for other in others)
    return f"{1e3 * gradient:.1f} | **{peer / gradient:.1f}×** | {1e3 * predict:.1f} | {ratios} |"


if __name__ == "__main__":
    print(f"{processor()}, {torch.get_num_threads()} threads, JAX {jax.__version__}\n")
    print("| net | input | images | gradient, ms | PyTorch | prediction, ms | PyTorch | JAX |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for build in nn.cnn4, nn.cnn7:
        for shape in (28, 28, 1), (32, 32, 3):
            for count in 64, 256, 1000:
                label = f"| {build.__name__} | {'×'.join(map(str, shape))} | {count} |"
                print(label, row(build(shape), count), flush=True)

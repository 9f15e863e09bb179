"""Products with the curvature of a loss, from its graph. A vector is a list of tensors."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

Tensors = list[Tensor]
Product = Callable[[Tensors], Tensors]


def pull(
    outputs: Tensors, inputs: Tensors, weights: Tensors | None = None, create_graph: bool = False
) -> Tensors:
    """The gradient of Σ <weight, output>, with zeros for what does not take part."""
    used = [k for k, output in enumerate(outputs) if output.requires_grad]
    if not used:
        return [torch.zeros_like(part) for part in inputs]
    gradients = torch.autograd.grad(
        [outputs[k] for k in used],
        inputs,
        weights and [weights[k] for k in used],
        retain_graph=True,
        create_graph=create_graph,
        allow_unused=True,
    )
    return [
        torch.zeros_like(part) if gradient is None else gradient.to_dense()
        for part, gradient in zip(inputs, gradients, strict=True)
    ]


def has_custom_backward(value: Tensor) -> bool:
    """Whether its graph holds a ``torch.autograd.Function``.

    Autograd cannot tell whether such a backward pass can be differentiated. If it cannot, its
    part of the second derivative comes out as zero, with no error.
    """
    waiting, seen = [value.grad_fn], {None}
    while waiting:
        node = waiting.pop()
        if isinstance(node, BackwardCFunction):
            return True
        if node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return False


def hessian(loss: Tensor, w: Tensors) -> Product | None:
    """v ↦ ∇²L·v (Pearlmutter 1994), or None if autograd cannot give it."""
    if has_custom_backward(loss):
        return None
    try:
        gradient = pull([loss], w, create_graph=True)
        pull(gradient, w, gradient)  # a missing second derivative raises only when it is used
    except RuntimeError:
        return None
    return lambda v: pull(gradient, w, v)


def gauss_newton(loss: Tensor, outputs: Tensors, w: Tensors) -> Product | None:
    """v ↦ JᵀH_L·Jv (Schraudolph 2002), or None if autograd cannot give it.

    J is the Jacobian of the outputs, and H_L the Hessian of the loss in them. Jᵀu is linear in u,
    so differentiating it in u gives Jv.
    """
    try:
        errors = pull([loss], outputs, create_graph=True)
        u = [error.detach().requires_grad_() for error in errors]
        JTu = pull(outputs, w, u, create_graph=True)
        JJTu = pull(JTu, u, JTu)
        pull(errors, outputs, JJTu)
    except RuntimeError:
        return None
    # <u, JJᵀu> = ‖Jᵀu‖², unless Jv has lost a part in a custom backward pass.
    if abs(_dot(u, JJTu) - _dot(JTu, JTu)) > 0.05 * _dot(JTu, JTu):
        return None
    return lambda v: pull(outputs, w, pull(errors, outputs, pull(JTu, u, v)))


def carries_gradient(outputs: Tensors, loss: Tensor, gradient: Tensors, w: Tensors) -> bool:
    """Whether most of the gradient passes through these outputs, and the loss bends in them."""
    try:
        errors = pull([loss], outputs, create_graph=True)
    except RuntimeError:
        return False
    if not any(error.requires_grad for error in errors):
        return False
    missed = [a - b for a, b in zip(gradient, pull(outputs, w, errors), strict=True)]
    return _dot(missed, missed) <= _dot(gradient, gradient) / 4


def as_real(tensor: Tensor) -> Tensor:
    """Its numbers in a row, in float32 at least. A complex number counts as two."""
    tensor = tensor.detach().resolve_conj()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.reshape(-1).to(torch.promote_types(tensor.dtype, torch.float32))


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    return sum(float((as_real(a) * as_real(b)).sum()) for a, b in zip(first, second, strict=True))

"""An optimizer's closure as a function of one flat vector, with its gradient and curvature."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from numopt.backend import Array, dot, norm
from numopt.interop import _torch_autograd as autograd
from numopt.interop._torch_autograd import Tensors
from numopt.interop._torch_buffers import Buffers
from numopt.interop._torch_call import Call, Closure

# What a trial point outside the domain of the loss raises, such as a negative scale of a Normal.
_OUTSIDE_DOMAIN = ValueError, ArithmeticError, torch.linalg.LinAlgError


class ClosureProblem:
    """The loss plus the weight decay, expanded around the parameters' present values.

    Every call of the closure sees the same random numbers and the same buffers, so that dropout
    and running statistics do not change the function. `finish` or `abandon` must end its use.

    Attributes
    ----------
    x, f, g
        The start, with the value and the gradient there.
    free : Array
        0 for an entry that the closure holds, by zeroing its gradient or clamping it; otherwise 1.
    clamped : Array
        1 for an entry that the closure has put back when a trial moved it downhill; otherwise 0.
    first_loss : Tensor or float
        What the closure returned at the start.
    """

    g: Array
    free: Array

    def __init__(self, groups: Sequence[dict[str, Any]], closure: Closure) -> None:
        decays = {p: g["weight_decay"] for g in groups for p in g["params"] if p.requires_grad}
        if not decays:
            raise ValueError("no parameter requires a gradient")
        self.parameters, self._closure = list(decays), closure
        self._devices = sorted({p.device.index for p in self.parameters if p.is_cuda})
        self._seeds = torch.get_rng_state(), [torch.cuda.get_rng_state(d) for d in self._devices]
        self._buffers = Buffers()
        self._scale = 1.0  # of the loss that counts, to the one that is backpropagated
        self._uses_grad = False  # whether only the closure can compute the gradient
        try:
            self._expand(list(decays.values()))
        except BaseException:
            self._buffers.rewind()
            raise

    def flat(self, parts: Iterable[Tensor]) -> Array:
        """One real vector. On the CPU it is a NumPy array, whose operations are the faster."""
        device = self.parameters[0].device
        vector = torch.cat([autograd.as_real(part).to(device) for part in parts])
        return vector.numpy() if vector.is_cpu else vector

    def parts(self, vector: Array) -> Tensors:
        """A flat vector in the shapes, types and places of the parameters."""
        sizes = [p.numel() * (2 if p.is_complex() else 1) for p in self.parameters]
        parts = []
        for piece, p in zip(torch.as_tensor(vector).split(sizes), self.parameters, strict=True):
            numbers = torch.complex(piece[0::2], piece[1::2]) if p.is_complex() else piece
            parts.append(numbers.reshape(p.shape).to(p))
        return parts

    def value(self, x: Array) -> float:
        """The value at x, or +∞ where there is none."""
        if x is self.x:
            return self.f
        self._buffers.rewind()
        try:
            f = _number(self._loss(self._call_at(x))) + self._penalty(x)
        except _OUTSIDE_DOMAIN:
            return math.inf
        tried, kept = self.flat(self.parts(x)), self.flat(self.parameters)
        self.clamped[(kept == self.x) & ((tried - self.x) * self.g < 0)] = 1
        return f if math.isfinite(f) else math.inf

    def product(self, v: Array) -> Array:
        """The product with the curvature at the start. It must come before any other `value`."""
        return self.free * (self._loss_product(v) + self._decay * v)

    def hold(self, entries: Array) -> None:
        """Keep the entries that are marked with 1 from moving."""
        self.free = self.free * (1 - entries)
        self.g = self.free * self.g

    def finish(self, x: Array) -> None:
        """Leave the parameters at x, with the buffers to match and the gradient of the start."""
        self._buffers.advance(lambda: self._call_at(self.x), lambda: self._call_at(x))
        self._leave(x)

    def abandon(self) -> None:
        """Leave the parameters and the buffers as they were."""
        self._buffers.rewind()
        self._leave(self.x)

    @torch.enable_grad()
    def _expand(self, decays: list[float]) -> None:
        call = Call(self._closure, self.parameters, on_entry=self._buffers.note)
        self._buffers.end_first_call()
        self._grads = [p.grad for p in self.parameters]
        self.first_loss = call.returned.detach() if _has_graph(call.returned) else call.returned
        self.x = self.flat(self.parameters)  # only now, since the closure may clamp them
        self.free = self.flat(torch.ones_like(autograd.as_real(p)) for p in self.parameters)
        self._decay = self.flat(
            torch.full_like(autograd.as_real(p), decay)
            for p, decay in zip(self.parameters, decays, strict=True)
        )

        # As for any optimizer, the loss that counts is the one whose gradient the closure leaves.
        self._uses_backward = call.backpropagated is not None and (
            call.gradient is not None or not _has_graph(call.returned)
        )
        gradient = self._gradient_of_graph(self._loss(call), call.gradient)
        if gradient is None:
            self._uses_backward, self._uses_grad = False, True
            gradient, product = self._gradient(call), None
        else:
            self._scale = self._unscaling(call, gradient)
            gradient = [self._scale * part for part in gradient]
            product = self._product_of_graph(self._loss(call), gradient, call)
        involved = [*self.parameters, *(z for outputs in call.module_outputs for z in outputs)]
        epsilon = max(torch.finfo(tensor.dtype).eps for tensor in involved)
        self._loss_product = product or self._differences(gradient, epsilon)

        self.f = _number(self._loss(call)) + self._penalty(self.x)
        g = self.flat(gradient) + self._decay * self.x
        if not (math.isfinite(self.f) and abs(g).max() < math.inf):
            raise ValueError("the loss or its gradient is not finite; the weights are unchanged")
        self.g = self.free * g
        self.clamped = 0 * self.free

    def _gradient_of_graph(self, loss: Any, left: Tensors | None) -> Tensors | None:
        """The gradient of the loss, unless the closure has left one that comes from elsewhere.

        A closure may shrink entries of the gradient. Clipping is ignored, since the line search
        already bounds the step. An entry that it sets to zero is held.
        """
        if not _has_graph(loss):
            return None
        if left is None:
            return autograd.pull([loss], self.parameters)
        try:
            gradient = autograd.pull([loss], self.parameters)
        except RuntimeError:  # a reentrant checkpoint, or a graph that was since overwritten
            return None
        if any(its.any() and not ours.any() for its, ours in zip(left, gradient, strict=True)):
            return None
        g, edited = self.flat(gradient), self.flat(left)
        rounding = 0.02 * abs(g).max()  # micro-batches add up in another order, maybe in bfloat16
        if (abs(edited - g / 2) > abs(g) / 2 + rounding).any():
            return None
        if (abs(g[edited == 0]) > 0).any():
            self.free[edited == 0] = 0
        return gradient

    def _unscaling(self, call: Call, gradient: Tensors) -> float:
        """c if the closure backpropagates loss / c, and then multiplies the gradient by c."""
        if not self._uses_backward or call.gradient is None or not _number(call.backpropagated):
            return 1.0
        c = _number(call.returned) / _number(call.backpropagated)
        left = self.flat(call.gradient)
        is_scaled = abs(c - 1) > 0.1 and norm(c * self.flat(gradient) - left) < 0.01 * norm(left)
        return c if is_scaled else 1.0

    def _product_of_graph(
        self, loss: Tensor, gradient: Tensors, call: Call
    ) -> Callable[[Array], Array] | None:
        """Gauss-Newton's if there are outputs for it, or else the Hessian's, or else None."""
        w, outputs = self.parameters, call.outputs
        if not outputs and call.module_outputs:
            # Calls on micro-batches all count, but of calls that feed each other only the last.
            every_call = [z for outputs in call.module_outputs for z in outputs]
            guesses = every_call + call.derivatives, call.module_outputs[-1]
            outputs = next(
                (z for z in guesses if autograd.carries_gradient(z, loss, gradient, w)), []
            )
        product = autograd.gauss_newton(loss, outputs, w) if outputs else autograd.hessian(loss, w)
        return (lambda v: self.flat(product(self.parts(v)))) if product else None

    def _differences(self, gradient: Tensors, epsilon: float) -> Callable[[Array], Array]:
        """The Hessian's product as a forward difference (Nocedal & Wright, 2nd ed., eq. 8.20)."""
        g = self.flat(gradient)

        def product(v: Array) -> Array:
            if norm(v) == 0:
                return 0 * v
            h = math.sqrt(epsilon) * (1 + norm(self.x)) / norm(v)
            self._buffers.rewind()
            return (self.flat(self._gradient(self._call_at(self.x + h * v))) - g) / h

        return product

    @torch.enable_grad()
    def _loss(self, call: Call) -> Any:
        if not self._uses_backward:
            return call.returned
        return call.backpropagated if self._scale == 1 else self._scale * call.backpropagated

    @torch.enable_grad()
    def _gradient(self, call: Call) -> Tensors:
        if self._uses_grad and call.gradient is not None:
            return call.gradient
        if _has_graph(loss := self._loss(call)):
            return autograd.pull([loss], self.parameters)
        if all(p.grad is None for p in self.parameters):
            raise ValueError(
                "the closure gives no gradient: it must call backward, or return a loss that is "
                "not detached from the parameters"
            )
        return [torch.zeros_like(p) for p in self.parameters]

    def _penalty(self, x: Array) -> float:
        return dot(self._decay * x, x) / 2

    def _call_at(self, x: Array) -> Call:
        self._assign(x)
        torch.set_rng_state(self._seeds[0])
        for device, seed in zip(self._devices, self._seeds[1], strict=True):
            torch.cuda.set_rng_state(seed, device)
        return Call(self._closure, self.parameters)

    @torch.no_grad()
    def _assign(self, x: Array) -> None:
        for parameter, part in zip(self.parameters, self.parts(x), strict=True):
            parameter.copy_(part)

    def _leave(self, x: Array) -> None:
        self._assign(x)
        torch.clear_autocast_cache()
        for parameter, grad in zip(self.parameters, self._grads, strict=True):
            parameter.grad = grad


def _has_graph(loss: Any) -> bool:
    return isinstance(loss, Tensor) and loss.requires_grad


def _number(loss: Any) -> float:
    return loss.item() if isinstance(loss, Tensor) else loss

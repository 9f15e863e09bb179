"""Derivatives from PyTorch's autograd."""

from typing import Any

import torch

from numopt.backend import Array
from numopt.interop.autodiff import Autodiff


class Bridge(Autodiff):
    """It works in double precision, unless the function holds tensors that refuse to mix."""

    _dtype = torch.float64
    _graph: tuple[bytes, Any, Any] = (
        b"",
        None,
        None,
    )  # a point, its tensor, and the gradient there

    def to_framework(self, x: Array) -> Any:
        return torch.tensor(x, dtype=self._dtype, device=self._x0.device)

    def to_numpy(self, value: Any) -> Any:
        return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value

    def can_differentiate(self, x: Array, args: tuple[Any, ...]) -> bool:
        try:
            self.value(x, *args)
        except RuntimeError:
            if not self._x0.dtype.is_floating_point or self._x0.dtype == self._dtype:
                raise
            self._dtype = self._x0.dtype
        try:
            self.gradient(x, *args)
        except (RuntimeError, TypeError, AttributeError):  # it leaves PyTorch on the way
            return False
        return True

    def gradient(self, x: Array, *args: Any) -> Array:
        return self.to_numpy(self._differentiated(x, args, create_graph=False)[1])

    def hessp(self, x: Array, v: Array, *args: Any) -> Array:
        if x.tobytes() != self._graph[0]:  # all products at a point share its graph
            self._graph = x.tobytes(), *self._differentiated(x, args, create_graph=True)
        _, point, gradient = self._graph
        if not gradient.requires_grad:  # f is linear
            return 0 * v
        settings: dict[str, Any] = {"retain_graph": True, "materialize_grads": True}
        return self.to_numpy(
            torch.autograd.grad(gradient, point, self.to_framework(v), **settings)[0]
        )

    def _differentiated(
        self, x: Array, args: tuple[Any, ...], create_graph: bool
    ) -> tuple[Any, Any]:
        with torch.enable_grad():
            point = self.to_framework(x).requires_grad_()
            value = self._fun(point.clone(), *args)  # a clone may be changed in place
            return point, torch.autograd.grad(value.sum(), point, create_graph=create_graph)[0]

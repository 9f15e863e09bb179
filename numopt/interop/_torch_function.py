"""Derivatives from PyTorch's autograd."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from numopt.backend import Array
from numopt.interop._torch_autograd import has_custom_backward, pull
from numopt.interop.autodiff import Autodiff


class Bridge(Autodiff):
    """The bridge to PyTorch. Results are in the precision that the function is called in."""

    name = "torch"

    def __init__(self, fun: Callable[..., Any], x0: Tensor) -> None:
        super().__init__(fun, x0)
        self._own_dtype = x0.dtype if x0.is_floating_point() else torch.get_default_dtype()
        self._graph: tuple[Array, Tensor, Tensor] | None = None  # x, its tensor and the gradient

    def to_framework(self, x: Array) -> Tensor:
        dtype = torch.float64 if self._is_double else self._own_dtype
        return torch.tensor(np.ascontiguousarray(x), dtype=dtype, device=self._x0.device)

    def to_numpy(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        is_short = value.is_floating_point() and value.itemsize < 4
        return (value.float() if is_short else value).numpy(force=True)

    def has_hessp(self, start: Array, nearby: Array, args: tuple[Any, ...]) -> bool:
        _, value = self._traced(start, args)
        return not has_custom_backward(value) and super().has_hessp(start, nearby, args)

    @torch.enable_grad()
    def _gradient(self, x: Array, *args: Any) -> Array:
        point, value = self._traced(x, args)
        return self.to_numpy(torch.autograd.grad(value, point)[0].to_dense())

    @torch.enable_grad()
    def _hessp(self, x: Array, v: Array, *args: Any) -> Array:
        # All the products at a point share its graph.
        if self._graph is None or not np.array_equal(x, self._graph[0]):
            point, value = self._traced(x, args)
            self._graph = x.copy(), point, pull([value], [point], create_graph=True)[0]
        _, point, gradient = self._graph
        return self.to_numpy(pull([gradient], [point], [self.to_framework(v)])[0])

    @torch.enable_grad()
    def _traced(self, x: Array, args: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        """x as a tensor, and f(x) with its graph."""
        point = self.to_framework(x).requires_grad_()
        with self._calling():
            return point, self._fun(point.clone(), *args).sum()  # a clone may be changed in place

    def _own_epsilon(self) -> float:
        return torch.finfo(self._own_dtype).eps

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """The solvers know NumPy's error for a trial point where a factorization fails."""
        try:
            yield
        except torch.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(str(error)) from error

"""One call of an optimizer's closure, and what can be seen of it from outside."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from numopt.interop._torch_autograd import Tensors

Closure = Callable[[], Any]


class Call(TorchFunctionMode):
    """Run a closure as ``torch.optim.LBFGS`` would, but keep its graph.

    Parameters
    ----------
    closure : callable
    parameters : list of Tensor
    on_entry : callable, optional
        It is given each module that is about to run.

    Attributes
    ----------
    returned : Tensor or float
        The loss that the closure returned.
    outputs : list of Tensor
        The outputs that it returned beside the loss.
    gradient : list of Tensor, or None
        What it left in the parameters' ``grad``, unless that is nothing but zeros.
    backpropagated : Tensor or None
        The sum of the losses whose ``backward`` built that gradient.
    derivatives : list of Tensor
        The results of its calls of ``autograd.grad`` that the loss may depend on.
    module_outputs : list of lists of Tensor
        What the last module with parameters returned, at each of its calls.
    """

    def __init__(
        self,
        closure: Closure,
        parameters: Tensors,
        on_entry: Callable[[Module], None] | None = None,
    ) -> None:
        super().__init__()
        self._parameters, self._on_entry = parameters, on_entry
        self._thread = threading.get_ident()
        self._is_in_backward = False
        self._outputs: dict[Module, list[Tensors]] = {}
        self.module_outputs: list[Tensors] = []
        self._losses: Tensors = []
        self.derivatives: Tensors = []
        for parameter in parameters:
            parameter.grad = None
        torch.clear_autocast_cache()  # it holds copies of the weights as they were
        # Compiled graphs and fused attention can be differentiated only once.
        with (
            torch.enable_grad(),
            torch.compiler.set_stance("force_eager"),
            sdpa_kernel(SDPBackend.MATH),
            register_module_forward_pre_hook(self._before_module),
            register_module_forward_hook(self._after_module),
        ):
            with self:
                returned = closure()
            self.backpropagated: Any = sum(self._losses) if self._losses else None
        is_pair = isinstance(returned, tuple | list) and len(returned) > 0
        self.returned = _checked_loss(returned[0] if is_pair else returned)
        self.outputs = _differentiable(returned[1:]) if is_pair else []
        self.gradient = None
        if self._has_gradient():
            self.gradient = [
                torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in parameters
            ]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in (Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            return func(*args, **kwargs)
        if func is not torch.autograd.grad:
            self._note_backward(args[0], kwargs.get("gradient", kwargs.get("grad_tensors")))
        self._is_in_backward = True
        result = func(*args, **kwargs | {"retain_graph": True})
        self._is_in_backward = False
        self.derivatives += _differentiable(result)
        return result

    def _is_watching(self) -> bool:
        """The hooks also see other threads, and a checkpoint that runs its modules again."""
        return threading.get_ident() == self._thread and not self._is_in_backward

    def _before_module(self, module: Module, inputs: Any) -> None:
        if self._on_entry and self._is_watching():
            self._on_entry(module)

    def _after_module(self, module: Module, inputs: Any, output: Any) -> None:
        arrays = [z for z in _differentiable(output) if z.ndim]  # a scalar is a loss
        if arrays and self._is_watching() and next(module.parameters(), None) is not None:
            self.module_outputs = self._outputs.setdefault(module, [])
            self.module_outputs.append(arrays)

    def _note_backward(self, losses: Any, weights: Any) -> None:
        if not self._has_gradient():  # earlier passes served another end, and were cleared
            self._losses = []
        if weights is None:
            self._losses += [loss.sum() for loss in _differentiable(losses)]

    def _has_gradient(self) -> bool:
        return any(p.grad is not None and p.grad.to_dense().any() for p in self._parameters)


def _differentiable(value: Any) -> Tensors:
    """The tensors with a graph, in a nest of tuples, lists and dicts."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in _differentiable(part)]
    return [value] if isinstance(value, Tensor) and value.requires_grad else []


def _checked_loss(loss: Any) -> Any:
    try:
        number = torch.as_tensor(loss)
    except (RuntimeError, TypeError, ValueError):
        number = None
    if number is None or number.numel() != 1 or number.is_complex():
        found = type(loss).__name__ if number is None else f"{number.dtype} {list(number.shape)}"
        raise ValueError(
            f"the closure must return the loss, one real number, or (loss, outputs), not {found}"
        )
    return loss.reshape(()) if isinstance(loss, Tensor) else float(loss)

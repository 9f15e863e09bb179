"""PyTorch and JAX. Neither is imported unless the caller has already done so."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from numopt.interop.autodiff import Autodiff

__all__ = ["Autodiff", "autodiff_for"]


def autodiff_for(fun: Callable[..., Any], x0: Any) -> Autodiff | None:
    """The bridge for a start that is a tensor of PyTorch or an array of JAX.

    Parameters
    ----------
    fun : callable
        The function to minimize.
    x0 : object
        Its start.

    Returns
    -------
    Autodiff or None
        None if `x0` belongs to neither framework.
    """
    for library, kind, bridge in (
        ("torch", "Tensor", "_torch_function"),
        ("jax", "Array", "_jax_function"),
    ):
        if library in sys.modules and isinstance(x0, getattr(sys.modules[library], kind)):
            return import_module(f"numopt.interop.{bridge}").Bridge(fun, x0)
    return None


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return import_module("numopt.interop.torch")
    raise AttributeError(f"module 'numopt.interop' has no attribute {name!r}")

"""Convolution kernels: `im2col` is the definition, and `cpu` and `cuda` are tuned versions."""

from functools import cache
from importlib import import_module
from typing import cast

from nn.kernels.interface import Bilinear, Kernels, Stage
from numopt.backend import Array, is_cupy, is_numpy
from numopt.options import choose

__all__ = ["NAMES", "Bilinear", "Kernels", "Stage", "select"]

NAMES = ("cpu", "im2col", "cuda")
_imported = cache(import_module)


def select(name: str | None, x: Array) -> Kernels:
    """The named kernels, or by default the fastest that are proven on arrays like `x`.

    Parameters
    ----------
    name : {"cpu", "im2col", "cuda"} or None
    x : Array
        A batch of inputs.

    Returns
    -------
    Kernels
    """
    default = "cpu" if is_numpy(x) else "im2col"
    name = default if name is None else choose("kernels", name, {name: name for name in NAMES})
    if name == "cpu" and not is_numpy(x):
        raise ValueError(f"the 'cpu' kernels need NumPy arrays, not {type(x)}; choose 'im2col'")
    if name == "cuda" and not is_cupy(x):
        raise ValueError("the 'cuda' kernels need CuPy arrays; pass device='cuda'")
    return cast(Kernels, _imported(f"nn.kernels.{name}"))  # Numba is imported only if used

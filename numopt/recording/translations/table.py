"""The table of library functions that can be written with a graph's primitive operations.

A translation has the signature of the function that it stands for, and gets nodes in place of the
arguments that depend on x. The real function has already accepted those arguments. For options
that a translation does not cover it raises `TypeError`, as Python does for an unknown keyword.
"""

from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.special

from numopt.recording.graph import Node

Translation = Callable[..., Any]
F = TypeVar("F", bound=Translation)

TRANSLATIONS: dict[str, Translation] = {}  # by names such as "numpy.linalg.norm"


class Pinned(NamedTuple):
    """The result is a constant for as long as this mask stays as it is."""

    node: Node


def translates(*names: str) -> Callable[[F], F]:
    def register(translation: F) -> F:
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


def add_all(prefix: str, translations: dict[str, Translation]) -> None:
    TRANSLATIONS.update({f"{prefix}.{name}": t for name, t in translations.items()})


def require(condition: Any) -> None:
    if not condition:
        raise TypeError("these arguments are not covered")


def translation_of(function: Any) -> tuple[str, Translation | None]:
    """The name of a library's function, and its translation if there is one."""
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    if type(function) is np.ufunc:
        key = _name_of_ufunc(function)
    elif type(owner) is np.ufunc:
        key = f"{_name_of_ufunc(owner)}.{name}"
    elif owner is not None and type(function) is not BuiltinFunctionType:
        return _translation_of_method(owner, name)
    elif type(function).__module__.startswith("scipy.interpolate"):
        return _translation_of_method(function, "__call__")
    else:
        module = getattr(function, "__module__", None) or type(function).__module__
        if module.startswith("scipy.spatial.distance"):
            return (key := f"{module}.{name}"), TRANSLATIONS.get(key)
        key = f"{_public(module)}.{name}"
    return key, TRANSLATIONS.get(key)


def _translation_of_method(owner: Any, name: str) -> tuple[str, Translation | None]:
    """Such a translation takes the object first."""
    package, kind = _public(type(owner).__module__), type(owner).__name__
    if package == "scipy.stats":
        family = type(getattr(owner, "dist", owner)).__name__
        key = f"{package}.{family.removesuffix('_gen').removesuffix('_frozen')}.{name}"
    else:
        key = f"{package}.{name}" if package == "scipy.sparse" else f"{kind}.{name}"
    translation = TRANSLATIONS.get(key)
    return key, translation and partial(translation, owner)


def _name_of_ufunc(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return f"numpy.{name}"
    return f"scipy.special.{name}" if getattr(scipy.special, name, None) is ufunc else name


def _public(module: str) -> str:
    return ".".join(module.partition("._")[0].split(".")[:2])


def describe(key: str, translation: Translation | None) -> str:
    return key if translation is None else f"{key} with these arguments"

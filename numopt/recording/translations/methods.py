"""The methods and attributes of arrays, most of which are NumPy's functions by another route."""

from typing import Any

from numopt.recording import graph
from numopt.recording.graph import Node, lift
from numopt.recording.translations.shapes import astype, reshape, transpose
from numopt.recording.translations.table import TRANSLATIONS, add_all

AS_FUNCTIONS = ["sum", "mean", "prod", "max", "min", "std", "var", "cumsum", "cumprod", "trace"]
AS_FUNCTIONS += ["all", "any", "argmax", "argmin", "argsort", "nonzero", "searchsorted", "clip"]
AS_FUNCTIONS += ["ravel", "squeeze", "swapaxes", "repeat", "take", "diagonal", "copy", "astype"]
AS_FUNCTIONS += ["dot", "real", "imag", "conjugate", "round"]


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values or None


def _item(a: Any, *position: int) -> Node:
    a = graph.as_float(lift(a))
    return a[position] if len(position) > 1 else graph.ravel(a)[position or 0]


def add_methods() -> None:
    add_all("numpy.ndarray", {name: TRANSLATIONS[f"numpy.{name}"] for name in AS_FUNCTIONS})
    add_all(
        "numpy.ndarray",
        {
            "reshape": lambda a, *shape, order="C": reshape(a, _one_or_many(shape), order),
            "transpose": lambda a, *axes: transpose(a, _one_or_many(axes)),
            "T": transpose,
            "mT": lambda a: a.mT,
            "flatten": TRANSLATIONS["numpy.ravel"],
            "conj": TRANSLATIONS["numpy.conjugate"],
            "item": _item,
            # These belong to pandas' columns.
            "pow": TRANSLATIONS["numpy.power"],
            "abs": TRANSLATIONS["numpy.absolute"],
            "values": lift,
            "to_numpy": astype,
        },
    )

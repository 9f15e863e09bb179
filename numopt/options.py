"""From the options that users write to the objects that models, steps and loops take."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any, TypeVar

from numopt.loops.damping import RULES
from numopt.loops.step_length import SEARCHES, Search
from numopt.models import preconditioners
from numopt.steps import forcing
from numopt.steps.warm_start import WarmStart

__all__ = ["check_count", "check_range", "choose", "configure", "option_names"]

T = TypeVar("T")

_TINY = 1e-300
_RANGES = {
    **dict.fromkeys(["initial_trust_radius", "max_trust_radius"], (_TINY, math.inf)),
    **dict.fromkeys(
        ["initial_damping", "initial_barrier", "learning_rate", "mutation"], (_TINY, 1e300)
    ),
    **dict.fromkeys(["momentum", "decay", "beta1", "beta2"], (0, 1 - 1e-15)),
    **dict.fromkeys(["epsilon", "delta", "subproblem_tol"], (0, math.inf)),
    "eta": (0, 0.2499),  # a rejected step must shrink the region
}
_COUNTS = {"max_products", "maxcor", "maxls", "krylov_size", "subproblem_maxiter"}
_COUNTS |= {"population", "survivors"}
_SEARCH_OPTIONS = ("c1", "c2", "maxls", "learning_rate")


def choose(kind: str, name: Any, choices: Mapping[str, T]) -> T:
    """Look up a name in any letter case, or say what the valid ones are.

    Parameters
    ----------
    kind : str
        What the name stands for, to use in the message.
    name : str
    choices : mapping
        Its keys are in lower case.

    Returns
    -------
    object
        The entry of `choices`.
    """
    if isinstance(name, str) and name.lower() in choices:
        return choices[name.lower()]
    raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(map(repr, choices))}")


def check_range(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Refuse anything but a number with low ≤ value ≤ high.

    Parameters
    ----------
    name : str
        The argument's name, to use in the message.
    value : object
    low, high : float
    """
    if not (isinstance(value, Real) and low <= float(value) <= high):
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:.15g}"
        raise ValueError(f"{name} must be a number, {bounds}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but an integer of at least `least`.

    Parameters
    ----------
    name : str
        The argument's name, to use in the message.
    value : object
    least : int
    """
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


@lru_cache(128)  # bounded, since a part may be a closure made for one run
def option_names(part: Callable[..., Any]) -> frozenset[str]:
    """The options of a model, step or loop: its keyword-only parameters, and those they imply.

    Parameters
    ----------
    part : callable

    Returns
    -------
    frozenset of str
    """
    parameters = inspect.signature(part).parameters
    names = {name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    names.update(_SEARCH_OPTIONS if "search" in names else ())
    names.update(["warm_start"] if "start" in parameters else ())
    return frozenset(names)


def configure(part: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """A model, step or loop with its options bound. Whatever keeps state is made afresh.

    Parameters
    ----------
    part : callable
    options : mapping
        As users write them. Those that the part does not take are ignored.

    Returns
    -------
    callable
    """
    chosen = {name: options[name] for name in option_names(part) if options.get(name) is not None}
    for name, value in chosen.items():
        if name in _RANGES:
            check_range(name, value, *_RANGES[name])
        elif name in _COUNTS:
            check_count(name, value)
        elif name in _CONVERSIONS:
            chosen[name] = _CONVERSIONS[name](value)
    if "search" in option_names(part):
        settings = {name: chosen.pop(name) for name in _SEARCH_OPTIONS if name in chosen}
        chosen["search"] = _search(chosen.get("search", "armijo"), **settings)
    if isinstance(part, type):
        return part(**chosen)
    if chosen.pop("warm_start", False):
        return partial(WarmStart(), partial(part, **chosen))
    return partial(part, **chosen)


def _forcing(choice: Any) -> forcing.Forcing:
    if isinstance(choice, Real):
        check_range("a constant forcing term", choice, 0, 0.999)
        return forcing.constant(float(choice))
    return choice if callable(choice) else choose("forcing", choice, forcing.SEQUENCES)()


def _preconditioner(choice: Any) -> preconditioners.Preconditioning:
    if not isinstance(choice, str) and (callable(choice) or hasattr(choice, "__matmul__")):
        return preconditioners.fixed(choice)
    return choose("preconditioner", choice, preconditioners.PRECONDITIONERS)()


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "forcing": _forcing,
    "preconditioner": _preconditioner,
    "damping_rule": lambda name: choose("damping_rule", name, RULES)(),
}


def _search(name: Any, learning_rate: float | None = None, **settings: Any) -> Search:
    if learning_rate:  # a fixed step length, and no search at all
        return lambda line, guess: float(learning_rate)
    search = choose("search", name, SEARCHES)
    check_range("c1", settings.get("c1", 0), 0, 1)
    if search is SEARCHES["armijo"]:
        settings.pop("c2", None)
    else:
        check_range("c2", settings.get("c2", 0.9), settings.get("c1", 0), 1)
    return partial(search, **settings)

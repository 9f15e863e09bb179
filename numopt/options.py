"""From the options that users write to the objects that steps and loops take."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar

from numopt.loops.damping import RULES
from numopt.loops.step_length import SEARCHES, Search
from numopt.steps import Scaling, forcing

__all__ = ["check_range", "choose", "configure", "option_names"]

T = TypeVar("T")

_POSITIVE = ("initial_trust_radius", "max_trust_radius", "initial_damping", "max_products")


def choose(kind: str, name: Any, choices: Mapping[str, T]) -> T:
    """Look up a name in any letter case, or say what the valid ones are."""
    if isinstance(name, str) and name.lower() in choices:
        return choices[name.lower()]
    raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(map(repr, choices))}")


def check_range(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Refuse anything but a number with low ≤ value ≤ high."""
    if not (isinstance(value, Real) and low <= float(value) <= high):
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number, {bounds}, not {value!r}")


@cache
def option_names(part: Callable[..., Any]) -> frozenset[str]:
    """The options of a step or a loop: its keyword-only parameters."""
    parameters = inspect.signature(part).parameters.values()
    names = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    return frozenset(names | {"c1", "c2"} if "search" in names else names)


def configure(part: Callable[..., T], options: Mapping[str, Any]) -> Callable[..., T]:
    """A step or a loop with its options bound. Those that keep state are made afresh."""
    chosen = {name: options[name] for name in option_names(part) & options.keys()}
    for name in _POSITIVE:
        if chosen.get(name) is not None and not (
            isinstance(chosen[name], Real) and chosen[name] > 0
        ):
            raise ValueError(f"{name} must be a positive number, not {chosen[name]!r}")
    if "eta" in chosen:
        check_range("eta", chosen["eta"], 0, 0.2499)  # a rejected step must shrink the region
    if "forcing" in chosen:
        chosen["forcing"] = _forcing(chosen["forcing"])
    if "damping_rule" in chosen:
        chosen["damping_rule"] = choose("damping_rule", chosen["damping_rule"], RULES)()
    if "scaling" in chosen:
        chosen["scaling"] = Scaling() if chosen["scaling"] else None
    if "search" in chosen:
        chosen["search"] = _search(chosen["search"], chosen.pop("c1", 1e-4), chosen.pop("c2", 0.9))
    return partial(part, **chosen)


def _forcing(choice: Any) -> forcing.Forcing:
    if isinstance(choice, Real):
        check_range("a constant forcing term", choice, 0, 0.999)
        return forcing.constant(float(choice))
    return choice if callable(choice) else choose("forcing", choice, forcing.SEQUENCES)()


def _search(choice: Any, c1: float, c2: float) -> Search:
    if isinstance(choice, Real):  # a fixed step length, with no safeguard
        check_range("a fixed step length", choice, 0)
        return lambda line, guess: float(choice)
    search = choose("search", choice, SEARCHES)
    check_range("c1", c1, 0, 1)
    if search is SEARCHES["armijo"]:
        return partial(search, c1=c1)
    check_range("c2", c2, c1, 1)
    return partial(search, c1=c1, c2=c2)

"""The state is the whole memory: any loop can go on from any state that it yielded."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, ParamSpec, TypeAlias

from numopt.state import State, States

Arguments = ParamSpec("Arguments")
Slot: TypeAlias = tuple[str, Any, str]  # a key of the memory, and the part and attribute behind it


def resumable(loop: Callable[Arguments, States]) -> Callable[Arguments, States]:
    """Let a loop take a `State` where its first point goes, and go on from there.

    The loop evaluates the objective and the model again at ``state.x``, so the caller may change
    the objective between steps. If it has not, and the parts are made as they were, the run
    repeats exactly. The one exception is `gltr` after a rejected step: its Krylov space belongs
    to the model, so it is built again.

    ``state.radius`` and ``state.damping`` become the loop's `initial_trust_radius` and
    `initial_damping`. The rest is in ``state.memory``, a dict with two kinds of key:

    - A plain name is an argument of the loop, which the loop itself yields there.
    - ``"role.name"`` is an attribute of a part. The role is "model", "step", or the keyword that
      the part was passed by, such as "forcing". A part with a memory lists those attributes in
      its ``remembers``, and rebinds them instead of writing into them. It is found inside
      `functools.partial` objects too.

    What a memory lacks starts afresh, and what no part knows is ignored.

    Parameters
    ----------
    loop : callable
        A generator function ``loop(fun, model_at, step, x, ...)``.

    Returns
    -------
    callable
        The same loop, whose states carry the memory of its parts.

    Examples
    --------
    >>> from itertools import islice
    >>> from numopt import loops, models, steps
    >>> from numopt.functions import rosenbrock as f
    >>> def run(start):
    ...     def model_at(x):
    ...         return models.Model(f.grad(x), lambda: f.hess(x), x)
    ...
    ...     return loops.line_search(f, model_at, steps.PolakRibiere(), start)
    >>> states = list(islice(run(np.array([-1.2, 1.0])), 9))
    >>> resumed = list(islice(run(states[5]), 4))
    >>> np.array_equal(resumed[-1].x, states[-1].x)
    True
    """
    names = list(inspect.signature(loop).parameters)
    roles = {names[1]: "model", names[2]: "step"}

    @wraps(loop)
    def resumable_loop(*positional: Any, **keywords: Any) -> States:
        arguments = dict(zip(names, positional, strict=False), **keywords)
        slots = [
            slot for name, part in arguments.items() for slot in _slots(roles.get(name, name), part)
        ]
        start = arguments[names[3]]
        if isinstance(start, State):
            _restore(slots, start)
            own = {name: value for name, value in _arguments_in(start).items() if name in names}
            arguments |= {**own, names[3]: start.x}
        states = loop(**arguments)  # type: ignore[call-arg]
        return _with_memory(states, slots) if slots else states

    return resumable_loop


def _slots(role: str, part: Any) -> Iterator[Slot]:
    """All that a part remembers, with the parts that are bound into it."""
    if isinstance(part, partial):
        for inner in part.func, *part.args:
            yield from _slots(role, inner)
        for keyword, inner in part.keywords.items():
            yield from _slots(keyword, inner)
    else:
        for name in getattr(type(part), "remembers", ()):
            yield f"{role}.{name}", part, name


def _restore(slots: list[Slot], state: State) -> None:
    for key, part, name in slots:
        if state.memory and key in state.memory:
            setattr(part, name, state.memory[key])


def _arguments_in(state: State) -> dict[str, Any]:
    known = {"initial_trust_radius": state.radius, "initial_damping": state.damping}
    known |= state.memory or {}
    return {name: value for name, value in known.items() if value is not None}


def _with_memory(states: States, slots: list[Slot]) -> States:
    while True:
        try:
            state = next(states)
        except StopIteration as end:
            return end.value
        memory = dict(state.memory or ())
        for key, part, name in slots:
            memory[key] = getattr(part, name)
        yield State(*state[:-1], memory)

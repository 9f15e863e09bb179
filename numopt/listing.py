"""`source`: the code that runs, for a reader."""

import inspect
import textwrap
from typing import Any


class Listing(str):
    """Python source. A notebook highlights it."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"````python\n{self}\n````"


def source(*parts: Any) -> Listing:
    """The source of functions or classes, to read at a prompt or in a notebook.

    Parameters
    ----------
    *parts : function or class

    Returns
    -------
    str
        A notebook highlights it.

    Examples
    --------
    >>> from numopt.steps import steepest_descent
    >>> source(steepest_descent).splitlines()[0]
    'def steepest_descent(model: Model) -> Step:'
    """
    return Listing("\n\n".join(textwrap.dedent(inspect.getsource(part)) for part in parts).strip())

"""What one recorded call has found out so far."""

import sys
from functools import cache
from types import FrameType
from typing import Any

from numopt.recording.graph import Node, lift
from numopt.recording.program import Guard

# The code of these packages runs as it is. All other code is the user's, and is followed.
LIBRARIES = frozenset(
    ["numpy", "scipy", "pandas", "numba", "cupy", "cupyx", "torch", "jax", "jaxlib", "sympy"]
    + ["sklearn", "statsmodels", "xarray", "polars", "matplotlib", "tqdm", "joblib", "IPython"]
    + ["array_api_compat", "pytest", "_pytest", "hypothesis"]
)
_EQUALITIES = ("equal", "isclose", "allclose", "array_equal")


@cache
def is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    known = package in LIBRARIES or package in sys.stdlib_module_names
    return not known and not (module or "").startswith("numopt.recording")


def users_line() -> str:
    """The file and line of the user's code that is running, as "file:line"."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = dict.get(frame.f_globals, "__name__") or ""
        if is_users(module) and module.partition(".")[0] != "numopt":
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"


class Tape:
    """While a tape is open, stand-ins add nodes to its graph. After that they are plain values.

    A failure closes the tape and raises nothing, so that the user's call runs to its end.
    """

    def __init__(self, x: Node, limit: int) -> None:
        self.x = x
        self.open = True
        self.limit = limit
        self.operations = 0
        self.guards: dict[Node, Guard] = {}
        self.failure: str | None = None
        self.doubt: str | None = None
        self.reads_cupy_as_numpy = False  # A function for a GPU is recorded on the host.

    def count(self) -> None:
        self.operations += 1
        if self.operations > self.limit:
            self.fail(f"a function of more than {self.limit} operations")

    def fail(self, operation: str) -> None:
        if self.open:
            self.open = False
            self.failure = cannot_record(operation)

    def suspect(self, operation: str, place: str | None = None) -> None:
        """Note something that is usually harmless, but through which x could escape unseen."""
        if self.open and self.doubt is None:
            self.doubt = cannot_record(operation, place)

    def guard(self, node: Node, value: Any) -> None:
        """Python has seen this value, so the recording holds only where the node has it."""
        if not self.open or node.table is None or node in self.guards:
            return
        self.guards[node] = Guard(lift(value), users_line())
        test = node.args[0] if node.op == "discrete" and node.params[0] in ("all", "any") else node
        op = test.params[0] if test.op == "discrete" else test.op
        if not node.shape and (op in _EQUALITIES if value else op == "not_equal"):
            # A cache that is hit does this, and returns a constant in place of the function.
            self.suspect("a branch that needs two numbers to be equal")


def cannot_record(operation: str, place: str | None = None) -> str:
    return f"cannot record {operation}, at {place or users_line()}"

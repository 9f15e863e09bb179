"""What every entry point adds to how a run ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numopt.problems import Objective
from numopt.verdict import Outcome, Status

_NOTE = "The best point so far is this exception's `result`; at a prompt, sys.last_value.result."


@contextmanager
def carrying_result(result_for: Callable[[BaseException], Any]) -> Iterator[None]:
    """Let any exception pass, Ctrl-C included, with the best point so far as its `result`."""
    try:
        yield
    except BaseException as error:
        result = result_for(error)
        if result is not None:
            vars(error)["result"] = result
            if _NOTE not in getattr(error, "__notes__", ()):
                error.add_note(_NOTE)
        raise


def with_failures(outcome: Outcome, objective: Objective) -> Outcome:
    """A failure names the exception that the function raised at trial points, if it raised any."""
    error = objective.function.last_error
    if outcome.status == Status.CONVERGED or not error:
        return outcome
    return outcome._replace(message=f"{outcome.message} At some points, f raised {error}.")


def provenance(objective: Objective) -> dict[str, Any]:
    """The fields of a result that say where its derivatives came from, and how often f failed."""
    return {
        "nfail": objective.function.failures,
        "derivatives": objective.derivatives.name,
        "why_not_recorded": objective.derivatives.why_not_recorded,
    }

"""Warm starts: offer each step as the start of the next inner solve."""

from collections.abc import Callable
from typing import Any

from numopt.backend import Array
from numopt.steps.step import Step


class WarmStart:
    """Called with a step and its arguments, it adds the last p as `start`. It serves one run."""

    remembers = ("last_p",)
    last_p: Array = None

    def __call__(self, solve: Callable[..., Step], *arguments: Any) -> Step:
        step = solve(*arguments, start=self.last_p)
        self.last_p = step.p
        return step

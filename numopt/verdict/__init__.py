"""Deciding whether a point is a minimum, in a way that does not depend on units."""

from numopt.verdict.judge import Judge, Tolerance
from numopt.verdict.outcome import Outcome, Status

__all__ = ["Judge", "Outcome", "Status", "Tolerance"]

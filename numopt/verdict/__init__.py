"""Deciding whether a point is a minimum, in a way that does not depend on units."""

from numopt.verdict.judge import Judge, Tolerance, Verdict
from numopt.verdict.outcome import STOPPED, Outcome, Status

__all__ = ["STOPPED", "Judge", "Outcome", "Status", "Tolerance", "Verdict"]

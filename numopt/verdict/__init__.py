"""Deciding whether a point is a minimum, in a way that does not depend on units."""

from numopt.verdict.fit_judge import FitJudge
from numopt.verdict.judge import Judge, Tolerance
from numopt.verdict.outcome import STOPPED, Outcome, Status

__all__ = ["STOPPED", "FitJudge", "Judge", "Outcome", "Status", "Tolerance"]

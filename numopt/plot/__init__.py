"""Pictures of solvers at work. Needs the `plot` extra; each function takes `ax` and returns it."""

from numopt.plot.contours import paths

__all__ = ["paths"]

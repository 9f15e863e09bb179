"""Pictures of solvers at work. Needs the `plot` extra.

Each function takes `ax` and returns it, except `animate` and `order`. A *run* is the states of
`iterate`, or a result with ``options={"history": True}``. Several runs go in a dict, by name.
"""

from numopt.plot.animation import animate
from numopt.plot.basins import basins
from numopt.plot.contours import contours, paths
from numopt.plot.feasible import central_path
from numopt.plot.fitting import fit
from numopt.plot.histories import convergence, damping, order, radius
from numopt.plot.likelihood import confidence_region, profile
from numopt.plot.line import line_search
from numopt.plot.networks import filters, learning_curves, spectrum
from numopt.plot.profiles import performance_profile
from numopt.plot.region import subproblem, trust_region

__all__ = [
    "animate",
    "basins",
    "central_path",
    "confidence_region",
    "contours",
    "convergence",
    "damping",
    "filters",
    "fit",
    "learning_curves",
    "line_search",
    "order",
    "paths",
    "performance_profile",
    "profile",
    "radius",
    "spectrum",
    "subproblem",
    "trust_region",
]

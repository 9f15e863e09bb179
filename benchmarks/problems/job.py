"""A job: a plain function with no derivatives, a start, and the call that solves it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.optimize

MOST_FOR_BFGS = 200  # Beyond this many variables, SciPy's default BFGS would be no fair opponent.


@dataclass(frozen=True)
class Job:
    name: str
    kind: str  # "minimize", "least_squares" or "curve_fit"
    function: Callable
    start: np.ndarray | list
    keywords: dict = field(default_factory=dict)  # for curve_fit, they hold xdata and ydata
    lowest: float | None = None  # black boxes only: the lowest known `value`

    @property
    def n(self):
        return len(self.start)

    def value(self, x):
        """The objective at x; for the two kinds of fit, the sum of squares."""
        x, given = np.array(x, dtype=float), self.keywords
        if self.kind == "curve_fit":
            residuals = (self.function(given["xdata"], *x) - given["ydata"]) / given.get("sigma", 1)
            return float(np.sum(residuals**2))
        out = self.function(x, *given.get("args", ()))
        return float(out if self.kind == "minimize" else np.sum(np.square(out)))

    def solve(self, library):
        """The answer of numopt or scipy.optimize, and whether it reported success."""
        start, keywords = self.start.copy(), dict(self.keywords)
        if self.kind == "curve_fit":  # which raises where it fails
            return library.curve_fit(self.function, p0=start, **keywords)[0], True
        if library is scipy.optimize and self.kind == "minimize" and self.n > MOST_FOR_BFGS:
            keywords |= {"method": "L-BFGS-B", "options": {"maxfun": 10**8}}
        result = getattr(library, self.kind)(self.function, start, **keywords)
        return result.x, bool(result.success)


def collect(jobs):
    """A decorator that calls a builder with a random generator, and adds its job to `jobs`."""

    def add(build):
        rng = np.random.default_rng(list(build.__name__.encode()))
        jobs.append(Job(build.__name__, *build(rng)))
        return build

    return add

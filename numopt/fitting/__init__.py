"""Fitting a model to data: the observations, the error bars, and the finished `Fit`."""

from numopt.fitting.covariance import error_bars
from numopt.fitting.estimate import Estimate
from numopt.fitting.observations import Observations, observations
from numopt.fitting.parameters import default_start, in_units_of_data, parameter_names
from numopt.fitting.result import Fit

__all__ = [
    "Estimate",
    "Fit",
    "Observations",
    "default_start",
    "error_bars",
    "in_units_of_data",
    "observations",
    "parameter_names",
]

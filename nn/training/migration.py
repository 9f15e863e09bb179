"""Bringing the checkpoints of earlier formats up to date."""

import numpy as np

from nn.arrays import Scaling
from nn.chunks import take_rows
from nn.objective import Objective
from nn.training.start import some_rows
from nn.trees import Tree
from numopt.backend import to_numpy


def from_format_1(training: Tree, objective: Objective) -> Tree:
    """The entry "training" of a checkpoint of format 1, as format 2 has it.

    Parameters
    ----------
    training : Tree
    objective : Objective
        The data of the run. Format 1 recorded whether it scaled the inputs, but not by what.

    Returns
    -------
    Tree
    """
    run = dict(training["run"])
    is_scaled = bool(run.pop("standardising of the inputs"))
    run |= {"standardize": is_scaled, "validation data": run["validation data"] or []}
    inputs = _scaling_of_format_1(objective) if is_scaled else None
    standardization = {"inputs": inputs, "targets": None, "centres_sigmoids": False}
    return training | {"run": run, "standardization": standardization}


def _scaling_of_format_1(objective: Objective) -> Scaling:
    sample = to_numpy(take_rows(objective.x, some_rows(objective.x))).astype(float)
    largest = np.abs(sample).max()
    if sample.ndim > 2:
        return Scaling(np.zeros(1), np.full(1, largest))
    ranges = np.ptp(sample, axis=0)
    return Scaling(sample.mean(axis=0), np.where(ranges > 0, ranges, largest) / 4)

"""Bringing the checkpoints of earlier formats up to date."""

import numpy as np

from nn.arrays import Scaling
from nn.chunks import take_rows
from nn.objective import Objective
from nn.training.start import some_rows
from nn.trees import Tree
from numopt import steps
from numopt.backend import to_numpy
from numopt.models import LBFGS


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
    position = training["position"]
    memory = _memory_from_format_1(position["memory"], run["options"][position["stage"]])
    position = position | {"memory": memory}
    return training | {"run": run, "standardization": standardization, "position": position}


def _memory_from_format_1(old: Tree, options: Tree) -> Tree:
    """Format 1 kept the calls that a loop's parts had had. Repeating them gives their memory."""
    if "gradient_norms" not in (old or {}):  # the method runs no loop, or has taken no step
        return old
    memory = {f"step.{name}": value for name, value in old["step"].items()}
    memory["step.last_p"] = old["p"]
    memory["last_decrease"] = old["decrease"]
    memory["damping_rule.growth"] = 2.0 ** min(1 + len(old["ratios"]), 1023)  # they are rejections
    if start_sequence := steps.forcing.SEQUENCES.get(str(options.get("forcing")).lower()):
        forcing = start_sequence()
        for gradient_norm in old["gradient_norms"]:
            forcing(gradient_norm)
        memory |= _remembered("forcing", forcing)
    secant = LBFGS(max(len(old["points"]), 1))
    for w, gradient in old["points"]:
        secant.observe(w, gradient)
    memory |= _remembered("model", secant)
    radius, damping = map(old["carried"].get, ("initial_trust_radius", "initial_damping"))
    state = {"radius": radius, "damping": damping, "memory": memory}
    return {"state": state, "measures": old["measures"]}


def _remembered(role: str, part: object) -> Tree:
    return {f"{role}.{name}": getattr(part, name) for name in getattr(part, "remembers", ())}


def _scaling_of_format_1(objective: Objective) -> Scaling:
    sample = to_numpy(take_rows(objective.x, some_rows(objective.x))).astype(float)
    largest = np.abs(sample).max()
    if sample.ndim > 2:
        return Scaling(np.zeros(1), np.full(1, largest))
    ranges = np.ptp(sample, axis=0)
    return Scaling(sample.mean(axis=0), np.where(ranges > 0, ranges, largest) / 4)

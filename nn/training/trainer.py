"""What a training method is: a pure function from one position to the next.

All that a method remembers passes through its arguments and its result. So an interrupted step
leaves nothing half done, and a checkpoint needs no knowledge of the method.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nn.objective import Objective
from nn.trees import Tree
from numopt import State
from numopt.backend import Array


class StepContext(NamedTuple):
    """What a method is given for one step."""

    w: Array
    batch: Objective
    memory: Tree  # empty at first; never changed in place
    rng: np.random.Generator  # fixed by the seed and the number of the step
    options: Mapping[str, Any]
    sample_size: int
    epoch: float  # passes over the data so far, in this stage
    is_full_batch: bool  # whether the batch is all the data, and so the same at every step


class StepResult(NamedTuple):
    """What it gives back. `state.x` is the new w, and `state.fun` a loss on the batch."""

    state: State
    accuracy: float
    memory: Tree
    stall: str | None = None  # why no further step can succeed


@dataclass(frozen=True)
class Trainer:
    """One row of the table of training methods."""

    name: str
    step: Callable[[StepContext], StepResult]
    option_names: frozenset[str]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    batch_size: int | None = None  # None is all the data
    sample_size: int = 3000
    epochs: int | None = 30  # None: ten, or more if that is only a few steps
    is_averaged: bool = False  # whether its result is a running average of the weights
    aliases: tuple[str, ...] = ()


def state_of(step: Any) -> Tree:
    """What one of numopt's first-order rules remembers."""
    return {name: getattr(step, name) for name in step.remembers}


def with_state(step: Any, memory: Tree) -> Any:
    """The step, with the state that `state_of` took from it."""
    vars(step).update(memory.get("step", {}))
    return step


def sample_of(context: StepContext, size: int) -> Objective:
    """Some of the batch, drawn without replacement."""
    count = len(context.batch)
    return (
        context.batch.subset(context.rng.choice(count, size, replace=False))
        if size < count
        else context.batch
    )

"""A training run: the order of the batches, the average of the weights, and when to stop."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nn.objective import Objective
from nn.training.schedule import Stage
from nn.training.standardization import Standardization
from nn.training.trainer import StepContext
from nn.trees import Tree
from numopt import State
from numopt.backend import Array, inner, read
from numopt.verdict import Outcome, Status

AVERAGING = 10  # step k gets the weight 10/(k + 9), so the average spans the last tenth of the run
BLOW_UP = 1e8  # growth of the loss that no method comes back from


class Position(NamedTuple):
    """All that the next step depends on. It is a tree, and is never changed in place."""

    w: Array
    average: Array  # w itself, for a method that does not average
    loss: float  # smoothed over the recent batches, as is the accuracy
    accuracy: float
    first_loss: float
    nit: int = 0
    stage: int = 0
    steps: int = 0  # within the stage
    memory: Tree = None
    best: Tree = None  # the weights with the lowest validation loss, that loss and its epoch


class Session:
    """Iterating yields the record of each step, and then sets `outcome`."""

    outcome: Outcome

    def __init__(
        self,
        objective: Objective,
        stages: list[Stage],
        seed: int,
        validation: Objective | None,
        patience: int | None,
        standardization: Standardization,
    ) -> None:
        self.standardization = standardization
        self._objective, self._stages, self._seed = objective, stages, seed
        self._validation, self._patience = validation, patience
        self._order = lru_cache(1)(self._shuffled)
        self.total_steps = sum(stage.epochs * stage.batches for stage in stages)
        self.position: Position

    def start(self, w: Array) -> tuple[State, dict[str, Any]]:
        """Take up a first position, and return its record."""
        stage = self._stages[0]
        needs_gradient = stage.batches == 1 and stage.trainer.name != "genetic"
        measures = f, g, accuracy = self._batch(0, 0).measure(w, needs_gradient)
        memory = {"measures": list(measures)} if needs_gradient else {}
        self.position = Position(w, w, f, accuracy, f, memory=memory)
        return State(w, self._reported(f), g), {
            "epoch": 0.0,
            "accuracy": _if_any(accuracy),
            **self._validated(self.position),
        }

    @property
    def weights(self) -> Array:
        """What training would return now."""
        best = self.position.best
        w = best["w"] if best and self._patience is not None else self.position.average
        return self.standardization.given_weights(w)

    @property
    def loss(self) -> float:
        """The training loss over the recent batches, in the user's units."""
        return self._reported(self.position.loss)

    def __iter__(self) -> Iterator[tuple[Position, State, dict[str, Any]]]:
        """Each step's position with its record. The caller makes it the session's `position`."""
        sound = self.position  # the last whose weights are known to give a finite loss
        while (at := self._with_steps_left(self.position)) is not None:
            if self._is_out_of_patience(at):
                spell = f"{self._patience} epoch{'s' * (self._patience != 1)}"
                self.outcome = Outcome(
                    Status.STOPPED,
                    f"Stopped early: the validation loss has not improved for {spell}.",
                )
                return
            stage = self._stages[at.stage]
            rng = np.random.default_rng([self._seed, 1, at.nit])
            batch, is_full_batch = self._batch(at.stage, at.steps), stage.batches == 1
            context = StepContext(
                at.w,
                batch,
                at.memory,
                rng,
                stage.options,
                stage.sample_size,
                at.steps / stage.batches,
                is_full_batch,
            )
            with np.errstate(all="ignore"):  # an overflow is reported as divergence
                state, accuracy, memory, stall = stage.trainer.step(context)
                g, w = 0 * state.x[:1] if state.jac is None else state.jac, state.x
                loss, accuracy, slope, size = read(state.fun, accuracy, inner(g, g), inner(w, w))
            if self._is_sound(loss):
                sound = self.position
            if not (self._is_sound(loss) and math.isfinite(size)):
                self._diverge(sound)
                return
            if stall and at.stage + 1 == len(self._stages):
                self.outcome = Outcome(Status.STALLED, f"Ended because {stall}.")
                return
            at, record = self._advanced(at, w, loss, accuracy, memory)
            record["gradient_norm"] = None if state.jac is None else math.sqrt(slope)
            yield at, state._replace(fun=self._reported(loss), jac=None), record
        with np.errstate(all="ignore"):  # nothing has been evaluated where the last step ended
            last = self._objective.subset(np.arange(min(len(self._objective), 64)))
            if not self._is_sound(last.value(self.position.w)):
                self._diverge(sound)
                return
        epochs = sum(stage.epochs for stage in self._stages)
        self.outcome = Outcome(Status.OUT_OF_BUDGET, f"Used the budget of {epochs} epochs.")

    def _advanced(
        self, at: Position, w: Array, loss: float, accuracy: float, memory: Tree
    ) -> tuple[Position, dict[str, Any]]:
        stage, steps = self._stages[at.stage], at.steps + 1
        weight = AVERAGING / (steps + AVERAGING - 1)
        average = at.average + weight * (w - at.average) if stage.trainer.is_averaged else w
        weight = 1.0 if stage.batches == 1 else weight
        at = at._replace(
            w=w,
            average=average,
            loss=at.loss + weight * (loss - at.loss) if weight < 1 else loss,
            accuracy=at.accuracy + weight * (accuracy - at.accuracy),
            nit=at.nit + 1,
            steps=steps,
            memory=memory,
        )
        record = {"epoch": self._epoch(at), "accuracy": _if_any(accuracy)}
        record |= self._validated(at if steps % stage.batches == 0 else None)
        score = record.get("validation_loss")
        if score is not None and score < (at.best["loss"] if at.best else math.inf):
            at = at._replace(best={"w": average, "loss": score, "epoch": record["epoch"]})
        return at, record

    def _validated(self, at: Position | None) -> dict[str, Any]:
        if self._validation is None:
            return {}
        loss, _, accuracy = self._validation.measure(at.average, False) if at else 3 * [None]
        loss = loss and self._reported(loss)
        return {"validation_loss": loss, "validation_accuracy": accuracy and _if_any(accuracy)}

    def _reported(self, loss: float) -> float:
        return loss * self.standardization.loss_unit

    def _with_steps_left(self, at: Position) -> Position | None:
        """The position itself, or the start of the next stage if its own is over."""
        while at.steps >= (stage := self._stages[at.stage]).epochs * stage.batches:
            if at.stage + 1 == len(self._stages):
                return None
            at = at._replace(w=at.average, stage=at.stage + 1, steps=0, memory={})
        return at

    def _is_out_of_patience(self, at: Position) -> bool:
        if self._patience is None or not at.best:
            return False
        return bool(self._epoch(at) - at.best["epoch"] >= self._patience)

    def _is_sound(self, loss: float) -> bool:
        return abs(loss) < BLOW_UP * (abs(self.position.first_loss) + 1)

    def _diverge(self, sound: Position) -> None:
        self.outcome = Outcome(
            Status.NOT_FINITE,
            f"Training diverged at step {self.position.nit}; x holds the last sound weights. "
            "Lower the learning_rate.",
        )
        self.position = sound

    def _epoch(self, at: Position) -> float:
        before = sum(stage.epochs for stage in self._stages[: at.stage])
        return before + at.steps / self._stages[at.stage].batches

    def _batch(self, stage: int, step: int) -> Objective:
        count, batches = len(self._objective), self._stages[stage].batches
        if batches == 1:
            return self._objective
        epoch, k = divmod(step, batches)
        return self._objective.subset(
            self._order(stage, epoch)[count * k // batches : count * (k + 1) // batches]
        )

    def _shuffled(self, stage: int, epoch: int) -> Array:
        return np.random.default_rng([self._seed, 2, stage, epoch]).permutation(
            len(self._objective)
        )


def _if_any(accuracy: float) -> float | None:
    return None if math.isnan(accuracy) else accuracy

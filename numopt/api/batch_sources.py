"""Choosing the source of a batch's derivatives, and holding it to the user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult

from numopt.api import batches
from numopt.backend import Array, DeviceAdvice, epsilon, is_cupy, is_numpy, namespace
from numopt.batch.independence import ROWS_ALONE, spread_rows
from numopt.batch.noise import POINTS, relative_noise
from numopt.batch.recorded import Branching, RowFunction
from numopt.box import Box
from numopt.recording import NotRecordable
from numopt.verdict import Status

# With fewer numbers than this in its data and Hessians, a batch is solved sooner by differences.
FEW_NUMBERS = 5000


class Job(ABC):
    """A batch to solve from the starts `x0`, which have the shape (n, B).

    A recording serves if it agrees with the user's function near some starts, and again at some
    answers. Otherwise the user's functions are called on whole blocks, if they keep rows apart.
    """

    recorded: RowFunction | None = None
    precision: float

    def __init__(self, x0: Array, box: Box | None, width: int) -> None:
        self.x0, self.box, self._width = x0, box, width

    def is_tiny(self) -> bool:
        return is_numpy(self.x0) and self.x0.shape[1] * self._width < FEW_NUMBERS

    @abstractmethod
    def record(self, rows: Array, x: Array) -> RowFunction:
        """Record the first of these problems at its point."""

    @abstractmethod
    def own_data(self, rows: Array) -> list[Array]:
        """The further inputs of the recording, for these problems."""

    @abstractmethod
    def fuse(self) -> bool:
        """Compile the recording if that pays, and say whether it did."""

    @abstractmethod
    def check_independent(self, x: Array) -> float:
        """Refuse functions that mix rows near these points, and else return their precision."""

    @abstractmethod
    def values(self, rows: Array, x: Array) -> Array:
        """The user's function on these problems, in one call."""

    @abstractmethod
    def drop_derivatives(self) -> None:
        """Forget the user's own."""

    @abstractmethod
    def call_row_by_row(self) -> None:
        """From now on, call the user's function once for each problem."""

    @abstractmethod
    def solve(self, cut: slice) -> Iterable[batches.Piece]:
        """One chunk."""

    def run(
        self,
        new_result: Callable[[], OptimizeResult],
        source: str,
        show: bool | None,
        may_use_threads: bool = True,
    ) -> OptimizeResult:
        """Solve all. `source` is what the user asked for: "given", "differences" or "recorded"."""
        x0, xp, result = self.x0, namespace(self.x0), new_result()
        result.derivatives, result.why_not_recorded = source, None
        with np.errstate(all="ignore"), DeviceAdvice():
            if x0.shape[1]:
                self._choose(result)
                batches.fill(
                    result, self.solve, self._width, show, may_use_threads and bool(self.recorded)
                )
                answers = xp.where(result.success, result.x.T, x0)
                refusal = self._refusal_at(answers) if self.recorded else None
                if refusal:
                    self._fall_back(result := new_result(), refusal)
                    batches.fill(result, self.solve, self._width, show, False)
                if not self.recorded:
                    # Steps that suit rounding errors are far too short for a noisy function.
                    if (noise := self._noise_at_failure(result)) > 100 * self.precision:
                        self.precision = 10 * noise
                        result.update(new_result())
                        batches.fill(result, self.solve, self._width, show, False)
                    # A function may mix rows only in some range of x.
                    self.check_independent(xp.where(result.success, result.x.T, x0))
        batches.summarise(result)
        return result

    def _choose(self, result: OptimizeResult) -> None:
        mixing, is_tiny = None, result.derivatives == "recorded" and self.is_tiny()
        if is_tiny or result.derivatives != "recorded":
            try:
                self.precision = self.check_independent(self.x0)
            except ValueError as error:
                if result.derivatives == "differences":
                    raise
                mixing = error  # The functions may be written for one problem.
            else:
                if is_tiny:
                    result.derivatives = "differences"
                    result.why_not_recorded = "the batch is too small to repay a recording"
                return
        try:
            self._record()
            result.derivatives = "recorded"
        except NotRecordable as refusal:
            if mixing and not isinstance(refusal, Branching):
                raise mixing from None
            self.drop_derivatives()
            self._fall_back(result, refusal)

    def _record(self) -> None:
        x0 = self.x0
        if not (is_numpy(x0) or is_cupy(x0)):
            raise NotRecordable("cannot record a function of arrays other than NumPy's or CuPy's")
        rows, x = spread_rows(x0, self.box, ROWS_ALONE)
        self.recorded, self.precision = self.record(rows, x), epsilon(x0)
        self.recorded.check(x[:, 1:], self.own_data(rows[1:]))
        if not self.fuse() and not is_numpy(x0):
            # Without a kernel, a recording would run on the host. Differences stay on the device.
            try:
                self.check_independent(x0)
            except ValueError:
                return
            raise NotRecordable("the function has an operation that no kernel for a GPU offers")

    def _refusal_at(self, x: Array) -> NotRecordable | None:
        """Check the answers that are extreme in some variable, where a recording is least tried."""
        assert self.recorded
        xp, n = namespace(x), x.shape[0]
        some = x[:: -(-n // ROWS_ALONE), :]
        some = xp.where(xp.isfinite(some), some, 0.0)
        rows = xp.unique_values(xp.concat([xp.argmin(some, axis=1), xp.argmax(some, axis=1)]))
        try:
            self.recorded.check(xp.take(x, rows, axis=1), self.own_data(rows))
        except NotRecordable as refusal:
            return refusal
        return None

    def _noise_at_failure(self, result: OptimizeResult) -> float:
        xp = namespace(self.x0)
        stalled = xp.nonzero(result.status == int(Status.STALLED))[0]
        if not stalled.shape[0]:
            return 0.0
        k = int(stalled[0])
        call = partial(self.values, xp.full(POINTS, k, device=self.x0.device))
        one = slice(k, k + 1)
        return relative_noise(call, result.x[one, :].T, batches.box_at(self.box, one))

    def _fall_back(self, result: OptimizeResult, refusal: NotRecordable) -> None:
        self.recorded = None
        result.derivatives, result.why_not_recorded = "differences", str(refusal)
        try:
            self.precision = self.check_independent(self.x0)
        except ValueError as error:
            if not (isinstance(refusal, Branching) and is_numpy(self.x0)):
                error.add_note(f"A recording would have lifted this demand, but: {refusal}.")
                raise
            self.call_row_by_row()
            self.precision = self.check_independent(self.x0)

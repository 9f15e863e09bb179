"""The checkpoint of one run, which that run alone may replace."""

import json
import os
import time
import zlib
from typing import Any, NamedTuple

import numpy as np

from nn import storage
from nn.arrays import Scaling
from nn.objective import Objective
from nn.training.migration import from_format_1
from nn.training.schedule import Stage
from nn.training.session import Position
from nn.training.standardization import Standardization
from nn.trees import Tree, tree_map
from numopt.backend import Array, is_array, namespace, to_numpy


class SavedRun(NamedTuple):
    """What a checkpoint holds besides the model."""

    settings: Tree  # as `describe_run` gave them
    standardization: Standardization
    position: Position
    history: dict[str, Array]


class Checkpoint:
    """A file that holds a run's position and history, and says which run that is.

    Parameters
    ----------
    path : path
    interval : float
        The seconds after which it is due to be saved again.
    """

    def __init__(self, path: str | os.PathLike[str], interval: float) -> None:
        self._path, self._interval = storage.checked_target(path), interval
        self._stamp, self._saved_at = self._stamp_now(), time.monotonic()

    def open(self, resume: bool, objective: Objective) -> SavedRun | None:
        """The run to go on from, on the device of the objective, if the file exists."""
        if self._stamp is None:
            return None
        if not resume:
            raise FileExistsError(
                f"{self._path} exists. Resume from it, or remove it, or choose another path."
            )
        header, _ = storage.read(self._path)
        if "training" not in header:
            raise ValueError(f"{self._path} holds only a model; pass its weights as w0 instead")
        saved, x = header["training"], objective.x
        if header["version"] == 1:
            saved = from_format_1(saved, objective)

        def on_device(leaf: Any) -> Any:
            return namespace(x).asarray(leaf, device=x.device) if is_array(leaf) else leaf

        position, units = tree_map(on_device, [saved["position"], saved["standardization"]])
        inputs, targets = (units[side] and Scaling(*units[side]) for side in ("inputs", "targets"))
        standardization = Standardization(objective.net, inputs, targets, units["centres_sigmoids"])
        return SavedRun(saved["run"], standardization, Position(**position), saved["history"])

    def check(self, saved: Tree, settings: Tree) -> None:
        """Refuse to resume with other settings. One that is None takes its saved value."""
        # An option that is newer than the checkpoint is at odds with nothing in it.
        pairs = zip(settings["options"], saved["options"], strict=False)
        saved = saved | {"options": [now | earlier for now, earlier in pairs]}
        other = [key for key, value in settings.items() if value not in (None, saved[key])]
        if other:
            raise ValueError(
                f"{self._path} belongs to a run that differs in its {', '.join(other)}"
            )

    @property
    def is_due(self) -> bool:
        """Whether the interval has passed since the last save."""
        return time.monotonic() - self._saved_at >= self._interval

    def save(self, model: storage.Model, run: SavedRun) -> None:
        """Replace the file, unless another run has written it meanwhile."""
        if self._stamp_now() not in (None, self._stamp):
            raise FileExistsError(f"another run has written {self._path}, so it is not replaced")
        names = "inputs", "targets", "centres_sigmoids"
        training = {
            "run": run.settings,
            "standardization": {name: getattr(run.standardization, name) for name in names},
            "position": run.position._asdict(),
            "history": run.history,
        }
        try:
            storage.write(self._path, model, training=training)
        finally:  # an interrupt may come just after the file was replaced
            self._stamp, self._saved_at = self._stamp_now(), time.monotonic()

    def _stamp_now(self) -> tuple[int, int] | None:
        stat = self._path.stat() if self._path.exists() else None
        return (stat.st_ino, stat.st_mtime_ns) if stat else None


def describe_run(
    objective: Objective,
    validation: Objective | None,
    stages: list[Stage],
    seed: int,
    w0: Array | None,
    l2: float | None,
    standardize: bool | None,
) -> Tree:
    """All that decides a run's path. The last stage's length does not, so a run can be extended."""
    settings = {
        "network": storage.describe(objective.net),
        "data": _checksum(objective.x, objective.targets.values),
        "validation data": [len(validation), _checksum(validation.x)] if validation else [],
        "validation labels": validation and _checksum(validation.targets.values),
        "loss": objective.loss.__name__,
        "l2": l2,
        "standardize": standardize,
        "seed": seed,
        "first weights": None if w0 is None else _checksum(w0),
        "method": [stage.trainer.name for stage in stages],
        "options": [dict(stage.options) for stage in stages],
        "batch or sample size": [(stage.batches, stage.sample_size) for stage in stages],
        "epochs before a change of method": [stage.epochs for stage in stages[:-1]],
    }
    return json.loads(json.dumps(settings, default=_name))


def _checksum(*arrays: Array) -> int:
    total = 0
    for array in arrays:
        for start in range(0, count := array.shape[0], 1024):
            rows = to_numpy(array[start : min(start + 1024, count), ...])
            total = zlib.crc32(np.ascontiguousarray(rows).data, total)
    return total


def _name(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else getattr(value, "__name__", "object")

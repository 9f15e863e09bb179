"""Single training runs. Each is kept in a file, and never run twice."""

import json
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import nn
from experiments.thesis.protocol import L2, RATES, Scale, first_rates
from nn.training import METHODS
from numopt import OptimizeResult
from numopt.backend import to_device

Record = dict[str, list[float]]  # columns of equal length

SCORED_TRAINING_IMAGES = 1000


@dataclass(frozen=True)
class Lab:
    scale: Scale
    folder: Path
    device: str = "cpu"

    def learning_rate(self, data: str, net: str, method: str) -> float:
        """The rate whose trial ends lowest. The grid grows while the winner is at an end of it."""

        def final_loss(rate: float) -> float:
            name, epochs = f"trial-{data}-{net}-{method}-{rate:g}", self.scale.trial_epochs
            call = self._first_order(data, method, rate, epochs)
            trial = self._kept(name, lambda: self._train(data, net, 0, scores=1, **call))
            survived = trial["epoch"][-1] == epochs and math.isfinite(trial["loss"][-1])
            return trial["loss"][-1] if survived else math.inf

        rates = first_rates(method)
        while True:
            best = RATES.index(min(rates, key=final_loss))
            untried = set(RATES[max(best - 1, 0) : best + 2]) - set(rates)
            if not untried:
                return RATES[best]
            rates = sorted([*rates, *untried])

    def main_run(self, data: str, net: str, method: str, seed: int) -> Record:
        """The thesis' objective by one of its methods, or `nn.train` as it comes."""
        scale = self.scale
        call = {"method": method, "w0": None, "epochs": scale.epochs, "scores": scale.epochs}
        if method == "newton-cg":
            call = {"method": method, "loss": "mse", "l2": L2[data], "sample_size": scale.sample}
            call |= {"epochs": scale.iterations, "scores": scale.iterations // 2}
        elif method != "kfac":
            rate = self.learning_rate(data, net, method)
            call = self._first_order(data, method, rate, scale.epochs) | {"scores": scale.epochs}
        name = f"{data}-{net}-{method}-{seed}"
        return self._kept(name, lambda: self._train(data, net, seed, **call))

    def zero_loss_run(self, method: str, seed: int) -> Record:
        """Cross-entropy on MNIST with no penalty, by L-BFGS or by SGD with momentum."""
        call: dict[str, Any] = {"method": method, "l2": 0.0, "epochs": self.scale.lbfgs_iterations}
        if method == "momentum":
            call |= {"batch_size": self.scale.batch, "options": {"average": False}}
        name = f"zero-loss-{method}-{seed}"
        return self._kept(name, lambda: self._train("mnist", "cnn4", seed, scores=20, **call))

    def hessian_run(self, method: str, seed: int) -> Record:
        """The gradient and the exact Hessian both come from all of a small set."""
        images, epochs = self.scale.hessian_images, self.scale.hessian_iterations
        call = {"method": method, "l2": L2["mnist"], "sample_size": images, "epochs": epochs}
        name = f"hessian-{method}-{seed}"
        return self._kept(name, lambda: self._train("mnist", "cnn4", seed, epochs, images, **call))

    def _first_order(self, data: str, method: str, rate: float, epochs: int) -> dict[str, Any]:
        return {
            "method": method,
            "loss": "mse",
            "l2": L2[data],
            "epochs": epochs,
            "batch_size": self.scale.batch,
            "options": {"learning_rate": rate, "average": False},
        }

    def _kept(self, name: str, run: Callable[[], Record]) -> Record:
        path = self.folder / f"{name}.json"
        if not path.exists():
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(run()))
            partial.replace(path)
        return json.loads(path.read_text())

    def _train(
        self, data: str, name: str, seed: int, scores: int, images: int | None = None, **call: Any
    ) -> Record:
        """Train, and score the weights about `scores` times. The clock stops while they are."""
        x, y, x_test, y_test = _centred(data, images or self.scale.train, self.scale.test)
        x, y, x_test, y_test = (to_device(part, self.device) for part in (x, y, x_test, y_test))
        net = getattr(nn, name)(x.shape[1:])
        call = {"w0": net.init(seed), "progress": False, "seed": seed} | call
        # The thesis' objective is that of the centred images as they are.
        call["standardize"] = call["w0"] is None
        # One thread's processor time is wall time on an idle machine, and near it on a busy one.
        clock = time.process_time if self.device == "cpu" else time.perf_counter
        kept = slice(SCORED_TRAINING_IMAGES if call.get("l2") != 0 else None)
        f = nn.Objective(net, x[kept], y[kept], call.get("loss"), call.get("l2", 0.0))
        batch = call.get("batch_size") or METHODS[call["method"]].batch_size or len(y)
        batches = math.ceil(len(y) / batch)
        every, rows = batches * max(call["epochs"] // scores, 1), []

        def score(w: Any, step: int, seconds: float) -> None:
            loss, _, accuracy = f.measure(w, with_gradient=False)
            test = nn.accuracy(net, w, x_test, y_test)
            rows.append((step, step / batches, seconds, loss, accuracy, test))

        def after_step(now: OptimizeResult) -> None:
            nonlocal started
            if now.nit % every == 0:
                score(now.x, now.nit, seconds := clock() - started)
                started = clock() - seconds

        with warnings.catch_warnings(action="ignore"):  # a trial may diverge
            nn.train(net, x[:64], y[:64], **call | {"epochs": 1})  # compiles, off the clock
            score(net.init(seed), 0, 0.0)
            started = clock()
            result = nn.train(net, x, y, callback=after_step, **call)
        if result.status == 99:
            raise KeyboardInterrupt  # half a run must not be kept
        steps, *columns = map(list, zip(*rows, strict=True))
        names = "epoch", "seconds", "loss", "train_accuracy", "test_accuracy"
        products = np.cumsum(result.history["products"])[np.minimum(steps, result.nit)].tolist()
        return dict(zip(names, columns, strict=True)) | {"products": products}


@cache
def _centred(name: str, train: int | None, test: int | None) -> tuple[np.ndarray, ...]:
    data = nn.datasets.load(name)
    x, mean = data.x_train[:train], data.x_train[:train].mean(axis=0)
    return x - mean, data.y_train[:train], data.x_test[:test] - mean, data.y_test[:test]

"""A tour: the core methods on Rosenbrock and Rastrigin, then a CNN trained by Newton-CG."""

import time
from pathlib import Path

from matplotlib.figure import Figure

import nn
import numopt
from numopt.functions import rastrigin, rosenbrock

METHODS = ["newton", "newton-cg", "trust-cauchy", "trust-ncg", "gd", "gauss-newton", "lm"]
PROBLEMS = {"Rosenbrock": (rosenbrock, [-1.2, 1.0]), "Rastrigin": (rastrigin, [1.47, -2.4])}
PICTURE = Path("build/paths.png")


def compare_methods() -> None:
    figure = Figure(figsize=(13, 6), layout="constrained")
    for ax, (title, (f, x0)) in zip(figure.subplots(1, 2), PROBLEMS.items(), strict=True):
        print(f"\n{title} from {x0}")
        print(f"{'method':<14}{'success':>8}{'iterations':>12}{'f calls':>9}{'ms':>8}{'f':>11}  x")
        runs = {}
        for method in METHODS:
            problem = {"fun": f, "x0": x0, "method": method, "jac": f.grad, "hess": f.hess}
            started = time.perf_counter()
            result = numopt.minimize(**problem)
            milliseconds = 1e3 * (time.perf_counter() - started)
            print(
                f"{method:<14}{result.success!s:>8}{result.nit:>12}{result.nfev:>9}"
                f"{milliseconds:>8.1f}{result.fun:>11.3g}  {result.x.round(6) + 0.0}"
            )
            runs[method] = numopt.iterate(**problem)
        numopt.plot.paths(f, runs, ax=ax).set_title(title)
    print("\nRastrigin has a local minimum near every integer point, and any of them is a success.")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110)
    print(f"The paths are drawn in {PICTURE}")


def train_on_digits() -> None:
    data = nn.datasets.load("digits")
    net = nn.cnn4(data.x_train.shape[1:], classes=10)
    print(f"\nTraining CNN4 by Newton-CG on {len(data.y_train):,} digits", flush=True)
    result = nn.train(net, data.x_train, data.y_train, method="newton-cg")
    score = nn.accuracy(net, result.x, data.x_test, data.y_test)
    print(f"Accuracy on the {len(data.y_test)} held-out digits: {score:.2%}")


if __name__ == "__main__":
    compare_methods()
    train_on_digits()

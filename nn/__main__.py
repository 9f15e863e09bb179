"""The command line: ``python -m nn train --data mnist --net cnn4 --method newton-cg``."""

import argparse
import sys
import time
from collections.abc import Sequence

from nn import datasets, kernels
from nn.architectures import ARCHITECTURES
from nn.losses import LOSSES
from nn.training import METHODS, accuracy, train
from nn.training.train import EPOCHS, SAMPLE_SIZE
from numopt.verdict import Status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = _parser().parse_args(argv)
    try:
        return _train(arguments)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m nn", description="Second-order CNN training.")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "train", help="train a network, and score it on the test set"
    )

    def option(name: str, text: str, **settings: object) -> None:
        suffix = " (default: %(default)s)" if "default" in settings else ""
        command.add_argument(name, help=text + suffix, **settings)  # type: ignore[arg-type]

    option("--data", "the data set", type=str.lower, choices=datasets.LOADERS, default="digits")
    option("--root", "the folder with its files (default: $NUMOPT_DATA, or else a download)")
    option("--net", "the network", type=str.lower, choices=ARCHITECTURES, default="cnn4")
    option("--method", "the optimizer", type=str.lower, choices=METHODS, default="newton-cg")
    option("--epochs", "iterations, each over all the data", type=int, default=EPOCHS)
    option("--loss", "the loss", choices=LOSSES, default="cross_entropy")
    option("--l2", "the weight of the L2 penalty (default: 1 / examples)", type=float)
    option("--sample-size", "examples that give the curvature", type=int, default=SAMPLE_SIZE)
    option("--kernels", "tuned or plain convolution", choices=kernels.NAMES, default="cpu")
    option("--seed", "for the initial weights and the samples", type=int, default=0)
    option("--no-progress", "hide the progress bar", action="store_true")
    return parser


def _train(arguments: argparse.Namespace) -> int:
    data = datasets.load(arguments.data, arguments.root)
    net = ARCHITECTURES[arguments.net](data.x_train.shape[1:], data.classes)
    print(
        f"Training {arguments.net} ({net.size:,} weights) on {arguments.data} "
        f"({len(data.y_train):,} examples) by {arguments.method}",
        flush=True,
    )
    started = time.perf_counter()
    result = train(
        net,
        data.x_train,
        data.y_train,
        arguments.method,
        arguments.epochs,
        arguments.seed,
        progress=not arguments.no_progress,
        loss=arguments.loss,
        l2=arguments.l2,
        sample_size=arguments.sample_size,
        kernels=arguments.kernels,
    )
    print(result.message)
    print(
        f"{result.nit} iterations in {time.perf_counter() - started:.1f} s, loss {result.fun:.4g}"
    )
    score = accuracy(net, result.x, data.x_test, data.y_test, arguments.kernels)
    print(f"test accuracy: {score:.2%}")
    return int(result.status == Status.NOT_FINITE)


if __name__ == "__main__":
    sys.exit(main())

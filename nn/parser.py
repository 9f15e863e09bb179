"""The arguments of the command line."""

import argparse
import math
from typing import Any

from nn import datasets, kernels
from nn.architectures import ARCHITECTURES
from nn.losses import LOSSES
from nn.training import METHODS

_DATA = (
    f"{', '.join(datasets.LOADERS)}; an .npz file with x and y, or x_train, y_train, x_test and "
    "y_test; or a folder with a folder of images for each class"
)
_ROOT = "the folder with a named set's files (default: $NUMOPT_DATA, or else a download)"
_DEVICE = "cpu, cuda or such as cuda:1 (default: cpu)"
_EXAMPLES = """examples:
  python -m nn train --data mnist --output mnist.npz
  python -m nn train --data photos --size 32 32 --validation 0.1 --patience 3 --output photos.npz
  python -m nn evaluate --model mnist.npz --data mnist
  python -m nn predict --model photos.npz cat.jpg more-photos"""


def parser() -> argparse.ArgumentParser:
    """The three commands. Each is run by the function of its name in `nn.commands`."""
    top = argparse.ArgumentParser(
        prog="python -m nn",
        description="Train networks by second-order methods, with no learning rate to tune.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = top.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> Any:
        own = subparsers.add_parser(name, help=text, description=f"{text.capitalize()}.")

        def option(flag: str, text: str, **settings: Any) -> None:
            shows_default = settings.get("default") not in (None, math.inf)
            own.add_argument(
                flag, help=text + " (default: %(default)s)" * shows_default, **settings
            )

        return option

    option = command("train", "train a network, and score it on the test set")
    option("--data", _DATA, default="digits")
    option("--root", _ROOT)
    option("--size", "resize a folder's images", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"))
    option("--net", "the network", type=str.lower, choices=ARCHITECTURES, default="cnn4")
    option("--method", f"{', '.join(METHODS)} or hybrid", default="kfac")
    option("--epochs", "passes over the data (default: by method)", type=int)
    option("--max-seconds", "stop once this time is used", type=float, default=math.inf)
    option("--validation", "the share of examples to hold out and score", type=float)
    option("--patience", "stop after so many epochs with no lower validation loss", type=int)
    option("--output", "the file to save the model in (default: none is saved)")
    option("--overwrite", "let --output replace an earlier model", action="store_true")
    option("--checkpoint", "the file to save the run in, as it goes")
    option("--checkpoint-seconds", "the time between saves", type=float, default=60.0)
    option("--resume", "go on from the checkpoint, if it exists", action="store_true")
    option(
        "--loss",
        "the loss (default: by the targets); with mse, numbers in an .npz file are not classes",
        choices=LOSSES,
    )
    option("--l2", "the weight of the L2 penalty (default: by method)", type=float)
    option("--batch-size", "examples in each step (default: by method)", type=int)
    option("--sample-size", "examples that give the curvature (default: by method)", type=int)
    option("--learning-rate", "for the first-order methods", type=float)
    option(
        "--kernels",
        "cpu (tuned; the default there), im2col (plain) or cuda (fused)",
        choices=kernels.NAMES,
    )
    option("--device", _DEVICE)
    option("--seed", "for the initial weights, the batches and the samples", type=int, default=0)
    option("--no-progress", "hide the progress bar", action="store_true")

    option = command("evaluate", "score a model on a test set, or on all data that have none")
    option("--model", "a model or a checkpoint", required=True)
    option("--data", _DATA, required=True)
    option("--root", _ROOT)
    option("--device", _DEVICE)

    option = command("predict", "print a model's prediction for each input, as CSV")
    option("--model", "a model or a checkpoint", required=True)
    option("inputs", "image files, folders of them, or .npz files with an array x", nargs="+")
    option("--device", _DEVICE)
    return top

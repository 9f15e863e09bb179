"""Data sets, as float32 images in [0, 1] with channels last, and integer labels."""

import os
from collections.abc import Callable
from pathlib import Path

from nn.datasets.dataset import Dataset
from nn.datasets.digits import load_digits
from nn.datasets.mnist import load_mnist
from numopt.options import choose

__all__ = ["LOADERS", "Dataset", "load"]

LOADERS: dict[str, Callable[[Path | None], Dataset]] = {"digits": load_digits, "mnist": load_mnist}


def load(name: str, root: str | os.PathLike[str] | None = None) -> Dataset:
    """Load "digits" or "mnist".

    `root` is the folder that holds the files; it defaults to ``$NUMOPT_DATA``. With neither,
    MNIST is downloaded to the user's cache folder. The digits need no files.
    """
    loader = choose("data set", name, LOADERS)
    root = root or os.environ.get("NUMOPT_DATA")
    try:
        return loader(Path(root).expanduser() if root else None)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"loading {name!r} needs {error.name}, which comes with the 'data' extra: "
            'run pip install ".[data]" in the clone'
        ) from error

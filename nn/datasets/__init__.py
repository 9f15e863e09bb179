"""Data sets, as float32 images in [0, 1] with channels last, and their labels."""

import os
from collections.abc import Callable
from pathlib import Path

from nn.datasets.archive import load_npz
from nn.datasets.cifar import load_cifar10
from nn.datasets.dataset import Dataset
from nn.datasets.digits import load_digits
from nn.datasets.images import load_folder
from nn.datasets.mnist import FASHION_MNIST, MNIST

__all__ = ["LOADERS", "Dataset", "load"]

LOADERS: dict[str, Callable[[Path | None], Dataset]] = {
    "digits": load_digits,
    "mnist": MNIST.load,
    "fashion-mnist": FASHION_MNIST.load,
    "cifar10": load_cifar10,
}
_SPELLINGS = {name.replace("-", ""): name for name in LOADERS}


def load(
    name: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    size: tuple[int, int] | None = None,
    channels: int | None = None,
) -> Dataset:
    """Load "digits", "mnist", "fashion-mnist" or "cifar10", or your own data from a path.

    `root` is the folder that holds a named set's files; it defaults to ``$NUMOPT_DATA``. With
    neither, they are downloaded to the user's cache folder. The digits need no files.

    A path is an .npz file, or a folder with a folder of images for each class. `size` is the
    (height, width) to resize those to, and `channels` makes them grey (1) or colour (3).
    """
    known = isinstance(name, str) and _SPELLINGS.get(name.lower().replace("-", "").replace("_", ""))
    root, path = root or os.environ.get("NUMOPT_DATA"), Path(name).expanduser()
    try:
        if known:
            return LOADERS[known](Path(root).expanduser() if root else None)
        if path.exists():
            return load_folder(path, size, channels) if path.is_dir() else load_npz(path)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"loading {str(name)!r} needs {error.name}, which comes with the 'data' extra: "
            'run pip install ".[data]" in the clone'
        ) from error
    raise ValueError(
        f"unknown data set {str(name)!r}; choose from {', '.join(map(repr, LOADERS))}, "
        "or give the path of an .npz file or a folder of images"
    )

"""The named data sets and the user's own, with images as float32 in [0, 1], channels last."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from nn.datasets.archive import load_npz
from nn.datasets.cifar import load_cifar10
from nn.datasets.dataset import Dataset
from nn.datasets.digits import load_digits
from nn.datasets.folders import load_folder
from nn.datasets.mnist import FASHION_MNIST, MNIST

__all__ = ["LOADERS", "Dataset", "load"]

LOADERS: dict[str, Callable[[Path | None], Dataset]] = {
    "digits": load_digits,
    "mnist": MNIST.load,
    "fashion-mnist": FASHION_MNIST.load,
    "cifar10": load_cifar10,
}
_SPELLINGS = {name.replace("-", ""): name for name in LOADERS}


def known_name(name: str | os.PathLike[str]) -> str | None:
    """The key in `LOADERS` that this name spells, if it spells one."""
    return _SPELLINGS.get(re.sub("[-_]", "", name.lower())) if isinstance(name, str) else None


def load(
    name: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    size: tuple[int, int] | None = None,
    channels: int | None = None,
) -> Dataset:
    """Load a named data set, or your own data from a path.

    Whatever is skipped or guessed is stated in a `DataWarning`.

    Parameters
    ----------
    name : str or path
        "digits", "mnist", "fashion-mnist" or "cifar10"; an .npz file; or a folder with a folder of
        images for each class.
    root : path, optional
        The folder that holds a named set's files, by default ``$NUMOPT_DATA``. With neither, they
        are downloaded to the user's cache folder. The digits need no files.
    size : (height, width), optional
        What to resize the images in a folder to.
    channels : {1, 3}, optional
        Whether to make them grey or colour. By default they are grey unless any has colour.

    Returns
    -------
    Dataset
        `x_train`, `y_train`, `x_test` and `y_test`.
    """
    known = known_name(name)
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

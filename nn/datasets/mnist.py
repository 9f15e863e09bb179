"""MNIST: 70,000 handwritten 28×28 digits, by Yann LeCun, Corinna Cortes and Christopher Burges."""

from pathlib import Path

import numpy as np

from nn.datasets.dataset import Dataset
from nn.datasets.idx import read_idx
from numopt.backend import Array

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MD5 = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}
FOLDERS = ("mnist", "MNIST", "MNIST/raw", ".")


def load_mnist(root: Path | None) -> Dataset:
    """Read the four files from under `root`, or without one from the download cache."""
    paths = [_find(root, name) if root else _download(name) for name in MD5]
    return Dataset(*_read(*paths[:2]), *_read(*paths[2:]))


def _read(images_path: Path, labels_path: Path) -> tuple[Array, Array]:
    images, labels = read_idx(images_path, rank=3), read_idx(labels_path, rank=1)
    if len(images) != len(labels):
        raise ValueError(
            f"{images_path} holds {len(images)} images, but {labels_path} {len(labels)} labels"
        )
    return np.divide(images[..., None], 255, dtype=np.float32), labels.astype(np.int64)


def _find(root: Path, name: str) -> Path:
    for folder in FOLDERS:
        for stem in name, name.replace("-idx", ".idx"):
            for path in root / folder / f"{stem}.gz", root / folder / stem:
                if path.is_file():
                    return path
    raise FileNotFoundError(
        f"no {name}.gz in {root}, nor in its folders mnist and MNIST/raw. "
        "To download MNIST instead, give no root and unset NUMOPT_DATA."
    )


def _download(name: str) -> Path:
    import pooch

    path = pooch.os_cache("numopt") / "mnist"
    return Path(pooch.retrieve(f"{MIRROR}{name}.gz", f"md5:{MD5[name]}", f"{name}.gz", path))

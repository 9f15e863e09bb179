"""CIFAR-10: colour photos of 32×32 pixels, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton."""

import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from nn.datasets.dataset import Dataset, from_bytes
from nn.datasets.download import download
from numopt.backend import Array

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
BATCHES = (*(f"data_batch_{k}.bin" for k in range(1, 6)), "test_batch.bin")
FOLDERS = ("cifar10", "cifar-10", "CIFAR10", "CIFAR-10", ".")
UNPACKED = ("cifar-10-batches-bin", "cifar-10-binary/cifar-10-batches-bin", ".")
RECORD = 1 + 3 * 32 * 32  # the label, then the red, green and blue planes
MAX_BYTES = 2**28  # of one batch


def load_cifar10(root: Path | None) -> Dataset:
    """Read the binary version from under `root`, or without one from the download cache."""
    source = _find(root) if root else download(URL, MD5, "cifar10")
    batches = _unpacked(source) if source.is_dir() else _packed(source)
    if missing := [name for name in BATCHES if name not in batches]:
        raise FileNotFoundError(f"{source} lacks {missing[0]}")
    *train, test = (_records(batches[name], source / name) for name in BATCHES)
    return Dataset(*_split(np.concatenate(train)), *_split(test))


def _find(root: Path) -> Path:
    if root.is_file():
        return root
    for folder in (root / name for name in FOLDERS):
        unpacked = [folder / name for name in UNPACKED if (folder / name / BATCHES[0]).is_file()]
        packed = sorted(folder.glob("cifar-10-binary*.t*"), key=lambda path: len(path.name))
        if sources := unpacked + packed:
            return sources[0]
    raise FileNotFoundError(
        f"no cifar-10-binary.tar.gz or cifar-10-batches-bin in {root}, nor in its folder cifar10. "
        "The Python version is made of pickles, which are never opened. To download the binary "
        "one, give no root and unset NUMOPT_DATA."
    )


def _unpacked(folder: Path) -> dict[str, bytes]:
    paths = [folder / name for name in BATCHES if (folder / name).is_file()]
    for path in paths:
        _check_size(path, path.stat().st_size)
    return {path.name: path.read_bytes() for path in paths}


def _packed(path: Path) -> dict[str, bytes]:
    batches = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                _check_size(path / member.name, member.size)
                name = PurePosixPath(member.name).name
                if name in BATCHES and member.isfile() and (file := archive.extractfile(member)):
                    batches[name] = file.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error
    return batches


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} claims {size:,} bytes, far more than a batch of CIFAR-10 has")


def _records(content: bytes, path: Path) -> Array:
    if not content or len(content) % RECORD:
        raise ValueError(f"{path} is truncated: it does not hold whole records of {RECORD} bytes")
    records = np.frombuffer(content, np.uint8).reshape(-1, RECORD)
    if records[:, 0].max() > 9:
        raise ValueError(f"{path} is not a batch of CIFAR-10: it has a label above 9")
    return records


def _split(records: Array) -> tuple[Array, Array]:
    planes = records[:, 1:].reshape(-1, 3, 32, 32)
    return from_bytes(planes.transpose(0, 2, 3, 1)), records[:, 0].astype(np.int64)

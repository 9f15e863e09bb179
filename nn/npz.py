""".npz files: read without pickles and without trusting headers, and written atomically."""

import glob
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from numopt.backend import Array

MAX_BYTES = 2**34  # of one array


def read_npz(path: Path) -> dict[str, Array]:
    """All arrays in a file."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = (m for m in archive.infolist() if m.filename.endswith(".npy"))
                return {m.filename.removesuffix(".npy"): _array(archive, m) for m in members}
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # a wrong bit can make zipfile or NumPy raise nearly anything
            raise ValueError(
                f"{path} is truncated, damaged or not an .npz file: {error}"
            ) from error


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Replace the file in one step, so that a kill leaves either the old one or the new.

    The new file has the mode of the old. The drafts that killed writers have left are removed.
    """
    while not _replace(path, arrays):
        pass
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            draft.unlink()


def _replace(path: Path, arrays: Mapping[str, Array]) -> bool:
    """Write a draft and rename it. False if another writer has cleared it away meanwhile."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # the file may be new, or on a disk that has no modes
                shutil.copymode(path, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.replace(path)
            return True
        return False
    finally:
        draft.unlink(missing_ok=True)


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = getattr(np.lib.format, f"read_array_header_{1 if is_first_version else 2}_0")
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError(
                f"{member.filename} holds Python objects, and pickles are never opened; "
                "save strings with astype(str)"
            )
        if (size := math.prod(shape) * dtype.itemsize) > min(member.file_size, MAX_BYTES):
            raise ValueError(
                f"{member.filename} claims {size:,} bytes: more than it has, or over 16 GiB"
            )
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)

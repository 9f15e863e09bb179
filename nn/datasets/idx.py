"""The IDX format: two zero bytes, a type code, the rank, big-endian sizes, then the values."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from numopt.backend import Array

MAX_BYTES = 2**31
UNSIGNED_BYTE = 8


def read_idx(path: Path, rank: int) -> Array:
    """The uint8 array of this rank in a file, gzipped or not."""
    with path.open("rb") as file:  # a browser may unpack a download and keep its name
        is_packed = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            magic, *shape = struct.unpack(f">4s{rank}I", file.read(4 + 4 * rank))
            if magic != bytes([0, 0, UNSIGNED_BYTE, rank]):
                raise ValueError(f"{path} is not a {rank}-D IDX file: it starts with {magic!r}")
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                raise ValueError(f"{path} claims shape {tuple(shape)}: empty, or over 2 GiB")
            values = file.read(size + 1)
    except (EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if len(values) != size:
        fault = "is truncated" if len(values) < size else "has trailing data"
        raise ValueError(f"{path} {fault}: its header promises {size} values")
    return np.frombuffer(values, np.uint8).reshape(shape)

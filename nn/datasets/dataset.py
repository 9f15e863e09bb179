"""What a loader returns."""

from typing import NamedTuple

import numpy as np

from numopt.backend import Array


class Dataset(NamedTuple):
    """Examples for training and for testing. Your own data may have an empty test set.

    Parameters
    ----------
    x_train, x_test : ndarray
        Images are float32 in [0, 1], with shape (N, height, width, channels).
    y_train, y_test : ndarray
        The labels of the named sets are int64.
    """

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array

    @property
    def classes(self) -> int:
        """The number of classes."""
        y = np.concatenate([self.y_train, self.y_test])
        if y.ndim > 1 and y.shape[1] > 1:
            return int(y.shape[1])
        return int(y.max()) + 1 if y.dtype.kind in "biuf" else len(np.unique(y))


def from_bytes(pixels: Array) -> Array:
    """8-bit pixels as float32 in [0, 1]."""
    return np.divide(pixels, 255, dtype=np.float32, order="C")

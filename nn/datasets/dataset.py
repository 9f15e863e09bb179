"""What a loader returns."""

from typing import NamedTuple

from numopt.backend import Array


class Dataset(NamedTuple):
    """Images are float32 in [0, 1] with shape (N, height, width, channels); labels are int64."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array

    @property
    def classes(self) -> int:
        """The number of classes."""
        return int(max(self.y_train.max(), self.y_test.max())) + 1

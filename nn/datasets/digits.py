"""The 1,797 handwritten 8×8 digits of Alpaydin & Kaynak (1998), which ship with scikit-learn."""

from pathlib import Path

import numpy as np

from nn.datasets.dataset import Dataset


def load_digits(root: Path | None) -> Dataset:
    """A fixed, shuffled fifth is the test set. `root` is not needed."""
    from sklearn import datasets

    digits = datasets.load_digits()
    x, y = (digits.images[..., None] / 16).astype(np.float32), digits.target.astype(np.int64)
    # Unlike a Generator, RandomState promises the same stream in every release of NumPy.
    order = np.random.RandomState(0).permutation(len(y))
    test, train = np.split(order, [len(y) // 5])
    return Dataset(x[train], y[train], x[test], y[test])

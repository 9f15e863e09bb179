"""Sparse matrices from few products (Nocedal & Wright, 2nd ed., section 8.1).

Columns that share no row get one colour. The product with the sum of their unit vectors then
holds each of their entries unmixed.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from numopt.backend import Array

ROW_COST = 3  # of a row that is set aside, in colours, as it may need a sweep of its own


class Colouring(NamedTuple):
    """Entry k of the pattern is entry `rows[k]` of the product for the colour `products[k]`.

    The entries of `whole_rows` are in no product, and their colour is -1.
    """

    pattern: csr_array
    colours: Array  # of the columns
    products: Array
    rows: Array
    whole_rows: Array

    @property
    def size(self) -> int:
        return int(self.colours.max()) + 1


def colour(pattern: csr_array, symmetric: bool) -> Colouring:
    """A row that meets every column would force a colour on each, so long rows are set aside."""
    lengths = np.diff(pattern.indptr)
    rows = np.repeat(np.arange(pattern.shape[0], dtype=pattern.indices.dtype), lengths)
    columns, long = pattern.indices, _long_rows(lengths)
    if not symmetric or not long.any():
        colours = greedy_colours(pattern[~long] if long.any() else pattern)
        products = np.where(long[rows], -1, colours[columns])
        return Colouring(pattern, colours, products, rows, np.flatnonzero(long))
    # In a symmetric matrix a long row can be read from its column, if that has a colour to itself.
    colours = np.empty(len(long), np.int32)
    colours[~long] = greedy_colours(pattern[~long][:, ~long]) + long.sum()
    colours[long] = np.arange(long.sum())
    mirrored = long[rows]
    products = colours[np.where(mirrored, rows, columns)]
    return Colouring(pattern, colours, products, np.where(mirrored, columns, rows), rows[:0])


def greedy_colours(pattern: csr_array) -> Array:
    """For each column in turn, the first colour that none of its rows has met."""
    if period := _period(pattern):
        return np.arange(pattern.shape[1], dtype=np.int32) % period
    by_column = pattern.tocsc()
    rows, starts = memoryview(by_column.indices), memoryview(by_column.indptr)
    met = [0] * pattern.shape[0]  # for each row, a bit for each colour
    colours = []
    for start, end in pairwise(starts):
        own = rows[start:end]
        taken = 0
        for row in own:
            taken |= met[row]
        first_free = ~taken & (taken + 1)
        for row in own:
            met[row] |= first_free
        colours.append(first_free.bit_length() - 1)
    return np.array(colours, np.int32)


def _period(pattern: csr_array) -> int | None:
    """A number of colours that works in rotation, as one does for a stencil, and that is few.

    It must divide no distance between two columns that share a row. This needs no loop over them.
    """
    lengths = np.diff(pattern.indptr)
    longest = int(lengths.max(initial=1)) or 1
    if longest * pattern.nnz > 100 * pattern.shape[1]:  # So many pairs cost more than that loop.
        return None
    rows, columns = np.repeat(np.arange(lengths.size), lengths), pattern.indices
    occurs = np.zeros(pattern.shape[1], bool)
    for lag in range(1, longest):
        occurs[abs(columns[lag:] - columns[:-lag])[rows[lag:] == rows[:-lag]]] = True
    return next((k for k in range(longest, longest * 3 // 2 + 1) if not occurs[::k].any()), None)


def _long_rows(lengths: Array) -> Array:
    """Setting aside the k longest rows takes k products, and the next longest bounds the rest."""
    descending = np.sort(lengths)[::-1]
    k = np.argmin(ROW_COST * np.arange(len(lengths)) + descending)
    return lengths > descending[k]

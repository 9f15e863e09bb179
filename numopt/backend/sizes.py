"""What a problem of a given size can afford. The algorithms ask here, and never test a size."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from numopt.backend.arrays import Array, is_array, is_numpy
from numopt.backend.operators import Operator
from numopt.backend.sparse import is_sparse


def basis_capacity(x: Array) -> int:
    """How many vectors a Krylov basis may hold, so that its memory stays O(n).

    Parameters
    ----------
    x : Array
        One such vector.

    Returns
    -------
    int
        As many as fit in 16 MiB, from 10 to 101, and never more than n + 1.
    """
    n = x.shape[0]
    return min(n + 1, 101, max(10, 2**21 // n))


def pair_capacity(x: Array) -> int:
    """How many pairs L-BFGS keeps by default.

    Parameters
    ----------
    x : Array
        One vector of a pair.

    Returns
    -------
    int
        10, or up to 20 where they cost little beside a call of the function.
    """
    n = x.shape[0]
    return min(max(2 * n, 10), 20) if n <= 1000 else 10


def is_cheap_to_factorize(x: Array) -> bool:
    """Whether a dense factorization costs no more than the Python around it.

    Parameters
    ----------
    x : Array
        A vector that the matrix acts on.

    Returns
    -------
    bool
    """
    return x.shape[0] <= 100


def is_cheap_to_diagonalize(matrix: Operator) -> bool:
    """Whether all eigenvectors take only a fraction of a second to find.

    Parameters
    ----------
    matrix : matrix, operator or callable

    Returns
    -------
    bool
    """
    return is_array(matrix) and matrix.shape[0] <= 1000


def factorizes_sparsely(pattern: Operator) -> bool:
    """Whether a symmetric matrix with this pattern is sure to have a factor that is cheap to find.

    Parameters
    ----------
    pattern : sparse matrix

    Returns
    -------
    bool
        True if, in a good order, its rows reach back about 300 columns or fewer. A factorization
        then takes no longer than some hundreds of products.
    """
    order = reverse_cuthill_mckee(pattern.tocsr(), symmetric_mode=True)
    place, entries = np.argsort(order), pattern.tocoo()
    widths = np.zeros(len(order))
    np.maximum.at(widths, entries.row, place[entries.row] - place[entries.col])
    return bool(np.mean(widths**2) <= 300**2)


def stays_sparse(matrix: Operator, x: Array) -> bool:
    """Whether a matrix is sparse, and is better factorized as it is than as a dense one.

    Parameters
    ----------
    matrix : matrix, operator or callable
    x : Array
        A vector that it acts on.

    Returns
    -------
    bool
    """
    return not is_cheap_to_factorize(x) and is_sparse(matrix) and is_numpy(x)

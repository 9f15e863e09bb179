"""The array-API shim: the only place that tells NumPy from CuPy."""

from numopt.backend.arrays import (
    Array,
    all_finite,
    as_array,
    as_floats,
    copy,
    epsilon,
    is_array,
    is_numpy,
    like,
    max_abs,
    namespace,
)
from numopt.backend.linalg import (
    Operator,
    Product,
    as_product,
    check_dense_fits,
    cholesky,
    cholesky_solve,
    eigh,
    identity,
    svd,
)
from numopt.backend.ops import axpy, dot, norm

__all__ = [
    "Array",
    "Operator",
    "Product",
    "all_finite",
    "as_array",
    "as_floats",
    "as_product",
    "axpy",
    "check_dense_fits",
    "cholesky",
    "cholesky_solve",
    "copy",
    "dot",
    "eigh",
    "epsilon",
    "identity",
    "is_array",
    "is_numpy",
    "like",
    "max_abs",
    "namespace",
    "norm",
    "svd",
]

"""The linear map from a model's differences from the data to the residuals of a fit."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from numopt.backend import Array, Operator, is_array, is_sparse, namespace, scale_rows


class Whitening(NamedTuple):
    """Leaves out the missing points, and makes the errors of the others independent and equal."""

    weights: Array  #: 1/σ, or L⁻¹ for a covariance LLᵀ, or None
    used: Array  #: the places of the points that count, or None if all do
    size: int  #: how many points there are in all

    def __call__(self, v: Array) -> Array:
        """Apply it to a vector, or to each row of a stack."""
        W = self.weights
        v = v if self.used is None else namespace(v).take(v, self.used, axis=-1)
        return v if W is None else v @ W.T if W.ndim == 2 else v * W

    def rows_of(self, J: Operator) -> Operator:
        """Apply it to a Jacobian of any form."""
        W = self.weights
        if is_array(J):
            return self(J.T).T
        if self.used is not None:
            picks = scipy.sparse.eye_array(self.size, format="csr")[self.used]
            J = (picks if is_sparse(J) else aslinearoperator(picks)) @ J
        return J if W is None else W @ J if W.ndim == 2 else scale_rows(W, J)

    def transposed(self, w: Array) -> Array:
        """Apply its transpose to a vector on the host."""
        W = self.weights
        w = w if W is None else w @ W if W.ndim == 2 else w * W
        return w if self.used is None else np.bincount(self.used, w, self.size)

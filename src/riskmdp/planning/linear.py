"""The linear equations of a chain."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from riskmdp.model import ragged
from riskmdp.runtime import interruptible

# Factors of a large chain that mixes fast fill up, and it is just there that iteration is quick.
_FACTORISE_UP_TO = 2000
# Factors with no more entries a row than this are quicker than iteration.
_SLIM = 30


class Solver:
    """For one chain after another on the same states. It learns which way suits them."""

    def __init__(self) -> None:
        self.slim = False

    def __call__(self, weights: Any, paid: np.ndarray) -> np.ndarray | None:
        """The x for which `x = paid + weights @ x`; None if there is no one such."""
        matrix, scale = sparse.eye_array(len(paid), format="csr") - weights, np.abs(paid).max() or 1.0
        large = len(paid) > _FACTORISE_UP_TO
        if large and not self.slim and _bandwidth(matrix) > _SLIM:
            with np.errstate(all="ignore"):  # on a grid, this many iterations cost what factors would
                solution, failed = linalg.bicgstab(matrix, paid / scale, rtol=1e-8, maxiter=3 * math.isqrt(len(paid)))
            if not failed:
                return scale * solution
        factorise = partial(linalg.splu, matrix.T, diag_pivot_thresh=0.0, permc_spec="MMD_AT_PLUS_A")
        try:
            factors = interruptible.call(factorise) if large else factorise()
        except RuntimeError:
            return None
        self.slim = factors.nnz < _SLIM * len(paid)
        return factors.solve(paid, "T")


def _bandwidth(matrix: Any) -> int:
    return np.abs(matrix.indices - ragged.owners(matrix.indptr)).max(initial=0)

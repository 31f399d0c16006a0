"""The linear equations of a chain."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from riskmdp.runtime import interruptible

# Factors of a large chain that mixes fast fill up, and it is just there that iteration is quick.
_FACTORISE_UP_TO = 2000
_ITERATIONS = 100


def solve(weights: Any, paid: np.ndarray) -> np.ndarray | None:
    """The x for which `x = paid + weights @ x`; None if there is no one such."""
    matrix, scale = sparse.eye_array(len(paid), format="csr") - weights, np.abs(paid).max() or 1.0
    if large := len(paid) > _FACTORISE_UP_TO:
        with np.errstate(all="ignore"):
            solution, failed = linalg.bicgstab(matrix, paid / scale, rtol=1e-8, maxiter=_ITERATIONS)
        if not failed:
            return scale * solution
    factorise = partial(linalg.splu, matrix.T, diag_pivot_thresh=0.0, permc_spec="MMD_AT_PLUS_A")
    try:
        return (interruptible.call(factorise) if large else factorise()).solve(paid, "T")
    except RuntimeError:
        return None

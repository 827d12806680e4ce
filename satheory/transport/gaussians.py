"""W₂ between Gaussian laws, in closed form."""

import numpy as np

from satheory.core.arrays import Array
from satheory.core.linalg import covariance_factor


def gaussian_distance(shift: Array, first: Array, second: Array) -> float:
    """Return √(‖shift‖² + Bures²(first, second)) for covariances that may be singular.

    The Bures distance is min ‖F − GU‖ over orthogonal U, for any factors F and G. Taking that
    difference itself keeps the digits that the usual formula in traces cancels.
    """
    factors = covariance_factor(first), covariance_factor(second)
    rank = max(factor.shape[1] for factor in factors)
    F, G = (np.pad(factor, [(0, 0), (0, rank - factor.shape[1])]) for factor in factors)
    left, _, right = np.linalg.svd(G.T @ F)
    return float(np.hypot(np.linalg.norm(shift), np.linalg.norm(F - G @ left @ right)))

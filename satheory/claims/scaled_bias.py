"""Hold a measured bias to a predicted term in √α."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from satheory.checks.check import Check
from satheory.checks.limit import check_limit
from satheory.simulation.bias_estimate import BiasEstimate

_DOUBT = 0.1


def check_scaled_bias(
    bias: BiasEstimate, coefficient: ArrayLike, *, limit_error: ArrayLike = 0.0, **options: Any
) -> Check:
    """Check that bias/√α → ``coefficient``; the options are those of `check_limit`.

    At a kink only a remainder o(√α) is proved, and it need not be a power series in √α. So a
    tenth of the way that the last two rungs extrapolate counts as a standard error.
    """
    root = np.sqrt(bias.stepsizes)[:, None]
    scaled, (last, before) = bias.value / root, np.argsort(bias.stepsizes)[:2]
    way = np.abs(scaled[last] - scaled[before]).max() / (root[before, 0] / root[last, 0] - 1)
    return check_limit(
        bias.stepsizes,
        scaled,
        coefficient,
        standard_errors=bias.standard_error / root,
        limit_error=np.hypot(limit_error, _DOUBT * way),
        labels=bias.labels,
        name="bias / √α",
        **options,
    )

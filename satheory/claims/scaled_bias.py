"""Hold a measured bias to a predicted term in √α."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from satheory.checks.check import Check
from satheory.checks.limit import check_limit
from satheory.simulation.bias_estimate import BiasEstimate


def check_scaled_bias(bias: BiasEstimate, coefficient: ArrayLike, **options: Any) -> Check:
    """Check that bias/√α → ``coefficient``; the options are those of `check_limit`."""
    root = np.sqrt(bias.stepsizes)[:, None]
    return check_limit(
        bias.stepsizes,
        bias.value / root,
        coefficient,
        standard_errors=bias.standard_error / root,
        name="bias / √α",
        **options,
    )

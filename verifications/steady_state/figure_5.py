r"""Figure 5: extrapolation that matches the regime.

Without ties the weights $(2, -1)$ on $(\alpha, 2\alpha)$, and with ties the weights
$(2 + \sqrt{2}, -1 - \sqrt{2})$, significantly reduce the long-run error of tail averaging (TA).

The settings are those of appendix I.2, at full length. The text names neither the norm nor the
number of runs; here they are Figure 1's max norm and 32. "Significantly" is read as at least
halving the final error, at every stepsize.
"""

import math

from satheory.claims import Checks, Lab, Model, check_at_most, claim
from satheory.claims.error_curves import RingExperiment

LINEAR, SQUARE_ROOT = (2, -1), (2 + math.sqrt(2), -1 - math.sqrt(2))


@claim(instances=["untied-mdp", "tied-mdp"], evidence="estimate", takes_model=False)
def figure_5(
    model: Model, lab: Lab, *, untied: tuple = LINEAR, tied: tuple = SQUARE_ROOT, steps: int = 10**7
) -> Checks:
    experiment, weights = RingExperiment(model, lab, steps), tied if model.is_kinked else untied
    stepsizes, left, error = experiment.share_left(weights)
    check = check_at_most(
        left, 0.5, standard_errors=error, x=stepsizes, variable="α", name="matched RR over TA"
    )
    yield check.with_chart(experiment.chart(weights, "RR"))


if __name__ == "__main__":
    figure_5.main()

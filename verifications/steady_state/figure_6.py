r"""Figure 6: misspecified and unified extrapolation.

Without ties, the weights for a $\sqrt{\alpha}$ bias can do worse than tail averaging (TA). With
ties, those for a linear bias give only a limited improvement. The unified weights of equation 25
substantially reduce the long-run error in both regimes.

The settings are those of Figure 5. "Substantially" is read as at least halving the final error
and "limited" as lowering it by less than that, at every stepsize.
"""

import math

from satheory.claims import Checks, Lab, Model, check_at_least, check_at_most, claim
from satheory.claims.error_curves import RingExperiment

ROOT = math.sqrt(2)
LINEAR, SQUARE_ROOT = (2, -1), (2 + ROOT, -1 - ROOT)
UNIFIED = (4 + 2 * ROOT, -4 - 3 * ROOT, 1 + ROOT)


@claim(instances=["untied-mdp", "tied-mdp"], evidence="estimate", takes_model=False)
def figure_6(
    model: Model,
    lab: Lab,
    *,
    untied: tuple = SQUARE_ROOT,
    tied: tuple = LINEAR,
    unified: tuple = UNIFIED,
    steps: int = 10**7,
) -> Checks:
    experiment, wrong = RingExperiment(model, lab, steps), tied if model.is_kinked else untied
    stepsizes, left, error = experiment.share_left(wrong)
    measured = {"standard_errors": error, "x": stepsizes, "variable": "α"}
    least = 0.5 if model.is_kinked else 1
    check = check_at_least(left, least, name="misspecified RR over TA", **measured)
    yield check.with_chart(experiment.chart(wrong, "misspecified"))
    if model.is_kinked:
        yield check_at_most(left, 1, name="misspecified RR still improves", **measured)

    stepsizes, left, error = experiment.share_left(unified)
    check = check_at_most(
        left, 0.5, standard_errors=error, x=stepsizes, variable="α", name="unified RR over TA"
    )
    yield check.with_chart(experiment.chart(unified, "unified"))


if __name__ == "__main__":
    figure_6.main()

"""The bias and variance at one stepsize, beside their small-stepsize approximations."""

from dataclasses import dataclass, replace
from typing import Any

from satheory.core.arrays import Array
from satheory.core.errors import DivergenceError
from satheory.display.result import Result, Summary, Table, cell
from satheory.models.base import Model
from satheory.models.linear import LinearSA
from satheory.models.q_learning import QLearning
from satheory.theory.forecast import forecast_bias
from satheory.theory.moments import stationary_moments

_LARGEST_LINEARIZED = 200


@dataclass(frozen=True, repr=False, eq=False)
class AtStepsize(Result):
    """What holds at one stepsize; a field is None where nothing gives it.

    Attributes
    ----------
    bias
        E θ − θ*: exact if ``is_exact``, else from `forecast_bias`.
    variance
        Of each coordinate of θ: exact, or for untied Q-learning exact while no greedy action flips.
    leading_bias, leading_variance
        The leading terms as the stepsize vanishes.
    """

    stepsize: Any
    labels: tuple[str, ...]
    leading_bias: Array | None
    leading_variance: Array | None
    bias: Array | None = None
    variance: Array | None = None
    is_exact: bool = False
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        columns = {
            "exact bias" if self.is_exact else "forecast bias": self.bias,
            "small-α bias": self.leading_bias,
            "exact variance" if self.is_exact else "linearised variance": self.variance,
            "small-α variance": self.leading_variance,
        }
        known = {name: column for name, column in columns.items() if column is not None}
        rows = list(zip(self.labels, *known.values(), strict=True))
        title = f"At stepsize {cell(self.stepsize)}"
        return Summary(
            title, {}, [Table(["coordinate", *known], rows)] if known else [], self.notes
        )


def completed(leading: AtStepsize, model: Model) -> AtStepsize:
    """Add the exact moments to the leading terms, or a forecast where nothing is exact."""
    if isinstance(model, LinearSA):
        exact = stationary_moments(model, leading.stepsize)
        variance = exact.covariance.diagonal()
        return replace(leading, bias=exact.bias, variance=variance, is_exact=True)
    try:
        result = replace(leading, bias=forecast_bias(model, leading.stepsize))
    except DivergenceError:
        raise
    except ValueError as refusal:
        result = replace(leading, notes=(f"No forecast of the bias: {refusal}.",))
    if (
        isinstance(model, QLearning)
        and not model.is_kinked
        and model.dimension <= _LARGEST_LINEARIZED
    ):
        linear = stationary_moments(model, leading.stepsize)
        note = "The linearised variance ignores flips of the greedy action."
        return replace(result, variance=linear.covariance.diagonal(), notes=(*result.notes, note))
    return result

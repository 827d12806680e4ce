"""The bias at a practical stepsize, without simulating."""

from typing import Any

from satheory.core.arrays import Array
from satheory.models.additive import Additive
from satheory.models.base import Model, require_model
from satheory.models.fields import AffineField
from satheory.models.linear import LinearSA
from satheory.models.q_learning import LinearizedQLearning, QLearning
from satheory.noise.gaussian import Gaussian
from satheory.theory.bias import smooth_bias
from satheory.theory.closure import LARGEST_CORRELATED, QLearningClosure, kinked_closure
from satheory.theory.moments import stationary_bias


def forecast_bias(model: Model, stepsize: Any) -> Array:
    """Return E θ − θ* in the steady state at ``stepsize``, without simulating the recursion.

    - Linear models, with one timescale or two: exact.
    - Smooth models: the exact bias of the linearisation, plus the order-α term of the curvature.
      The error is O(α²).
    - Q-learning: a Gaussian closure, which sees near ties as well as ties. On random MDPs its
      median error in norm is a few percent, where the leading term αc is about 100% wrong.
      It overshoots where rewards are rare and the horizon long: by a third on FrozenLake with
      discount 0.99 at α = 0.2.
    - Other kinked models: √α times a Gaussian closure of the limit law's mean, which leaves out
      the terms of order α.

    Raises
    ------
    DivergenceError
        If the recursion, or a smooth model's linearisation, is unstable at ``stepsize``.

    Examples
    --------
    >>> from satheory import example
    >>> forecast_bias(example("skewed-scalar"), 0.1)
    array([0.0390625])
    >>> forecast_bias(example("tied-mdp"), 0.1)[:2].round(2)
    array([0.16, 0.16])
    """
    gain = float(require_model(model).gains(stepsize)[0])
    if isinstance(model, QLearning):
        return QLearningClosure(model, correlated=model.dimension <= LARGEST_CORRELATED).bias(gain)
    if model.is_kinked:
        return gain**0.5 * kinked_closure(model)[0]
    if is_linear(model):
        return stationary_bias(model, stepsize)
    linear = linear_stand_in(model)
    return stationary_bias(linear, stepsize) + gain * (smooth_bias(model) - smooth_bias(linear))


def is_linear(model: Model) -> bool:
    """Return whether the model's moments are those that the exact solver finds."""
    is_affine = isinstance(model, Additive) and isinstance(model.field, AffineField)
    return is_affine or isinstance(model, LinearSA | LinearizedQLearning)


def linear_stand_in(model: Model) -> Model:
    """Return a linearisation with exact moments: of the mean alone, if outcomes have none."""
    if isinstance(model.noise, Gaussian):
        return model.tangent()
    has_slopes = getattr(model, "has_smooth_operator", True)
    return model.linearized() if has_slopes else model.with_jacobian_drift()

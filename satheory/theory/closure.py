"""Gaussian closures: treat the iterate as Gaussian, and make its moments agree with themselves."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from satheory.core.arrays import Array, Sparse
from satheory.core.errors import OutsideTheoryError
from satheory.core.linalg import Solver, covariance_factor, symmetrized
from satheory.models.base import Model
from satheory.models.q_learning import QLearning
from satheory.theory.bias import smooth_bias
from satheory.theory.linearization import q_learning_dynamics
from satheory.theory.lyapunov import solve_lyapunov
from satheory.theory.maxima import Maxima, gaussian_maxima
from satheory.theory.stationary import SteadyState
from satheory.theory.sylvester import SchurForm, solve_sylvester

LARGEST_CORRELATED = 800
"""The most pairs for which the closure keeps the correlations between them."""

_TOLERANCE = 1e-3
_MOST_ROUNDS = 30
_UNDAMPED_ROUNDS = 8
_QUADRATURE_POINTS = 2**12


class QLearningClosure:
    """Q-learning with each max replaced by its best linear predictor under a Gaussian q.

    Each round takes the predictor under the current mean and covariance, then that linear
    model's mean and covariance. The mean is exact. The covariance is that of pairs drawn
    independently, which forecasts as well as the exact one and needs one Lyapunov solve.
    Each max is corrected for skewness, which halves the error on FrozenLake.

    Parameters
    ----------
    correlated
        If false, each pair keeps only its variance and the chain's memory acts to first order in
        α. That doubles the error and needs no dense matrix.
    """

    def __init__(self, model: QLearning, *, correlated: bool) -> None:
        self.model, self.correlated = model, correlated
        state = np.repeat(np.arange(len(model.states)), np.diff(model.first_pair))
        self._ranking = np.lexsort((model.gaps, state))

    def bias(self, stepsize: float) -> Array:
        """Return the mean of q − q* at which the rounds settle."""
        model, d = self.model, self.model.dimension
        if stepsize > 1:
            raise ValueError(
                f"the forecast for Q-learning covers stepsizes up to 1, not {stepsize:g}"
            )
        mean = np.zeros(d)
        if not model.noise_variances.any():
            return mean
        own, third = self._own_cumulants(stepsize, np.zeros(len(model.states)))
        covariance = np.diag(own) if self.correlated else sparse.diags_array(own).tocsr()
        negligible = 1e-9 * np.sqrt(stepsize * own.sum())
        for round_ in range(_MOST_ROUNDS):
            maxima = gaussian_maxima(
                mean - model.gaps, covariance, model.first_pair, self._ranking, third
            )
            policy = model.field.policy_matrix(maxima.weights)
            offsets = maxima.mean - policy @ mean
            change = self._mean(stepsize, maxima.weights, offsets) - mean
            if round_ and np.linalg.norm(change) <= _TOLERANCE * np.linalg.norm(mean) + negligible:
                return mean + change
            share = 1.0 if round_ < _UNDAMPED_ROUNDS else 0.5
            mean = mean + share * change
            own, third = self._own_cumulants(stepsize, policy @ mean + offsets)
            updated = self._covariance(stepsize, maxima, own, covariance)
            covariance = covariance + share * (updated - covariance)
        raise _unsettled()

    def _own_cumulants(self, stepsize: float, values: Array) -> tuple[Array, Array]:
        """Return cumulants 2 and 3 of each pair's moving average of targets, given v − v*."""
        model = self.model
        target = model.td_error + model.bootstrap * values[model.noise.successor]
        centred = target - model.expected(target)[model.pair]
        return (
            stepsize / (2 - stepsize) * model.expected(centred**2),
            stepsize**2 / (3 - 3 * stepsize + stepsize**2) * model.expected(centred**3),
        )

    def _mean(self, stepsize: float, weights: Array, offsets: Array) -> Array:
        model = self.model
        if self.correlated:
            dynamics = q_learning_dynamics(model.linearized(weights), offsets=offsets)
            return SteadyState(dynamics, model.gains(stepsize), tolerance=1e-6).bias
        policy = model.field.policy_matrix(weights)
        values = Solver(sparse.eye_array(len(offsets)) - policy @ model.backup).solve(offsets)
        return model.backup @ values + stepsize * self._memory_bias

    @cached_property
    def _memory_bias(self) -> Array:
        return smooth_bias(self.model.linearized())

    def _covariance(
        self, stepsize: float, maxima: Maxima, own: Array, covariance: Array | Sparse
    ) -> Array | Sparse:
        """Solve LV + VLᵀ + α diag(ν E δ²) = 0, with the TD error δ under ``covariance``."""
        model, following = self.model, self.model.noise.successor
        policy = model.field.policy_matrix(maxima.weights)
        with_values = policy @ covariance
        value_variance = (policy * with_values).sum(axis=1) + maxima.rest_variance
        if not self.correlated:
            inherited = model.backup.power(2) @ value_variance / 2
            return sparse.diags_array(own + inherited).tocsr()
        spread = own * (2 - stepsize) / stepsize
        spread += model.expected(model.bootstrap**2 * value_variance[following])
        spread += covariance.diagonal() - 2 * (model.backup * with_values.T).sum(axis=1)
        # The QR algorithm keeps the digits of rarely visited pairs when they come last.
        order = np.argsort(-model.visitation)
        form = SchurForm.of(model.field.policy_drift(maxima.weights)[order][:, order].toarray())
        forcing = np.diag((stepsize * model.visitation * spread)[order])
        back = np.argsort(order)
        return symmetrized(solve_sylvester(form, form, forcing))[np.ix_(back, back)]


def kinked_closure(model: Model) -> tuple[Array, Array]:
    """Return E Y and the mean Jacobian of the drift of dY = (H(Y) − Y)dt + dW, for a Gaussian Y."""
    from scipy.stats import qmc

    field, sigma, d = model.tangent().mean_field, model.noise_covariance, model.dimension
    mean = np.zeros(d)
    if not sigma.any():
        return mean, -np.eye(d)
    uniform = qmc.Sobol(d, rng=0).random(_QUADRATURE_POINTS)
    normals = ndtri(np.vstack([uniform, 1 - uniform]))
    points, steps = np.zeros((1, d)), np.ones(d)
    for round_ in range(_MOST_ROUNDS):
        slopes = [(field(points + h) - field(points - h)).mean(axis=0) for h in np.diag(steps)]
        drift = np.transpose(slopes) / (2 * steps)
        change = np.linalg.solve(drift, -field(points).mean(axis=0))
        factor = covariance_factor(solve_lyapunov(drift, sigma))
        sizes = np.linalg.norm(factor, axis=1) + np.abs(mean)
        if round_ > 1 and (np.abs(change) <= _TOLERANCE * sizes + 1e-12 * sizes.max()).all():
            return mean + change, drift
        mean = mean + change * (1.0 if round_ < _UNDAMPED_ROUNDS else 0.5)
        points = mean + normals[:, : factor.shape[1]] @ factor.T
        steps = 0.1 * np.where(sizes > 0, sizes, sizes.max())
    raise _unsettled()


def _unsettled() -> OutsideTheoryError:
    return OutsideTheoryError(
        f"the Gaussian closure did not settle in {_MOST_ROUNDS} rounds, so the steady state is "
        "far from Gaussian; measure the bias with estimate_bias"
    )

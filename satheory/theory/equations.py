"""The linear maps x ← x + 𝓖x that move split moments one step, and their solution by GMRES."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from satheory.core.arrays import Array
from satheory.theory.dynamics import Dynamics
from satheory.theory.flow import along_states
from satheory.theory.gmres import gmres_cycle
from satheory.theory.sylvester import SchurForm, balancing_units, solve_sylvester

FULL_ACCURACY = 1e-13
MOST_ITERATIONS = 1600
BASIS_ENTRIES = 10**8
"""The most numbers in a Krylov basis."""

_ACCEPTABLE = 1e-8
_LIGHTEST_WEIGHT = 1e-8
_LONGEST_CYCLE = 400


class MomentMap(ABC):
    """One step of a moment ``[z, i, j]`` of ``dynamics``, whose rows i move with ``gains``."""

    def __init__(self, dynamics: Dynamics, gains: Array) -> None:
        self.dynamics, self.flow, self.gains = dynamics, dynamics.flow, gains
        self.mean_step = gains[:, None] * dynamics.drift
        self.state_weights = np.maximum(self.flow.law, _LIGHTEST_WEIGHT)[:, None, None]

    @abstractmethod
    def _increment(self, moment: Array) -> Array:
        """Return the part of a step that is not the chain's own mixing."""

    @abstractmethod
    def _mean_solver(self, shift: float) -> Callable[[Array], Array]:
        """Return (shift − 𝓖)⁻¹ on totals, as if every outcome had the mean drift."""

    @property
    @abstractmethod
    def units(self) -> Array:
        """The unit of each entry ``[i, j]`` in which the drift is balanced."""

    def __call__(self, parts: Array) -> Array:
        """Return 𝓖x."""
        flow = self.flow
        deviations = flow.deviations(parts)
        mixing = along_states(flow.generator, deviations)
        deviations += flow.shares(parts[flow.total_row])
        change = self._increment(deviations)
        total = change.sum(axis=0)
        change -= mixing
        change -= flow.shares(total)
        change[flow.total_row] = total
        return change

    def solve(
        self,
        forcing: Array,
        *,
        shift: float = 0.0,
        tolerance: float = FULL_ACCURACY,
        guess: Array | None = None,
        iterations: int = MOST_ITERATIONS,
    ) -> tuple[Array, float]:
        """Solve (shift − 𝓖)x = forcing, and return x with its relative residual.

        The residual is taken after preconditioning, so it is on the scale of the error. Rounding
        may hold it above ``tolerance``; above 1e-8 as well, the solve has failed.
        """
        precondition = self._preconditioner(shift)

        def weighted_image(vector: Array) -> Array:
            x = vector.reshape(forcing.shape) * weights
            image = precondition(self(x) - shift * x if shift else self(x))
            image /= weights
            return np.negative(image, out=image).ravel()

        def residual_at(x: Array) -> Array:
            return precondition(forcing + self(x) - shift * x)

        x = np.zeros_like(forcing) if guess is None else guess
        residual = precondition(forcing) if guess is None else residual_at(x)
        if not residual.any():
            return x, 0.0
        cycle = min(x.size, iterations, _LONGEST_CYCLE, max(8, BASIS_ENTRIES // x.size))
        error, weights = np.inf, self._weights(x + residual)
        for _ in range(min(iterations // cycle, 40)):
            target = tolerance / 2 * _norm((x + residual) / weights)
            step, finished = gmres_cycle(
                weighted_image, (residual / weights).ravel(), target, cycle
            )
            x = x + step.reshape(x.shape) * weights
            residual, weights = residual_at(x), self._weights(x)
            previous, error = error, _norm(residual / weights) / _norm(x / weights)
            if error <= tolerance or not error < previous * (0.5 if finished else 0.98):
                break
        error = min(error, _norm(residual / self.units) / _norm(x / self.units))
        if not error <= max(tolerance, _ACCEPTABLE):
            raise np.linalg.LinAlgError(
                f"the moment equation did not converge at stepsize {self.gains.max():g}: its "
                f"relative residual stays at {error:.2g}. Try a smaller stepsize, or simulate"
            )
        return x, error

    def _preconditioner(self, shift: float) -> Callable[[Array], Array]:
        # Where the chain mixes more slowly than the recursion forgets, forgetting takes over.
        forgetting = float(np.median(np.abs(self.mean_step.diagonal())))
        on_deviations, on_total = self.flow.resolvent(shift + forgetting), self._mean_solver(shift)
        row = self.flow.total_row

        def precondition(parts: Array) -> Array:
            solution = on_deviations(parts)
            solution[row] = on_total(parts[row])
            return solution

        return precondition

    def _weights(self, parts: Array) -> Array:
        """Return each entry's likely size, so that small coordinates get their own digits."""
        share = self.state_weights.copy()
        share[self.flow.total_row] = 1
        sizes = (np.abs(parts) / share).max(axis=0) / self.units
        sizes /= sizes.max()
        weights = share * np.outer(sizes.max(axis=1), sizes.max(axis=0))
        return np.maximum(weights, _LIGHTEST_WEIGHT) * self.units


class FirstMomentMap(MomentMap):
    """X ← (I + DA_e)X, for any number of columns."""

    def _increment(self, moment: Array) -> Array:
        change = self.dynamics.push(moment)
        change *= self.gains[:, None]
        return change

    def _mean_solver(self, shift: float) -> Callable[[Array], Array]:
        regular = (shift * np.eye(len(self.gains)) - self.mean_step) / self.gains[:, None]
        return (np.linalg.inv(regular) / self.gains).__matmul__

    @cached_property
    def units(self) -> Array:
        return balancing_units(self.dynamics.drift)[:, None]


class SecondMomentMap(MomentMap):
    """S ← (I + D₁A_e)S(I + D₂A_e)ᵀ, for two stepsizes on the same data."""

    def __init__(self, dynamics: Dynamics, gains: Array, column_gains: Array) -> None:
        super().__init__(dynamics, gains)
        self.column_gains = column_gains
        self._left = self._right = SchurForm.of(self.mean_step)
        if not np.array_equal(gains, column_gains):
            self._right = SchurForm.of(column_gains[:, None] * dynamics.drift)

    def _increment(self, moment: Array) -> Array:
        return self.dynamics.second_increment(moment, self.gains, self.column_gains)

    def _mean_solver(self, shift: float) -> Callable[[Array], Array]:
        return lambda total: solve_sylvester(self._left, self._right, total, shift)

    @cached_property
    def units(self) -> Array:
        units = balancing_units(self.dynamics.drift)
        return np.outer(units, units)


def _norm(x: Array) -> float:
    return float(np.linalg.norm(x.ravel()))

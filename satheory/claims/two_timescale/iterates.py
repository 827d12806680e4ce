"""Exact moments of the slow and the fast iterate, and their check by simulation."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from satheory.checks.check import Check
from satheory.checks.comparison import check_equal
from satheory.checks.errors import mean_with_error
from satheory.claims import hypotheses
from satheory.claims.endings import NotApplicable
from satheory.claims.lab import STANDARD_RUN, Lab, steady_state_updates
from satheory.claims.two_timescale.corner import largest_pair, quickest_pair
from satheory.core.arrays import Array
from satheory.models.base import Model
from satheory.models.linear import TwoTimescaleSA
from satheory.theory.linearization import dynamics_of
from satheory.theory.stationary import SteadyState
from satheory.theory.timescales import timescales

Pair = Any
"""A stepsize (α, β)."""

_ROUNDING = 1e-12
_DRAWS = 24_000


class Iterates:
    """The steady states of a model that meets the two-timescale paper's Assumptions 1 to 3.

    A part is "x" or "y", each less its root, or "ȳ" = y − y*(x). A moment that is within rounding
    error of zero is returned as zero, so that no order is ever fitted to rounding.

    Examples
    --------
    >>> from satheory import example
    >>> Iterates(example("two-timescale-2x2")).bias("x", (0.0003, 0.02)).round(10)
    array([0.00820351])
    """

    def __init__(self, model: Model) -> None:
        if not isinstance(model, TwoTimescaleSA):
            raise NotApplicable("a two-timescale linear model")
        hypotheses.aperiodic(model)
        self.model = model
        slow, fast = np.split(np.eye(model.dimension), [model.n_slow])
        self.readouts = {"x": slow, "y": fast, "ȳ": fast - timescales(model).settling @ slow}
        self._dynamics = dynamics_of(model)
        self._states: dict[tuple[float, ...], SteadyState] = {}

    @cached_property
    def corner(self) -> Array:
        """The largest pair (α, β) of every sweep."""
        return largest_pair(self.model)

    @cached_property
    def simulated_pair(self) -> Array:
        """Where exact moments meet a simulation: they hold at any pair, so at a cheap one."""
        return quickest_pair(self.model, self.corner)

    @cached_property
    def reach(self) -> Array:
        """How far noise of its usual size, if it lasted, could move each coordinate."""
        sizes = np.sqrt(self.model.noise.stationary @ self.model.equilibrium_noise**2)
        return np.abs(np.linalg.inv(self.model.drift)) @ sizes

    def with_noise_of(self, part: str) -> "Iterates":
        """Return the same recursion with σ_y = 0 (``part`` "x") or σ_x = 0 ("y"), and root 0."""
        model = self.model
        kept = model.equilibrium_noise * self.readouts[part].sum(axis=0)
        other = Iterates(TwoTimescaleSA(model.A, kept, model.noise, model.n_slow))
        other.corner = self.corner
        return other

    def moments(self, pair: Pair) -> SteadyState:
        """Return the steady state of (x, y), whose moments are solved once, on first use."""
        if (key := tuple(pair)) not in self._states:
            self._states[key] = SteadyState(self._dynamics, self.model.gains(pair))
        return self._states[key]

    def bias(self, part: str, pair: Pair) -> Array:
        """Return the part's stationary mean."""
        return self.mean_of(part, self.moments(pair).bias, pair)

    def variance(self, part: str, pair: Pair) -> float:
        """Return the trace of the part's stationary covariance."""
        return self.trace_of(part, self.moments(pair).covariance)

    def mean_square(self, part: str, pair: Pair) -> float:
        """Return the part's stationary E‖·‖²."""
        return self.variance(part, pair) + float(np.sum(self.bias(part, pair) ** 2))

    def mean_of(self, part: str, vector: Array, pair: Pair) -> Array:
        """Return the part of a vector that is made of biases at stepsizes near ``pair``."""
        readout = self.readouts[part]
        values, usual = readout @ vector, np.abs(readout) @ self.reach * pair[1] / self.corner[1]
        return np.where(np.abs(values) > _ROUNDING * usual, values, 0)

    def trace_of(self, part: str, matrix: Array) -> float:
        """Return the trace of the part's block of a second moment of (x, y)."""
        readout, sizes = self.readouts[part], np.abs(self.readouts[part])
        values = np.diagonal(readout @ matrix @ readout.T)
        rounding = _ROUNDING * (sizes @ np.sqrt(np.abs(matrix.diagonal()))) ** 2
        return float(values[values > rounding + (_ROUNDING * sizes @ self.reach) ** 2].sum())


def affordable(updates: float, lab: Lab, quantity: str) -> bool:
    """Whether a cross-check fits in a standard run; if not, a note says that it was left out."""
    if updates > STANDARD_RUN and not lab.full_size:
        lab.note(f"{quantity}: exact only, since a simulation needs {updates:.1e} updates.")
        return False
    return True


def check_against_simulation(iterates: Iterates, lab: Lab, parts: str) -> Iterator[Check]:
    """Compare each part's exact stationary E‖·‖² with a simulation."""
    model, pair = iterates.model, iterates.simulated_pair
    if not affordable(steady_state_updates([model], [pair], _DRAWS, 0.5), lab, "Second moments"):
        return
    draws = lab.steady_state([model], [pair], draws=_DRAWS)[0] * np.sqrt(model.gains(pair))
    for part in parts:
        if exact := iterates.mean_square(part, pair):
            squares = np.sum((draws @ iterates.readouts[part].T) ** 2, axis=-1)
            value, error = mean_with_error(squares.mean(axis=2))
            name = f"simulated mean square of {part}"
            yield check_equal(value[0], exact, standard_errors=error[0], name=name)

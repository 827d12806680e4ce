"""A measurement of the bias in progress: its burn-in, its stages and their pooled error."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

import numpy as np

from satheory.core.arrays import Array, Seed, as_array, require_shape
from satheory.core.errors import DivergenceError, OutOfReachError
from satheory.models.base import Model
from satheory.models.linear import LinearSA
from satheory.models.q_learning import QLearning
from satheory.simulation.bias_estimate import BiasEstimate
from satheory.simulation.controls import Controls, LinearControls, NoiseControls
from satheory.simulation.engine import thread_count
from satheory.simulation.q_controls import QLearningControls
from satheory.simulation.sampling import Streams
from satheory.simulation.simulate import as_stepsizes, record
from satheory.simulation.steady import relaxation_steps
from satheory.theory.moments import stationary_bias

REPLICAS = 64
BURN_IN_TIMES = 9
"""The shortest burn-in, in relaxation times."""

_STUDENT_WIDENING = 1.999 / 1.960
"""Student's 97.5% point on 62 degrees of freedom over the normal's: ±1.96 errors then cover 95%."""

_PILOT_REPLICAS, _PILOT_DRAWS = 8, 64
_FORGOTTEN = 1e-3
_MOST_DOUBLINGS = 8
_FASTEST_STEP_SECONDS = 2e-9


class BiasStudy:
    """Independent stages of simulation, pooled in proportion to their lengths."""

    def __init__(
        self,
        model: Model,
        stepsizes: Any,
        weights: Any,
        rng: Seed,
        executor: Executor | None,
        time_limit: float,
    ) -> None:
        self.model, self.stepsizes = model, as_stepsizes([model], stepsizes)
        count = len(self.stepsizes)
        self.weights = None if weights is None else np.atleast_2d(as_array(weights, "weights"))
        self._rows = np.eye(count) if self.weights is None else self.weights
        require_shape(self._rows, (len(self._rows), count), "weights", "weights[row, stepsize]")
        self._generator, self._executor = np.random.default_rng(rng), executor
        self.length = self.steps = self.burn_in = self.shortest_stage = 0
        self._sums = np.zeros((2, count, REPLICAS, model.dimension))
        self._controls: Controls | None = None
        if isinstance(model, QLearning) and not model.td_error.any() and self.stepsizes.max() <= 1:
            return  # Without noise at q*, the steady state is q* itself.
        if isinstance(model, LinearSA):
            for stepsize in self.stepsizes:
                stationary_bias(model, stepsize)  # Refuses a stepsize of infinite variance.
        kind: type[Controls] = (
            QLearningControls
            if isinstance(model, QLearning)
            else LinearControls
            if isinstance(model, LinearSA)
            else NoiseControls
        )
        self._controls = kind(model, self.stepsizes, self._pilot(time_limit))
        self._controls.measure(Streams.start(model.noise, 1, 0), 0, 1, None)  # Compiles, untimed.
        self.shortest_stage = self.burn_in

    def _pilot(self, time_limit: float) -> Array:
        """Lengthen the burn-in until two starts on the same data meet; return steady draws."""
        model, root = self.model, self.model.fixed_point
        relaxation = max(relaxation_steps(model, stepsize) for stepsize in self.stepsizes)
        seed = self._generator.integers(2**63)
        for doubling in range(_MOST_DOUBLINGS):
            self.burn_in = BURN_IN_TIMES * relaxation << doubling
            least = 2 * self.burn_in * REPLICAS
            seconds = (
                least * _FASTEST_STEP_SECONDS / (REPLICAS if self._executor else thread_count())
            )
            if seconds > time_limit:
                raise OutOfReachError(
                    f"the steady state is out of reach: the smallest stepsize relaxes in "
                    f"{relaxation << doubling:.1e} steps, so any estimate needs {least:.1e} steps, "
                    f"or at least {duration(seconds)}"
                )
            stops = self.burn_in + -(-self.burn_in // _PILOT_DRAWS) * np.arange(_PILOT_DRAWS)
            errors = self._iterates(stops, seed, root) - root
            nudge = errors.std(axis=(1, 2))
            apart = self._iterates(stops[:1], seed, root + nudge)[:, :, 0] - root - errors[:, :, 0]
            left = np.abs(apart).mean(axis=1) - _FORGOTTEN * nudge
            if (
                left <= 1e-3 * _FORGOTTEN * nudge.max(axis=1, keepdims=True) + 1e-12 * abs(root)
            ).all():
                return errors.reshape(len(errors), -1, model.dimension)
        raise DivergenceError(
            f"at stepsize {self.stepsizes[left.max(axis=1).argmax()]} the iterates still remember "
            f"their start after {self.burn_in:,} steps, so they seem to have no steady state"
        )

    def _iterates(self, stops: Any, seed: Any, start: Array) -> Array:
        arguments = self.stepsizes, stops, _PILOT_REPLICAS, seed, start, self._executor, stops[-1]
        return record([self.model], *arguments)[0][0]

    def extend(self, length: int) -> None:
        """Run one more stage, averaging over ``length`` steps of each replica."""
        if self._controls is not None:
            streams = Streams.start(self.model.noise, REPLICAS, self._generator)
            measured = self._controls.measure(streams, self.burn_in, length, self._executor)
            self._sums += length * np.array(measured)
            self.length += length
            self.steps += REPLICAS * (self.burn_in + length)

    def _replicates(self) -> Array:
        """Subtract from each estimate the multiple of its control that leaves least variance."""
        estimates, controls = self._sums / max(self.length, 1)
        centred = controls - controls.mean(axis=1, keepdims=True)
        size = np.maximum((centred**2).sum(axis=1, keepdims=True), np.finfo(float).tiny)
        multiple = (centred * estimates).sum(axis=1, keepdims=True) / size
        # Theory puts the multiple between 0 and 1; far outside, it fits a few rare events.
        return np.tensordot(self._rows, estimates - np.clip(multiple, 0, 1.5) * controls, 1)

    def _errors(self) -> tuple[Array, Array, Array]:
        """Return the parts of the error that fall like 1/√n, like 1/n, and not at all."""
        spread = _STUDENT_WIDENING * self._replicates().std(axis=1, ddof=2) / np.sqrt(REPLICAS)
        if self._controls is None:
            return spread, spread, spread
        unseen = np.abs(self._rows) @ self._controls.floor / (self.length * REPLICAS)
        return spread, unseen, np.abs(self._rows) @ self._controls.rounding

    def length_for(self, tolerance: float) -> float:
        """Return the steps of each replica that should just meet ``tolerance``."""
        spread, unseen, rounding = self._errors()
        if rounding.max() > 0.9 * tolerance:
            raise OutOfReachError(
                f"a tolerance of {tolerance:g} is out of reach at any cost: rounding error alone "
                f"is {rounding.max():.2g}"
            )
        room = tolerance**2 - rounding**2
        factor = (spread**2 + np.sqrt(spread**4 + 4 * room * unseen**2)) / (2 * room)
        return 1.01 * self.length * float(factor.max())

    def estimate(self) -> BiasEstimate:
        replicates = self._replicates()
        return BiasEstimate(
            stepsizes=self.stepsizes,
            weights=self.weights,
            labels=self.model.labels,
            value=replicates.mean(axis=1),
            standard_error=np.linalg.norm(self._errors(), axis=0),
            steps=self.steps,
            burn_in=self.burn_in,
            _replicates=replicates,
        )


def duration(seconds: float) -> str:
    """Return a time in the largest unit that it fills twice."""
    for unit, size in ("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} seconds"

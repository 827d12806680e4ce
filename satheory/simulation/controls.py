"""Control variates: quantities of known mean zero that track the error of a tail average."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from typing import Any

import numpy as np

from satheory.core.arrays import Array, dense
from satheory.models.base import Model
from satheory.models.linear import LinearSA
from satheory.noise.gaussian import Gaussian
from satheory.simulation.engine import run_programs
from satheory.simulation.programs import Program, affine_program, program_for
from satheory.simulation.sampling import Streams, normals_per_step
from satheory.simulation.steady import relaxation_steps

_PROBES = 4096


class Controls(ABC):
    """Measures a model's bias at ``stepsizes``, with a control for each coordinate.

    ``pilot[stepsize, draw, coordinate]`` holds draws of θ − θ* that are independent of the
    measurements. They only tune the controls, whose mean is zero whatever they are.

    Attributes
    ----------
    floor
        What one excursion too rare to be seen could add to a sum of iterates. Divided by the
        steps, it keeps a standard error honest when the replicas happen to agree.
    rounding
        The error that no number of steps removes.
    """

    def __init__(self, model: Model, stepsizes: Array, pilot: Array) -> None:
        self.model, self.stepsizes = model, stepsizes
        self.gains = np.array([model.gains(stepsize) for stepsize in stepsizes])
        self.floor = np.zeros_like(self.gains)
        self.rounding = 1e-14 * (np.abs(model.fixed_point) + pilot.std(axis=1))
        self.prepare(pilot)

    @abstractmethod
    def prepare(self, pilot: Array) -> None:
        """Tune the controls."""

    @abstractmethod
    def program(self, lanes: int) -> Program:
        """Return the recursion that accumulates the controls."""

    @abstractmethod
    def measure(
        self, streams: Streams, burn_in: int, length: int, executor: Executor | None
    ) -> tuple[Array, Array]:
        """Return unbiased estimates and their controls, ``[stepsize, replica, coordinate]``."""

    def run(
        self,
        gains: Array,
        start: Any,
        streams: Streams,
        burn_in: int,
        length: int,
        executor: Executor | None,
        program_at: Any = None,
    ) -> tuple[Array, Array]:
        """Return the state at both ends of the averaging window, and its mean over the window."""
        stops, origin = np.array([burn_in, burn_in + length]), np.broadcast_to(start, gains.shape)
        ends, sums = run_programs(
            program_at or self.program, self.model.noise, streams, gains, origin, stops, 1, executor
        )
        return ends, sums[:, :, 1] / length


class LinearControls(Controls):
    """Uses the chain's Poisson equation to remove every martingale from a linear model's average.

    With Â the Poisson solution for A, stationarity gives E u = −L⁻¹ E[Â(z′)(u′ − u)]. The
    right-hand side moves by only O(α) a step.
    """

    model: LinearSA

    def prepare(self, pilot: Array) -> None:
        model, noise, d = self.model, self.model.noise, self.model.dimension
        poisson = noise.poisson((noise.emission @ model.A.reshape(-1, d * d)).reshape(-1, d, d))
        lift = -np.linalg.solve(model.drift, poisson)[noise.successor]
        affine = np.concatenate([model.equilibrium_noise[..., None], model.A], axis=2)
        # Each timescale has its own accumulator, which steps by that timescale's stepsize.
        self._leaders = [0, getattr(model, "n_slow", 0)][: model.timescales]
        blocks = np.split(np.arange(d), self._leaders[1:])
        tallies = [lift[:, :, block] @ affine[:, block] for block in blocks]
        self._expected = np.array([noise.stationary @ tally[..., 0] for tally in tallies])
        for tally in tallies:
            tally[..., 0] = 0
        self._table = np.concatenate([affine, *tallies], axis=1)

    def program(self, lanes: int) -> Program:
        return affine_program(self._table[..., 0], self._table[..., 1:], lanes)

    def measure(
        self, streams: Streams, burn_in: int, length: int, executor: Executor | None
    ) -> tuple[Array, Array]:
        d, rates = self.model.dimension, self.gains[:, self._leaders]
        gains = np.hstack([self.gains, np.repeat(rates, d, axis=1)])
        ends, means = self.run(gains, 0, streams, burn_in, length, executor)
        tallied = (ends[:, :, 1, d:] - ends[:, :, 0, d:]).reshape(*means.shape[:2], -1, d)
        estimate = tallied.sum(axis=2) / length + (rates @ self._expected)[:, None]
        return estimate, estimate - means[..., :d]


class NoiseControls(Controls):
    """For any model: the average that a linear drift would have given to the same noise.

    The drift is the least-squares fit to the mean field over the pilot, so a kink needs no care.
    """

    def prepare(self, pilot: Array) -> None:
        model = self.model
        self._inverses = []
        for k, errors in enumerate(pilot):
            field = model.mean_field(model.fixed_point + errors)
            centred = field - field.mean(axis=0), errors - errors.mean(axis=0)
            self._inverses.append(np.linalg.lstsq(*centred, rcond=1e-10)[0])
            self.floor[k] = errors.std(axis=0) * relaxation_steps(model, self.stepsizes[k])
        if isinstance(model.noise, Gaussian):
            self._normals = normals_per_step(model.noise)
            self._offsets, self._loadings = (
                np.zeros((1, self._normals)),
                np.eye(self._normals)[None],
            )
            self._noise_map = self._regressed_noise()
        else:
            self._normals, h = 0, dense(model.equilibrium_noise)
            self._offsets, self._loadings = h - model.noise.stationary @ h, np.zeros((*h.shape, 0))
            self._noise_map = np.eye(model.dimension)

    def program(self, lanes: int) -> Program:
        return affine_program(self._offsets, self._loadings, lanes, self._normals)

    def _both(
        self, streams: Streams, burn_in: int, length: int, executor: Executor | None
    ) -> tuple[Array, Array, Array]:
        """Return the means over the window of u, of the direction g, and of the noise."""
        model, window = self.model, (streams, burn_in, length, executor)
        ends, means = self.run(
            self.gains, model.fixed_point, *window, lambda lanes: program_for(model, lanes)
        )
        tally = self.run(np.ones((1, self._offsets.shape[1])), 0, *window)[0][0]
        directions = (ends[:, :, 1] - ends[:, :, 0]) / (length * self.gains[:, None])
        return means - model.fixed_point, directions, (tally[:, 1] - tally[:, 0]) / length

    def _regressed_noise(self) -> Array:
        """Return the best linear map from the standard normals to g(·, θ*), from single steps."""
        streams = Streams.start(self.model.noise, _PROBES + 8 * self._normals, 0)
        _, directions, normals = self._both(streams, 0, 1, None)
        return np.linalg.lstsq(normals, directions[0])[0]

    def measure(
        self, streams: Streams, burn_in: int, length: int, executor: Executor | None
    ) -> tuple[Array, Array]:
        errors, directions, noise = self._both(streams, burn_in, length, executor)
        return errors, (directions - noise @ self._noise_map) @ np.array(self._inverses)

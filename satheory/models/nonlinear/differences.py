"""Limits of difference quotients, with their error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satheory.core.arrays import Array
from satheory.models.nonlinear.homogeneous import probe_directions
from satheory.models.nonlinear.tape import EPSILON

_SHRINKAGE = 2.0
_MOST_COLUMNS = 6


@np.errstate(all="ignore")
def limit_at_zero(
    quotient: Callable[[float], tuple[Array, Array]], *, power: int, halvings: int, enough: float
) -> tuple[Array, Array]:
    """Return the limit of q(t) = q₀ + q₁t^power + q₂t^(2·power) + … as t ↓ 0, and its error.

    ``quotient(t)`` returns q(t) and a bound on its noise, for t = 1, 1/2, 1/4, …. Each entry takes
    the value of Richardson's table that agrees best with its neighbours. The halving stops once
    every error is within ``enough`` of the largest entry, or as small as the noise allows.
    """
    previous: list[Array] = []
    best, least = np.zeros(()), np.full((), np.inf)
    for halving in range(halvings):
        value, noise = quotient(_SHRINKAGE**-halving)
        row = [value]
        for column, above in enumerate(previous[:_MOST_COLUMNS], start=1):
            row.append(row[-1] + (row[-1] - above) / (_SHRINKAGE ** (power * column) - 1))
            error = np.maximum(abs(row[-1] - row[-2]), abs(row[-1] - above)) + 4 * noise
            best, least = np.where(error < least, row[-1], best), np.fmin(error, least)
        if halving > 1 and (least <= np.maximum(enough * np.abs(best).max(), 8 * noise)).all():
            break
        previous = row
    return best, least


def parallelograms(dimension: int) -> Array:
    """Return five equal groups of directions: y, z, y + z, y − z and −y."""
    y, z = np.random.default_rng(0).standard_normal((2, 6, dimension))
    return np.vstack([y, z, y + z, y - z, -y])


def is_quadratic(values: Array, error: Array | float = 0.0) -> bool:
    """Whether ``values[direction, ...]`` along `parallelograms` are those of quadratic forms."""
    if not np.isfinite(values).all():
        return False
    y, z, plus, minus, opposite = np.split(values, 5)
    slack = 1e-7 * np.abs(values).max(axis=0) + 8 * error
    return bool(((abs(plus + minus - 2 * y - 2 * z) <= slack) & (abs(y - opposite) <= slack)).all())


@dataclass(frozen=True, eq=False)
class Differences:
    """One-sided derivatives at ``point`` of a function that can only be evaluated.

    ``function(points)`` returns ``[replicate, point, ..., i]``; replicates differ by sampling
    error. ``noise[i]`` bounds its other errors, and ``scale[j]`` is a moderate move of θ_j.
    """

    function: Callable[[Array], Array]
    point: Array
    scale: Array
    noise: Array

    def along(self, directions: Array, order: int) -> tuple[Array, Array]:
        """Return the derivative of this ``order`` along each direction, and its error."""
        lengths = np.abs(directions / self.scale).max(axis=1, keepdims=True)
        scaled = directions / np.where(lengths > 0, lengths, 1)
        _, first, copy = np.unique(
            (scaled / self.scale).round(14), axis=0, return_index=True, return_inverse=True
        )
        moves, here = scaled[first], self.function(self.point[None])

        def quotient(t: float) -> tuple[Array, Array]:
            near = self.function(self.point + t * moves)
            change = near - here
            if order == 2:
                change = self.function(self.point + 2 * t * moves) - near - change
            error = sampling_error(change) + order * (self.noise + 2 * EPSILON * abs(near[0]))
            return change.mean(axis=0) / t**order, error / t**order

        enough = 1e-10 if order == 1 else 1e-7
        value, error = limit_at_zero(quotient, power=1, halvings=40 // order, enough=enough)
        factor = (lengths**order).reshape(-1, *[1] * (value.ndim - 1))
        return value[copy] * factor, error[copy] * factor

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """The derivatives along the axes, ``[..., i, j]``, and their error."""
        columns, errors = (np.moveaxis(a, 0, -1) for a in self.along(np.eye(len(self.point)), 1))
        return np.where(abs(columns) > errors, columns, 0), errors

    @cached_property
    def is_kinked(self) -> bool:
        """Whether other directions contradict `slopes` as a Jacobian."""
        d, (jacobian, errors) = len(self.point), self.slopes
        probes = np.vstack([-np.eye(d), probe_directions(d, 4)]) * self.scale
        values, slack = (np.moveaxis(a, 0, -1) for a in self.along(probes, 1))
        slack = slack + (errors + 1e-9 * abs(jacobian)) @ abs(probes.T)
        return not (np.abs(values - jacobian @ probes.T) <= 4 * slack).all()

    @cached_property
    def is_twice_differentiable(self) -> bool:
        """Whether the second differences settle on a quadratic form."""
        if self.is_kinked:
            return False
        values, errors = self.along(parallelograms(len(self.point)) * self.scale, 2)
        slopes = np.abs(self.slopes[0]) @ self.scale
        largest, error = np.abs(values).max(axis=0), errors.max(axis=0)
        settled = error <= 0.05 * largest + 1e-3 * slopes + 1e3 * self.noise
        return bool(settled.all()) and is_quadratic(values, error)


def sampling_error(replicates: Array) -> Array:
    """Return four standard errors of the mean over the first axis; zero for a single replicate."""
    count = len(replicates)
    return 4 * replicates.std(axis=0) / np.sqrt(max(count - 1, 1))

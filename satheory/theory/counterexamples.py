"""Places far from the fixed point where a nonlinear model breaks a global assumption."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from satheory.core.arrays import Array
from satheory.core.errors import OutsideTheoryError
from satheory.models.nonlinear.homogeneous import probe_directions
from satheory.models.nonlinear.model import NonlinearSA
from satheory.models.nonlinear.roots import shown

_RADII = (0.3, 1, 3, 10, 100, 1e4, 1e6, 1e8)
_NO_OVERFLOW = 10
"""Within this radius a NaN is taken for a point outside the domain, and not for ∞/∞."""


def _shells(model: NonlinearSA) -> Iterator[tuple[float, Array]]:
    directions = probe_directions(model.dimension, 4)
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    directions *= np.linspace(1, 0.5, len(directions))[:, None]
    return ((radius, model.fixed_point + radius * directions) for radius in _RADII)


def _keeps_growing(sizes: list[float]) -> bool:
    """Whether slopes on the shells rise to the end, unlike those of one steep linear piece."""
    return (
        len(sizes) > 2 and sizes[-1] > 3 * sizes[-2] > 9 * sizes[-3] and sizes[-1] > 1e2 * sizes[0]
    )


@np.errstate(all="ignore")
def against_lipschitz(model: NonlinearSA) -> str | None:
    """Return why the sampled operator is not Lipschitz on the whole space, if that shows."""
    here, slopes = model.sampled_field(model.fixed_point), []
    for radius, points in _shells(model):
        changes = np.array([model.sampled_field(point) - here for point in points])
        undefined = np.isnan(changes).any(axis=(1, 2))
        if undefined.any() and radius <= _NO_OVERFLOW:
            return f"the operator is undefined at θ = {shown(points[np.argmax(undefined)])}"
        if not np.isfinite(changes).all():
            break
        slopes.append(float(np.abs(changes).max() / radius))
    return "the operator grows faster than linearly in θ" if _keeps_growing(slopes) else None


@np.errstate(all="ignore")
def against_contraction(model: NonlinearSA, mean: Any) -> str | None:
    """Return why no rescaling makes T a contraction, if that shows.

    A contraction has one fixed point, and Jacobians that are bounded and uniformly Hurwitz.
    ``mean`` is the model's `MeanField` or `Estimates`.
    """
    for root in mean.all_roots:
        if np.abs(root.point - mean.root.point).max() > 4 * mean.root.uncertainty.max():
            return f"T has another fixed point, at θ = {shown(root.point)}"
    usual, slopes = np.abs(mean.root.jacobian).max(axis=1), []
    for _, points in _shells(model):
        found = [mean.linearization(point, roughly=True) for point in points]
        if not all(np.isfinite(at.value).all() and np.isfinite(at.jacobian).all() for at in found):
            break
        for point, at in zip(points, found, strict=True):
            if _defect(at.jacobian, usual):
                with suppress(OutsideTheoryError):
                    if defect := _defect(mean.linearization(point).jacobian, usual):
                        return f"the mean field is {defect} at θ = {shown(point)}"
        slopes.append(max(np.abs(at.jacobian).max() for at in found))
    return "the mean field's slope grows without bound" if _keeps_growing(slopes) else None


def _defect(jacobian: Array, usual: Array) -> str | None:
    if (np.abs(jacobian).max(axis=1) <= 1e-13 * usual).any():
        return "flat"
    is_unstable = np.linalg.eigvals(jacobian).real.max() > 1e-5 * np.abs(jacobian).max()
    return "expanding" if is_unstable else None

"""The stepsize at which a moment of a linear recursion diverges."""

from contextlib import suppress

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from satheory.core.arrays import Array, as_positive
from satheory.core.errors import DivergenceError
from satheory.core.linalg import symmetrized
from satheory.models.base import Model
from satheory.theory.dynamics import Dynamics, MatrixDynamics
from satheory.theory.equations import FULL_ACCURACY, MOST_ITERATIONS, SecondMomentMap
from satheory.theory.linearization import dynamics_of, require_size

_FIRST_LOOK = 1e-5
_LIMIT_ACCURACY = 1e-10
_LARGEST_STEPSIZE = 1e100
_SINGULAR = 1e13
_PATIENCE = 30
_RADIUS_ACCURACY, _RESTARTS = 1e-12, 60


def stability_limit(model: Model, *, moment: int = 2, ratio: float | None = None) -> float:
    """Return the least stepsize at which E‖θ_t‖^moment can grow without bound.

    There the map S ← E[(I + DA)S(I + DA)ᵀ] on the chain's states reaches spectral radius one.
    Stepsizes are doubled from far below until one is unstable, so an unstable window that is
    narrower than a factor of two and lies between stable stepsizes can be missed.

    Parameters
    ----------
    model
        A linear model. For untied Q-learning the limit is that of its linearisation.
    moment
        2, or 4: error bars on a variance need the fourth moment.
    ratio
        α/β, for two timescales. The limit is then on β.

    Examples
    --------
    >>> from satheory import example
    >>> levin = example("levin")
    >>> round(stability_limit(levin), 7), round(stability_limit(levin, moment=4), 4)
    (0.3349499, 0.1732)
    """
    if moment not in (2, 4):
        raise ValueError(f"moment must be 2 or 4, not {moment!r}")
    dynamics = dynamics_of(model)
    if (model.timescales == 2) == (ratio is None):
        raise ValueError("give ratio=α/β for a two-timescale model, and for no other")
    direction = model.gains(1.0 if ratio is None else (as_positive(ratio, "ratio"), 1.0))
    return _Search(dynamics, direction, moment).limit(_LIMIT_ACCURACY)


def require_stable(dynamics: Dynamics, gains: Array) -> None:
    """Refuse stepsizes at which the second moment diverges, and name the limit."""
    if gains.max() <= dynamics.safe_gain:
        return
    search, scale = _Search(dynamics, gains / gains[-1], 2), float(gains[-1])
    if search.margin(scale) > 0:
        return
    limit = search.limit(1e-7)
    given, name = f"{scale:g}", "the stepsize"
    if gains[0] != scale:
        given, name = f"({gains[0]:g}, {scale:g})", "β, at this ratio α/β,"
    raise DivergenceError(
        f"the second moment diverges at stepsize {given}; keep {name} below {limit:.6g}"
    )


class _Search:
    """Tests the stepsizes scale × ``direction``."""

    def __init__(self, dynamics: Dynamics, direction: Array, moment: int) -> None:
        self.dynamics, kept = dynamics.decoupled()
        self.direction, self.moment = direction[kept], moment
        self.margins: dict[float, float] = {}

    def margin(self, scale: float) -> float:
        """Return a number that is positive where the moment is finite, and zero at the limit."""
        if scale not in self.margins:
            dynamics, gains = self.dynamics, scale * self.direction
            if self.moment == 4:
                dynamics, gains = _squared(dynamics, gains)
            self.margins[scale] = _margin(SecondMomentMap(dynamics, gains, gains))
        return self.margins[scale]

    def limit(self, accuracy: float) -> float:
        """Return the least scale at which the margin vanishes."""
        low = self._stable_start()
        while low < _LARGEST_STEPSIZE:
            if self.margin(2 * low) <= 0:
                return float(brentq(self.margin, low, 2 * low, xtol=accuracy * low, maxiter=200))
            low *= 2
        return np.inf

    def _stable_start(self) -> float:
        eigenvalues = np.linalg.eigvals(self.direction[:, None] * self.dynamics.drift)
        if eigenvalues.real.max() >= 0:
            raise DivergenceError(
                "the mean recursion is unstable at this ratio α/β, however small β is; "
                "try a smaller ratio"
            )
        mean_limit = float((-2 * eigenvalues.real / np.abs(eigenvalues) ** 2).min())
        # An irrational fraction keeps the doubling off the mean recursion's own limit.
        scale = max(mean_limit / (50 * np.pi), self.dynamics.safe_gain / np.pi)
        for _ in range(30):
            if self.margin(scale) > 0:
                return scale
            scale /= 4
        raise np.linalg.LinAlgError(f"no stable stepsize was found down to {scale:.2g}")


def _margin(step: SecondMomentMap) -> float:
    """At large stepsizes GMRES is slow, and there the spectral radius stands clear of the rest."""
    with suppress(np.linalg.LinAlgError):
        return _margin_by_solving(step, _PATIENCE)
    with suppress(ArpackNoConvergence):
        return 1 - _spectral_radius(step)
    return _margin_by_solving(step, MOST_ITERATIONS)


def _margin_by_solving(step: SecondMomentMap, iterations: int) -> float:
    """A positive map is stable exactly when a definite forcing gives a definite moment."""
    flow, units = step.flow, np.sqrt(step.units.diagonal())
    # Forcing each coordinate at its own rate keeps the slow ones from drowning the rest.
    forcing = flow.split(flow.shares(np.diag(np.abs(step.mean_step) @ units * units)))
    parts = None
    for tolerance in (_FIRST_LOOK, FULL_ACCURACY):
        parts, residual = step.solve(
            forcing, tolerance=tolerance, guess=parts, iterations=iterations
        )
        moments = symmetrized(flow.joined(parts)) / step.units / step.state_weights
        size = float(np.linalg.norm(moments.ravel()))
        error, identity = 10 * max(residual, tolerance) * size, np.eye(len(units))
        if _definite(moments - error * identity) and size < _SINGULAR:
            return 1 / size
    # Barely excited directions get the benefit of the doubt. An unstable one is near −1 or below.
    stable = size < _SINGULAR and _definite(moments + min(error, 1e-3) * identity)
    return 1 / size if stable else -1 / size


def _spectral_radius(step: SecondMomentMap) -> float:
    """Arnoldi's method on the symmetric moments, in balanced units."""
    start = step.flow.split(step.flow.shares(np.eye(len(step.units))))

    def stepped(vector: Array) -> Array:
        parts = symmetrized(vector.reshape(start.shape))
        return (parts + step(parts * step.units) / step.units).ravel()

    moved = LinearOperator((start.size,) * 2, stepped, dtype=float)
    options = {"which": "LM", "tol": _RADIUS_ACCURACY, "maxiter": _RESTARTS}
    return float(abs(eigs(moved, 1, v0=start.ravel(), return_eigenvectors=False, **options)[0]))


def _definite(matrices: Array) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def _squared(dynamics: Dynamics, gains: Array) -> tuple[Dynamics, Array]:
    """Return the recursion of the products u_i u_j, whose second moment is the fourth of u."""
    i, j = np.triu_indices(dynamics.dimension)
    flow = dynamics.flow
    require_size(len(flow.outcome_law) * len(i) ** 2, "the fourth moment")
    step, identity = gains[:, None] * dynamics.matrices(), np.eye(dynamics.dimension)

    def on_products(left: Array, right: Array) -> Array:
        first, second = left[..., i, :], right[..., j, :]
        return first[..., i] * second[..., j] + (i != j) * first[..., j] * second[..., i]

    product_gains = gains[i] + gains[j]
    A = (on_products(step, identity + step) + on_products(identity, step)) / product_gains[:, None]
    drift = np.tensordot(flow.outcome_law, A, 1)
    return MatrixDynamics(flow=flow, drift=drift, A=A, h=np.zeros(A.shape[:2])), product_gains

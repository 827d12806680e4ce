"""The stepsize at which a moment of a linear recursion diverges."""

import numpy as np
from scipy.optimize import brentq

from satheory.core.arrays import Array, as_positive
from satheory.core.errors import DivergenceError
from satheory.core.linalg import symmetrized
from satheory.models.base import Model
from satheory.models.linear import TwoTimescaleSA
from satheory.theory.dynamics import Dynamics, MatrixDynamics
from satheory.theory.equations import FULL_ACCURACY, SecondMomentMap
from satheory.theory.linearization import dynamics_of, require_size

_FIRST_LOOK = 1e-5
_LIMIT_ACCURACY = 1e-10
_MOST_DOUBLINGS = 100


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
    (0.3349495, 0.1731)
    """
    if moment not in (2, 4):
        raise ValueError(f"moment must be 2 or 4, not {moment!r}")
    dynamics = dynamics_of(model)
    if isinstance(model, TwoTimescaleSA) == (ratio is None):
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
    limit = search.limit(1e-5)
    if scale in search.failures and scale < limit:
        raise search.failures[scale]
    given, name = f"{scale:g}", "the stepsize"
    if gains[0] != scale:
        given, name = f"({gains[0]:g}, {scale:g})", "β, at this ratio α/β,"
    raise DivergenceError(
        f"the second moment diverges at stepsize {given}; keep {name} below {limit:.4g}"
    )


class _Search:
    """Tests the stepsizes scale × ``direction``."""

    def __init__(self, dynamics: Dynamics, direction: Array, moment: int) -> None:
        self.dynamics, kept = dynamics.decoupled()
        self.direction, self.moment = direction[kept], moment
        self.margins: dict[float, float] = {}
        self.failures: dict[float, np.linalg.LinAlgError] = {}

    def margin(self, scale: float) -> float:
        """Return a number that is positive where the moment is finite, and zero at the limit."""
        if scale not in self.margins:
            dynamics, gains = self.dynamics, scale * self.direction
            if self.moment == 4:
                dynamics, gains = _squared(dynamics, gains)
            try:
                self.margins[scale] = _margin(dynamics, gains)
            except np.linalg.LinAlgError as failure:
                # Far past the limit the equation is indefinite, and GMRES may stall on it.
                self.margins[scale], self.failures[scale] = -1.0, failure
        return self.margins[scale]

    def limit(self, accuracy: float) -> float:
        """Return the least scale at which the margin vanishes."""
        low = self._stable_start()
        for _ in range(_MOST_DOUBLINGS):
            if self.margin(2 * low) <= 0:
                break
            low *= 2
        else:
            return np.inf
        limit = float(brentq(self.margin, low, 2 * low, xtol=accuracy * low, maxiter=200))
        # A failed solve is no evidence: the limit stands only if an unstable solution lies beside
        # it, or if the stable ones are seen to blow up.
        above = min(scale for scale, margin in self.margins.items() if scale > low and margin <= 0)
        below = max(scale for scale in self.margins if scale < above)
        if above in self.failures and self.margins[below] > 1e-3 * self.margins[low]:
            raise self.failures[above]
        return limit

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
        for _ in range(_MOST_DOUBLINGS // 4):
            if self.margin(scale) > 0:
                return scale
            scale /= 4
        raise np.linalg.LinAlgError(f"no stable stepsize was found down to {scale:.2g}")


def _margin(dynamics: Dynamics, gains: Array) -> float:
    """A positive map is stable exactly when it answers a definite forcing with a definite moment."""
    step, flow = SecondMomentMap(dynamics, gains, gains), dynamics.flow
    # Forcing each coordinate at its own rate keeps the slow ones from drowning the rest.
    units = np.sqrt(step.units.diagonal())
    rates = np.abs(step.mean_step) @ units / units
    forcing = flow.split(flow.shares(np.diag(rates * units**2)))
    parts = None
    # A rough solve settles it if the moment is definite by more than its error. Otherwise an
    # accurate one does, and its error counts in favour.
    for tolerance, side in ((_FIRST_LOOK, -1), (FULL_ACCURACY, 1)):
        parts, residual = step.solve(forcing, tolerance=tolerance, guess=parts)
        moments = symmetrized(flow.joined(parts)) / step.units / step.state_weights
        size = float(np.linalg.norm(moments.ravel()))
        if _definite(moments + side * 10 * max(residual, tolerance) * size * np.eye(len(gains))):
            return 1 / size
    return -1 / size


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

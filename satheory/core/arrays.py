"""Array types, and the validation of what users pass as arrays and numbers."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Sparse = Any
Seed = Any
"""Anything that ``numpy.random.default_rng`` takes."""

_SUM_TOLERANCE = 1e-6
"""Admits rows that were computed in single precision, whatever type they arrive in."""


def as_array(values: Any, name: str, *, ndim: int | tuple[int, ...] | None = None) -> Array:
    """Return ``values`` as a new, finite float64 array with ``ndim`` axes."""
    try:
        given = values.toarray() if sparse.issparse(values) else np.asarray(values)
        if given.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        array = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise ValueError(f"{name} must have {wanted} axes, but its shape is {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        index = [int(i) for i in np.argwhere(~np.isfinite(array))[0]]
        place = f"{name}{index}" if index else name
        raise ValueError(f"{place} is {array[tuple(index)]}; it must be a finite number")
    return array


def require_shape(array: Any, shape: tuple[int, ...], name: str, axes: str) -> None:
    """Refuse ``array`` unless it has ``shape``, whose meaning ``axes`` spells out."""
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but needs {shape}: {axes}")


def as_count(value: Any, name: str, *, minimum: int = 1, maximum: float = np.inf) -> int:
    """Return ``value`` as an integer in range; ``1e7`` counts as one."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    count = int(value)  # type: ignore[call-overload]
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum:,}, not {count:,}")
    if count > maximum:
        raise ValueError(f"{name} must be at most {maximum:,.0f}, not {count:.6g}")
    return count


def as_positive(value: Any, name: str) -> float:
    """Return ``value`` as one finite, positive number."""
    number = as_array(value, name)
    if number.ndim or number <= 0:
        raise ValueError(f"{name} must be one positive number, not {value!r}")
    return float(number)


def as_names(names: Sequence[Any] | None, count: int, what: str) -> tuple[str, ...]:
    """Return ``count`` distinct names, by default the indices."""
    texts = tuple(map(str, range(count) if names is None else names))
    if len(texts) != count or len(set(texts)) != count:
        raise ValueError(f"{what} needs {count} distinct names, but has {len(set(texts))}")
    return texts


def normalized_groups(
    probability: Array, group: Indices, count: int, place: Callable[[int], str]
) -> Array:
    """Check that each of ``count`` groups of probabilities is a law, and remove rounding error.

    Groups that sum to one within the error of the sum itself keep their bits, so that a model
    saved and loaded again is the same model.
    """
    if (probability < 0).any():
        worst = int(np.argmin(probability))
        raise ValueError(
            f"{place(int(group[worst]))} has the negative probability {probability[worst]:.6g}"
        )
    sums = np.bincount(group, probability, count)
    excess = np.abs(sums - 1)
    if excess.max() > _SUM_TOLERANCE:
        worst = int(np.argmax(excess))
        raise ValueError(
            f"{place(worst)} sums to {sums[worst]:.9g}, not 1 (off by {sums[worst] - 1:+.3g})"
        )
    rounding = np.finfo(float).eps * (np.bincount(group, minlength=count) + 1)
    return probability / np.where(excess <= rounding, 1.0, sums)[group]


def as_stochastic(matrix: Any, name: str) -> Sparse:
    """Return a dense or sparse matrix whose rows are laws, in CSR form without stored zeros."""
    if sparse.issparse(matrix) and matrix.ndim == 2:
        rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        if not np.isfinite(rows.data).all():
            row = row_of_entries(rows)[np.argmin(np.isfinite(rows.data))]
            raise ValueError(f"row {row} of {name} holds NaN or infinity")
    else:
        rows = sparse.csr_array(as_array(matrix, name, ndim=2))
    rows.eliminate_zeros()
    rows.data = normalized_groups(
        rows.data, row_of_entries(rows), rows.shape[0], lambda row: f"row {row} of {name}"
    )
    return rows


def row_of_entries(rows: Sparse) -> Indices:
    """Return the row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def dense(matrix: Any) -> Array:
    """Return a dense or sparse matrix as a dense one."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Make ``array`` read-only, since cached results depend on it."""
    array.flags.writeable = False
    return array

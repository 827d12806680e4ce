"""Linear algebra that several layers need."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg as sparse_linalg

from satheory.core.arrays import Array, Sparse
from satheory.core.errors import OutsideTheoryError

_ALWAYS_DENSE, _LARGEST_DENSE = 1200, 12_000
_MANY_COLUMNS = 32
_BACKWARD_ERROR = 1e-15


class Solver:
    """Solves Mx = b for a sparse, nonsingular M and any number of right-hand sides.

    A large M tries GMRES first and a sparse LU when that stalls. The two complement each other:
    the chains that mix too slowly for GMRES (grids, queues) are those whose LU stays sparse.
    Many right-hand sides repay a dense LU instead of GMRES.
    """

    def __init__(self, matrix: Sparse) -> None:
        self._matrix = sparse.csr_array(matrix)
        self._stalled = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self._matrix,)

    @cached_property
    def _dense_factors(self) -> Any:
        return scipy.linalg.lu_factor(
            self._matrix.toarray("F"), overwrite_a=True, check_finite=False
        )

    @cached_property
    def _sparse_factors(self) -> Any:
        return sparse_linalg.splu(self._matrix.tocsc())

    def solve(self, rhs: Array, *, transposed: bool = False) -> Array:
        """Return M⁻¹ rhs, or M⁻ᵀ rhs, acting on the first axis."""
        columns = np.asarray(rhs, dtype=float).reshape(len(rhs), -1)
        n, many = len(rhs), columns.shape[1] >= _MANY_COLUMNS
        if many and n > _ALWAYS_DENSE:
            self._solve_large(columns.sum(axis=1), transposed)  # Finds out whether GMRES stalls.
        if self._stalled:
            solution = self._sparse_factors.solve(columns, "T" if transposed else "N")
        elif n <= (_LARGEST_DENSE if many else _ALWAYS_DENSE):
            solution = scipy.linalg.lu_solve(
                self._dense_factors, columns, trans=int(transposed), check_finite=False
            )
        else:
            solution = np.column_stack([self._solve_large(b, transposed) for b in columns.T])
        return solution.reshape(rhs.shape)

    def _solve_large(self, rhs: Array, transposed: bool) -> Array:
        if not self._stalled:
            matrix = self._matrix.T if transposed else self._matrix
            solution, size = np.zeros_like(rhs), sparse_linalg.norm(matrix, np.inf)
            for _ in range(6):
                solution, _ = sparse_linalg.gmres(
                    matrix, rhs, solution, rtol=1e-15, restart=50, maxiter=1
                )
                scale = size * np.abs(solution).max() + np.abs(rhs).max()
                if np.abs(matrix @ solution - rhs).max() <= _BACKWARD_ERROR * scale:
                    return solution
            self._stalled = True
        return self._sparse_factors.solve(rhs, "T" if transposed else "N")


def hurwitz_spectrum(matrix: Array, name: str) -> Any:
    """Return the eigenvalues of ``matrix``, which must all have a negative real part."""
    eigenvalues = np.linalg.eigvals(matrix)
    worst = eigenvalues[np.argmax(eigenvalues.real)]
    if worst.real >= -len(matrix) * np.finfo(float).eps * np.abs(eigenvalues).max():
        value = f"{worst:.7g}" if worst.imag else f"{worst.real:.7g}"
        raise OutsideTheoryError(
            f"{name} is unstable: it has the eigenvalue {value}, whose real part is not negative "
            "beyond rounding error, so the recursion has no steady state (Assumption 1 fails)"
        )
    return eigenvalues


def symmetrized(matrix: Array) -> Array:
    """Return (M + Mᵀ)/2."""
    return (matrix + matrix.swapaxes(-1, -2)) / 2


def covariance_factor(covariance: Array) -> Array:
    """Return F with FFᵀ = ``covariance`` and as many columns as its rank.

    The rank is judged on the correlations, so that a coordinate in small units is not lost.
    """
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    unit = np.where(scale > 0, scale, 1)
    if np.count_nonzero(covariance) == np.count_nonzero(scale):
        return np.diag(scale)[:, scale > 0]
    values, vectors = np.linalg.eigh(symmetrized(covariance) / np.outer(unit, unit))
    kept = values > 4 * len(values) * np.finfo(float).eps * values[-1]
    return scale[:, None] * vectors[:, kept] * np.sqrt(values[kept])

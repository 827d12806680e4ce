"""The long-run behaviour of a transition matrix: closed class, period, stationary law, mixing."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from satheory.core.arrays import Array, Indices, Sparse, row_of_entries
from satheory.core.linalg import Solver

_LARGEST_GTH = 2000
_GTH_PANEL = 32
_LARGEST_POWERED = 1000
_PROBED_STARTS = 32
_LONGEST_PROBE = 20_000


def closed_classes(transition: Sparse) -> list[Indices]:
    """Return the sets of states that the chain never leaves."""
    count, component = csgraph.connected_components(transition, connection="strong")
    source, target = component[row_of_entries(transition)], component[transition.indices]
    closed = np.setdiff1d(np.arange(count), source[source != target])
    members = np.argsort(component, kind="stable")
    bounds = np.searchsorted(component[members], np.arange(count + 1))
    return sorted((members[bounds[c] : bounds[c + 1]] for c in closed), key=lambda c: c[0])


def period(irreducible: Sparse) -> int:
    """Return the greatest common divisor of the lengths of the cycles."""
    level = csgraph.dijkstra(irreducible, indices=0, unweighted=True).astype(np.int64)
    return int(np.gcd.reduce(level[row_of_entries(irreducible)] + 1 - level[irreducible.indices]))


def generator(transition: Sparse) -> Sparse:
    """Return I − P, with the diagonal summed from the rest so that rare moves keep their digits."""
    moves = transition - sparse.diags_array(transition.diagonal())
    return sparse.csr_array(sparse.diags_array(moves.sum(axis=1)) - moves)


def grounded_solver(transition: Sparse, ground: int) -> Solver:
    """Return a solver of I − P + 1eᵀ, with e the unit vector of the recurrent state ``ground``."""
    n = transition.shape[0]
    column = sparse.csr_array((np.ones(n), (np.arange(n), np.full(n, ground))), shape=(n, n))
    return Solver(generator(transition) + column)


def stationary_law(irreducible: Sparse) -> Array:
    """Return π with πP = π, by GTH elimination up to 2,000 states and a sparse solve beyond."""
    n = irreducible.shape[0]
    if n <= _LARGEST_GTH:
        return _gth(irreducible.toarray())
    law = grounded_solver(irreducible, 0).solve(np.eye(1, n)[0], transposed=True)
    law = np.maximum(law, np.finfo(float).tiny)
    return law / law.sum()


def _gth(matrix: Array) -> Array:
    """Grassmann–Taksar–Heyman elimination, which never subtracts, in panels for BLAS."""
    n = len(matrix)
    for low in range(0, n - 1, _GTH_PANEL):
        high = min(low + _GTH_PANEL, n - 1)
        for k in range(low, high):
            matrix[k, k + 1 :] += matrix[k, low:k] @ matrix[low:k, k + 1 :]
            matrix[k + 1 :, k] += matrix[k + 1 :, low:k] @ matrix[low:k, k]
            matrix[k + 1 :, k] /= matrix[k, k + 1 :].sum()
        matrix[high:, high:] += matrix[high:, low:high] @ matrix[low:high, high:]
    law = np.zeros(n)
    law[-1] = 1
    for k in range(n - 2, -1, -1):
        law[k] = law[k + 1 :] @ matrix[k + 1 :, k]
        law[k:] /= max(law[k], 1)  # Masses may span more than the range of a float.
    return law / law.sum()


def steps_to_mix(transition: Sparse, law: Array, accuracy: float) -> float:
    """Return the least t ≥ 0 at which every start is within ``accuracy`` of ``law`` in TV."""

    def distance(rows: Array) -> float:
        return float(np.abs(rows - law).sum(axis=1).max() / 2)

    n = len(law)
    if n > _LARGEST_POWERED:
        starts = np.argsort(law)[np.linspace(0, n - 1, _PROBED_STARTS).astype(int)]
        columns = np.zeros((n, _PROBED_STARTS))
        columns[starts, np.arange(_PROBED_STARTS)] = 1
        for steps in range(0, _LONGEST_PROBE, 4):
            if distance(columns.T) <= accuracy:
                return steps
            for _ in range(4):
                columns = transition.T @ columns
        return np.inf
    rows, powers = np.eye(n), [transition.toarray()]
    if distance(rows) <= accuracy:
        return 0
    while distance(powers[-1]) > accuracy:
        if len(powers) > 62:
            return np.inf
        square = powers[-1] @ powers[-1]
        powers.append(square / square.sum(axis=1, keepdims=True))
    steps = 0
    for exponent in reversed(range(len(powers) - 1)):
        if distance(later := rows @ powers[exponent]) > accuracy:
            rows, steps = later, steps + 2**exponent
    return steps + 1

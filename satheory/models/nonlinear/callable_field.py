"""g(θ, w) as a Python function, compiled where numba can."""

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from satheory.core.arrays import Array
from satheory.models.nonlinear.snapshot import copied, snapshot

Writer = Callable[[Array, Array, Array], None]
"""``write(theta, w, out)`` puts g(θ, w) in ``out``, and may overwrite its other arguments."""


@dataclass(frozen=True, repr=False)
class CallableField:
    """A `Writer` as it was at one moment. Equal snapshots share their compiled code."""

    code: bytes

    @classmethod
    def of(cls, write: Writer) -> "CallableField":
        """Take the snapshot."""
        return cls(snapshot(write))

    def __repr__(self) -> str:
        return hashlib.sha256(self.code).hexdigest()

    @property
    def python(self) -> Writer:
        """A private copy of the function."""
        return _loaded(self.code)

    @property
    def compiled(self) -> Any:
        """The function under numba, or None where numba cannot compile it."""
        return _compiled(self.code)[0]

    @np.errstate(all="ignore")
    def __call__(self, theta: Array, noise: Array) -> Array:
        """Return ``g[point, draw, i]`` for ``theta[point, i]`` and ``noise[draw, k]``."""
        values = np.empty((len(theta), len(noise), theta.shape[1]))
        arrays = np.array(theta, float, order="C"), np.array(noise, float, order="C"), values
        (_compiled(self.code)[1] or _tabulator(self.interpret))(*arrays)
        return values

    def interpret(self, theta: Array, w: Array, out: Array) -> None:
        """Run the Python function. As in compiled code, arithmetic that fails gives NaN."""
        try:
            self.python(theta, w, out)
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, ValueError) and "domain" not in str(error):
                raise
            out[:] = np.nan


def _tabulator(write: Any) -> Callable[[Array, Array, Array], None]:
    def tabulate(theta: Array, noise: Array, values: Array) -> None:
        point, w = np.empty(theta.shape[1]), np.empty(noise.shape[1])
        for p in range(len(theta)):
            for q in range(len(noise)):
                for i in range(len(point)):
                    point[i] = theta[p, i]
                for k in range(len(w)):
                    w[k] = noise[q, k]
                write(point, w, values[p, q])

    return tabulate


_loaded = lru_cache(maxsize=64)(cloudpickle.loads)


@lru_cache(maxsize=64)
def _compiled(code: bytes) -> tuple[Any, Any]:
    import numba

    compile_lazily = numba.njit(error_model="numpy", boundscheck=True, nogil=True)
    write = copied(_loaded(code), compile_lazily)
    tabulate = compile_lazily(_tabulator(write))
    with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
        try:
            tabulate.compile(tuple(numba.types.Array(numba.float64, n, "C") for n in (2, 2, 3)))
        except Exception:  # numba refuses Python that it does not support with many kinds of error
            return None, None
    return write, tabulate

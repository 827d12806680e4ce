"""The tables that the compiled samplers read, and each replica's place in the random stream."""

from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from satheory.core.arrays import Indices, Seed, Sparse, row_of_entries
from satheory.noise.finite import FiniteNoise
from satheory.noise.gaussian import Gaussian

_ZIGGURAT_EDGE, _ZIGGURAT_AREA = 3.6541528853610088, 0.004928673233974658
_REPLICA_STRIDE = np.uint64(0x9E3779B97F4A7C15**2 % 2**64)

_alias_tables: WeakKeyDictionary[FiniteNoise, tuple[Any, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Streams:
    """Where each replica stands: its counter in the generator and its state of the chain."""

    counters: Any
    states: Indices

    @classmethod
    def start(cls, noise: FiniteNoise | Gaussian, replicas: int, rng: Seed) -> "Streams":
        """Start the replicas from the stationary law, far apart on SplitMix64's cycle.

        Replica r begins r·2⁶⁴/φ draws along. Multiples of the golden ratio stay evenly spread,
        so no two streams overlap while replicas × draws < 2⁶².
        """
        generator = np.random.default_rng(rng)
        origin = generator.integers(2**64, dtype=np.uint64)
        counters = origin + np.arange(replicas, dtype=np.uint64) * _REPLICA_STRIDE
        law = noise.state_law if isinstance(noise, FiniteNoise) else [1.0]
        return cls(counters, generator.choice(len(law), replicas, p=law))

    def __getitem__(self, replicas: slice) -> "Streams":
        return Streams(self.counters[replicas], self.states[replicas])


def sampler_tables(noise: FiniteNoise | Gaussian) -> tuple[Any, Any]:
    """Return the ziggurat for Gaussian noise, and otherwise the alias slots and their rows."""
    if isinstance(noise, Gaussian):
        return _ziggurat()
    if noise not in _alias_tables:
        threshold, alias = alias_method(noise.emission)
        outcome = noise.emission.indices
        entry = (noise.successor[outcome] << 32 | outcome).astype(np.uint64)
        bounds = noise.emission.indptr.astype(np.uint64)
        _alias_tables[noise] = (
            np.column_stack([threshold, entry, entry[alias]]).ravel(),
            np.column_stack([bounds[:-1], np.diff(bounds)]).ravel(),
        )
    return _alias_tables[noise]


def alias_method(laws: Sparse) -> tuple[Any, Indices]:
    """Return Walker's thresholds (out of 2⁶⁴) and aliases for all rows at once.

    Light entries take their deficits from the heavy ones in order. In integers each row balances
    exactly, so one cumulative sum serves every row.
    """
    bits = min(52, 62 - int(laws.nnz).bit_length())
    unit, starts, counts = 1 << bits, laws.indptr[:-1], np.diff(laws.indptr).astype(np.int64)
    row = row_of_entries(laws)
    mass = np.rint(laws.data * counts[row] * unit).astype(np.int64)
    is_largest = mass == np.maximum.reduceat(mass, starts)[row]
    largest = np.maximum.reduceat(np.where(is_largest, np.arange(len(mass)), 0), starts)
    mass[largest] += counts * unit - np.add.reduceat(mass, starts)

    light, heavy = np.flatnonzero(mass < unit), np.flatnonzero(mass > unit)
    deficit, excess = np.cumsum(unit - mass[light]), np.cumsum(mass[heavy] - unit)
    alias = np.arange(len(mass))
    alias[light] = heavy[np.searchsorted(excess, deficit - (unit - mass[light]), side="right")]
    overdrawn = deficit[np.searchsorted(deficit, excess)] - excess
    mass[heavy] = unit - overdrawn
    alias[heavy] = np.where(overdrawn > 0, np.roll(heavy, -1), heavy)
    return np.minimum(mass, unit - 1).astype(np.uint64) << np.uint64(64 - bits), alias


@cache
def _ziggurat() -> tuple[Any, Any]:
    """The edges and heights of 256 layers of equal area under exp(−x²/2)."""
    edges = [_ZIGGURAT_AREA * np.exp(_ZIGGURAT_EDGE**2 / 2), _ZIGGURAT_EDGE]
    for _ in range(254):
        height = _ZIGGURAT_AREA / edges[-1] + np.exp(-(edges[-1] ** 2) / 2)
        edges.append(np.sqrt(-2 * np.log(height)))
    table = np.array([*edges, 0.0])
    return table, np.exp(-(table**2) / 2)

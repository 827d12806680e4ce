"""One call of the compiled driver: a few stepsizes on a range of replicas."""

from dataclasses import dataclass, replace

import numpy as np

from satheory.core.arrays import Array, Indices
from satheory.simulation.kernels.driver import compiled
from satheory.simulation.programs import Program
from satheory.simulation.sampling import Streams

INTERLEAVED = 8
_BLOCK_DRAWS = 1024
_CACHE_LINE = 8
_ESCAPE_FACTOR = 1e12


@dataclass(frozen=True)
class Job:
    """Everything that a thread or another machine needs, as arrays.

    ``gains`` and ``start`` are ``[lane, coordinate]``; ``stops`` are the times to record at.
    """

    program: Program
    normals: int | None
    sampler: tuple[Array, Array]
    streams: Streams
    gains: Array
    start: Array
    stops: Indices

    @property
    def bound(self) -> float:
        """The size past which an iterate has diverged."""
        return _ESCAPE_FACTOR * max(1.0, self.program.scale, np.abs(self.start).max())

    def compile(self) -> None:
        """Compile the driver, or load it from the cache, by running no steps."""
        replace(self, streams=self.streams[:1], stops=self.stops[:0]).run()

    def run(self, signals: Indices | None = None) -> Array:
        """Return ``[θ or sum since the last stop, lane, replica, stop, coordinate]``."""
        program, lanes, replicas = self.program, len(self.gains), len(self.streams.states)
        constants = tuple(program.constants.items())
        drive = compiled(program.build_step, constants, lanes, self.normals, program.cacheable)
        group = -(-replicas // -(-replicas // INTERLEAVED))
        block = max(1, _BLOCK_DRAWS // (group * (self.normals or 1)))
        # An odd number of cache lines keeps the replicas from competing for one cache set.
        stride = (-(-2 * program.rows * lanes // _CACHE_LINE) | 1) * _CACHE_LINE
        records = np.zeros((replicas, len(self.stops), 2, program.rows, lanes))
        buffers = (
            _aligned(group * stride + program.scratch * lanes),
            self._in_rows(self.start, 2 * program.rows),
            self._in_rows(self.gains, program.rows),
            np.empty(block * group * (self.normals or 1), float if self.normals else np.uint32),
            _aligned_copy(self.streams.counters),
            _aligned_copy(self.streams.states),
            np.append(0, self.stops),
            records.ravel(),
            new_signals() if signals is None else signals,
        )
        sizes = replicas, group, block, len(self.stops), program.rows, stride
        drive(buffers, self.sampler, program.tables, sizes, float(self.bound))
        return records.transpose(2, 4, 0, 1, 3)

    @staticmethod
    def _in_rows(values: Array, rows: int) -> Array:
        padded = _aligned(rows * len(values))
        padded[: values.size] = values.T.ravel()
        return padded


def new_signals() -> Indices:
    """Return the flags through which a running job is watched and cancelled."""
    return _aligned(2).view(np.int64)


def _aligned(size: int) -> Array:
    """Zeros that begin on a cache line and share none with another thread's."""
    memory = np.zeros(size + 4 * _CACHE_LINE)
    first = _CACHE_LINE + -memory.ctypes.data // 8 % _CACHE_LINE
    return memory[first : first + size]


def _aligned_copy(words: Indices) -> Indices:
    copy = _aligned(len(words)).view(words.dtype)
    copy[:] = words
    return copy

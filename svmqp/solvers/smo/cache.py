"""The rows that `smo` is working on, and the bounded cache of their kernel rows."""

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.rows import KernelRows

# The cache holds at most this many rows of this length: 288 MiB.
MAX_MEMBERS = 6144
_GROWTH = 256
_MIRRORED_AT_ONCE = 64


class WorkingSet:
    """A row keeps its slot while it stays, so only the newcomers' kernel rows are computed."""

    def __init__(self, rows: KernelRows) -> None:
        self._rows = rows
        self.members = np.zeros(0, np.intp)
        self.gram = np.zeros((0, 0))

    def fill(self, candidates: Indices, priority: Array, count: int) -> Indices:
        """Hold about `count` of the candidates, those of highest `priority`: the new members."""
        size, held = -(-count // _GROWTH) * _GROWTH, len(self.members)
        size = held if 0.7 * held < size < held else size  # a new size means a copy
        size = min(size, MAX_MEMBERS, len(candidates))
        wanted = np.zeros(len(self._rows.matrix), bool)
        wanted[candidates[np.argpartition(-priority, size - 1)[:size]]] = True
        stays = wanted[self.members]
        wanted[self.members] = False
        vacant = np.flatnonzero(~stays) if size == held else self._resize(size, stays)
        if len(vacant):
            self._admit(np.flatnonzero(wanted), vacant)
        return self.members

    def _resize(self, size: int, stays: Array) -> Indices:
        """Move the members that stay to the front of a new cache: the slots that are left."""
        kept, gram = np.flatnonzero(stays), np.empty((size, size))
        for slot, old in enumerate(kept):
            self.gram[old].take(kept, out=gram[slot, : len(kept)], mode="clip")
        self.gram, self.members = gram, np.pad(self.members[kept], (0, size - len(kept)))
        return np.arange(len(kept), size)

    def _admit(self, newcomers: Indices, slots: Indices) -> None:
        self.members[slots] = newcomers
        fresh = self._rows.inner(newcomers, self.members)
        if len(slots) == len(self.members):
            self.gram = fresh
            return
        self.gram[slots] = fresh
        # Columns are written a strip of rows at a time, which stays in the processor's cache.
        for start in range(0, len(self.members), _MIRRORED_AT_ONCE):
            strip = slice(start, start + _MIRRORED_AT_ONCE)
            self.gram[strip, slots] = fresh[:, strip].T

"""The rows that `smo` is working on, and the bounded cache of their kernel rows."""

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.rows import KernelRows

# The cache holds at most this many rows of this length: 288 MiB.
MAX_MEMBERS = 6144
# A new size means a copy. So the cache grows in steps of this many rows, and shrinks only to under
# this share of its size.
_GROWTH, _SHRINKS_TO = 256, 0.7
# Columns are written in strips of this many rows, which stay in the processor's cache.
_MIRRORED_AT_ONCE = 64


class WorkingSet:
    """A row keeps its slot while it stays, so only the newcomers' kernel rows are computed.

    `gram` is the members' kernel matrix, with their softness added to its diagonal.
    """

    def __init__(self, rows: KernelRows, softness: Array) -> None:
        self._rows, self._softness = rows, softness
        self.members = np.zeros(0, np.intp)
        self.gram = np.zeros((0, 0))

    def fill(self, candidates: Indices, priority: Array, count: int) -> Indices:
        """Hold about `count` of the candidates, those of highest `priority`: the new members."""
        size, held = -(-count // _GROWTH) * _GROWTH, len(self.members)
        size = held if _SHRINKS_TO * held < size < held else size
        size = min(size, MAX_MEMBERS, len(candidates))
        wanted = np.zeros(len(self._rows.matrix), bool)
        wanted[candidates[np.argpartition(-priority, size - 1)[:size]]] = True
        stays = wanted[self.members]
        wanted[self.members] = False
        vacant = np.flatnonzero(~stays) if size == held else self._resize(size, stays)
        if len(vacant):
            self._admit(np.flatnonzero(wanted), vacant)
            self.gram[vacant, vacant] += self._softness[self.members[vacant]]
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
        if len(slots) == len(self.members):
            self.gram = self._rows.inner(self.members)
            return
        self.gram[slots] = fresh = self._rows.inner(newcomers, self.members)
        for start in range(0, len(self.members), _MIRRORED_AT_ONCE):
            strip = slice(start, start + _MIRRORED_AT_ONCE)
            self.gram[strip, slots] = fresh[:, strip].T

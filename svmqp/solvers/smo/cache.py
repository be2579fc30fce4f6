"""The terms that `smo` is working on, and the bounded cache of their kernel values."""

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.rows import KernelRows
from svmqp.runtime.compiling import compiled

# The cache holds at most this many rows of this length: 288 MiB.
MAX_MEMBERS = 6144
# Fresh memory is slow, and more room means a copy, so the room grows to this many times the need.
_GROWTH = 2
# Rows that are a whole number of memory pages long would crowd into the same lines of the
# processor's cache, so each has this many spare cells.
_PADDING = 8


class WorkingSet:
    """Values among the members that stay are kept, so only the newcomers' are computed.

    The top left corner of `room` is the members' kernel matrix, with their softness added to its
    diagonal.
    """

    def __init__(self, rows: KernelRows, softness: Array) -> None:
        self._rows, self._softness = rows, softness
        self.members = np.zeros(0, np.intp)
        self.room = np.empty((0, 0))

    @property
    def gram(self) -> Array:
        return self.room[: len(self.members), : len(self.members)]

    def fill(self, candidates: Indices, priority: Array, count: int) -> Indices:
        """Hold the `count` candidates of highest `priority`: the new members."""
        size = min(count, MAX_MEMBERS, len(candidates))
        wanted = np.zeros(len(self._softness), bool)
        wanted[candidates[np.argpartition(-priority, size - 1)[:size]]] = True
        kept = self._keep(wanted[self.members], size)
        wanted[self.members] = False
        self.members = np.append(self.members[kept], np.flatnonzero(wanted))
        self._rows.space.fill_gram(self._rows.matrix[self.members], self.room, len(kept))
        new = np.arange(len(kept), size)
        self.room[new, new] += self._softness[self.members[new]]
        return self.members

    def _keep(self, stays: Array, size: int) -> Indices:
        """Gather those that stay in the corner of a room for `size`: where each of them was."""
        kept = np.arange(np.count_nonzero(stays))
        holes = np.flatnonzero(~stays[: len(kept)])
        kept[holes] = len(kept) + np.flatnonzero(stays[len(kept) :])
        compiled(_fill_holes)(self.room, kept, holes)
        if size > len(self.room):
            corner, side = self.room[: len(kept), : len(kept)], min(_GROWTH * size, MAX_MEMBERS)
            self.room = np.empty((side, side + _PADDING))
            self.room[: len(kept), : len(kept)] = corner
        return kept


def _fill_holes(room: Array, kept: Indices, holes: Indices) -> None:
    """Make the corner room[kept][:, kept], where kept[i] is i but for the `holes`."""
    for i in range(len(kept)):
        old, new = room[kept[i]], room[i]
        for j in range(len(kept) if kept[i] != i else 0):
            new[j] = old[j]
        for j in holes:
            new[j] = old[kept[j]]

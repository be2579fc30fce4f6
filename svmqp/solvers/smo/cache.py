"""The rows that `smo` is working on, and the bounded cache of their kernel rows."""

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.kernels.rows import KernelRows

# The cache holds at most this many rows of this length: 288 MiB.
MAX_MEMBERS = 6144


class WorkingSet:
    """A row keeps its slot while it stays, so only the newcomers' kernel rows are computed."""

    def __init__(self, rows: KernelRows) -> None:
        self._rows = rows
        self.members = np.zeros(0, np.intp)
        self.gram = np.zeros((0, 0))

    def choose(self, active, violations, free, above, rng, P) -> Indices:
        size = min(int(free.sum() * (1 + P["keep"])) + P["new"], MAX_MEMBERS)
        size = min(max(-(-size // 256) * 256, len(self.members)), len(active))
        rank = np.empty(len(active))
        noise = rng.random(len(active))
        key = violations + P.get("rnd", 1) * violations.max() * noise
        key = key - P.get("old", 0) * violations.max() * (violations <= 0) * P["nz"]
        for side in (above, ~above):
            rows = np.flatnonzero(side & ~free)
            rank[rows[np.argsort(-key[rows])]] = np.arange(len(rows))
        rank[violations <= 0] += len(active) * P.get("viol", 0)
        rank[free] = -1
        rank[free] = -1
        wanted = active[np.argsort(rank, kind="stable")[:size]]
        self._admit(wanted)
        return self.members

    def _admit(self, wanted: Indices) -> None:
        old, size = self.members, len(wanted)
        stays = np.isin(old, wanted)
        if size != len(old):
            kept = np.flatnonzero(stays) if size < len(old) else np.arange(len(old))
            gram = np.empty((size, size))
            gram[: len(kept), : len(kept)] = (
                self.gram if size > len(old) else self.gram[np.ix_(kept, kept)]
            )
            self.gram, self.members = (
                gram,
                np.resize(old[kept], size) if len(kept) else wanted.copy(),
            )
            stays = np.append(stays[kept], np.zeros(size - len(kept), bool))
        slots = np.flatnonzero(~stays)
        self.members[slots] = np.setdiff1d(wanted, self.members[stays], True)
        index = self._rows.matrix
        fresh = self._rows.space.gram(index[self.members[slots]], index[self.members])
        self.gram[slots] = fresh
        self.gram[:, slots] = fresh.T

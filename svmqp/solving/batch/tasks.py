"""Which rows of a shared table each of several problems uses, with their labels and weights."""

from __future__ import annotations

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.records import record


@record
class Tasks:
    """Task t has the entries from starts[t] to starts[t + 1] of `rows`, `y` and `weight`.

    `y` is -1 or +1, or a regression's target. Rows of zero weight are left out.
    """

    starts: Indices
    rows: Indices
    y: Array
    weight: Array

    @classmethod
    def one_against_one(cls, member: Indices, weight: Array | None = None) -> Tasks:
        """A task for each pair of classes: (0, 1), (0, 2), … (1, 2), … The later one is positive.

        `member` is each row's class, counted from 0, or -1 to leave the row out.
        """
        rows, edges = _by_class(member, weight)
        sides = np.column_stack(np.triu_indices(len(edges) - 1, 1)).ravel()
        places, starts = _spans(edges[sides], edges[sides + 1])
        y = np.repeat(2.0 * (np.arange(len(sides)) % 2) - 1, np.diff(starts))
        return cls._weighed(starts[::2], rows[places], y, weight)

    @classmethod
    def one_against_rest(cls, member: Indices, weight: Array | None = None) -> Tasks:
        """A task for each class, which is positive in it."""
        rows, edges = _by_class(member, weight)
        count = len(edges) - 1
        y = np.where(member[rows] == np.arange(count)[:, None], 1.0, -1.0).ravel()
        return cls._weighed(np.arange(count + 1) * len(rows), np.tile(rows, count), y, weight)

    @classmethod
    def regression(cls, target: Array, weight: Array | None = None) -> Tasks:
        """One task, on all the rows."""
        rows = np.arange(len(target)) if weight is None else np.flatnonzero(weight)
        return cls._weighed(np.array([0, len(rows)]), rows, target[rows], weight)

    @classmethod
    def _weighed(cls, starts: Indices, rows: Indices, y: Array, weight: Array | None) -> Tasks:
        return cls(starts, rows, y, np.ones(len(rows)) if weight is None else weight[rows])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def take(self, tasks: Indices) -> Tasks:
        """Some of the tasks, in increasing order."""
        places, starts = _spans(self.starts[tasks], self.starts[tasks + 1])
        return Tasks(starts, self.rows[places], self.y[places], self.weight[places])

    def one(self, task: int) -> tuple[Indices, Array, Array]:
        """A task's rows in increasing order, with their y and weights."""
        first, last = self.starts[task : task + 2]
        places = first + np.argsort(self.rows[first:last], kind="stable")
        return self.rows[places], self.y[places], self.weight[places]


def _spans(firsts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """range(first, stop) for each pair, end to end, and where each begins and the last ends."""
    starts = np.append(0, np.cumsum(stops - firsts))
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], stops - firsts), starts


def _by_class(member: Indices, weight: Array | None) -> tuple[Indices, Indices]:
    """The rows that count, sorted by class, and where each class begins and the last ends."""
    classes = np.arange(member.max() + 2)
    member = member if weight is None else np.where(weight > 0, member, -1)
    order = np.argsort(member, kind="stable")
    edges = np.searchsorted(member[order], classes)
    return order[edges[0] :], edges - edges[0]

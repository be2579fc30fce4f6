"""What a model asks of each transform that rows pass through before they meet its planes."""

from abc import ABC, abstractmethod

from svmqp.data.arrays import Matrix
from svmqp.data.gaussians import Gaussians


class Step(ABC):
    """A fitted transform. Each row's result depends on that row alone.

    A subclass gives `n_features` and `__call__`, and overrides whatever else is not true of it.
    """

    @property
    @abstractmethod
    def n_features(self) -> int:
        """How many columns it takes."""

    @abstractmethod
    def __call__(self, data: Gaussians) -> Gaussians:
        """The transformed rows, with their errors."""

    def values(self, data: Gaussians) -> Matrix:
        """The transformed values alone, which often cost far less than their errors."""
        return self(data).mean

    @property
    def n_outputs(self) -> int:
        """How many columns it gives."""
        return self.n_features

    @property
    def row_cells(self) -> int:
        """How many numbers it may hold for each row. Blocks of rows are sized by it."""
        return self.n_outputs

    @property
    def error_cells(self) -> int:
        """How many more it may hold for each row when it gives the errors too."""
        return 0

    @property
    def reads_errors(self) -> bool:
        """Whether its values depend on the errors. If not, predicting drops them before it."""
        return True

    @property
    def needs_errors(self) -> bool:
        """Whether it would mislead if a table's errors were taken as 0 for want of a column."""
        return False

    @property
    def fills_gaps(self) -> bool:
        """Whether its outputs have no gaps, though its inputs may."""
        return False

    @property
    def shifts_means(self) -> bool:
        """Whether the mean of a row's outputs, E f(x), differs from its `values`, f(E x)."""
        return False

    def __str__(self) -> str:
        return type(self).__name__

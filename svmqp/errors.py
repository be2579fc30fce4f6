"""Everything that svmqp raises or warns of."""

import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


class SvmqpError(Exception):
    """Base of all svmqp errors."""


class InputError(SvmqpError, ValueError):
    """An argument or a file is wrong. The message names it, and the remedy."""


class TooLargeError(InputError):
    """The request would take too much memory or time, and was refused before it began."""


class NoSolutionError(SvmqpError, ValueError):
    """The problem is infeasible or unbounded, so there is no point to give."""


class NotSeparableError(NoSolutionError):
    """No plane separates the classes, so the hard margin has no solution."""


class NoWeightsError(SvmqpError, AttributeError):
    """A kernel's solution has no weight for each feature."""


class ConvergenceWarning(UserWarning):
    """A solve ended before its certificate met the tolerance."""


def warn(notes: Iterable[str], category: type[Warning] = UserWarning) -> None:
    """Give each note as a warning that points at the first line outside svmqp."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, category, stacklevel=level)

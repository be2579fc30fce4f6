"""Everything that svmqp raises or warns of."""


class SvmqpError(Exception):
    """Base of all svmqp errors."""


class InputError(SvmqpError, ValueError):
    """An argument or a file is wrong. The message names it, and the remedy."""


class TooLargeError(InputError):
    """The request would take too much memory or time, and was refused before it began."""


class NotSeparableError(SvmqpError, ValueError):
    """No plane separates the classes, so the hard margin has no solution."""


class NoWeightsError(SvmqpError, AttributeError):
    """A kernel's solution has no weight for each feature."""


class ConvergenceWarning(UserWarning):
    """A solve ended before its certificate met the tolerance."""

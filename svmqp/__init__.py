"""Maximum-margin classifiers as readable convex programs, solved fast and certified."""

from svmqp.data.gaussians import Gaussians
from svmqp.errors import (
    ConvergenceWarning,
    InputError,
    NotSeparableError,
    SvmqpError,
    TooLargeError,
)
from svmqp.model import Model

__version__ = "0.1.0"

"""Pictures of solutions, runs and programs. Each function takes `ax=` and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    message = "Pictures need matplotlib: pip install matplotlib."
    raise ModuleNotFoundError(message, name="matplotlib") from error

from svmqp.plot.boundaries import boundary, iterates
from svmqp.plot.history import convergence, profile
from svmqp.plot.structure import matrices

__all__ = ["boundary", "convergence", "iterates", "matrices", "profile"]

"""Pictures of solutions, runs and programs. Each function takes `ax=` and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Pictures need matplotlib: pip install 'svmqp[plot]'.") from error

from svmqp.plot.history import convergence
from svmqp.plot.scene import boundary
from svmqp.plot.structure import matrices

__all__ = ["boundary", "convergence", "matrices"]

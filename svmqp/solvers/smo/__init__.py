"""The backend for kernels: sequential minimal optimisation on a working set."""

from svmqp.solvers.smo.rounds import solve

__all__ = ["solve"]

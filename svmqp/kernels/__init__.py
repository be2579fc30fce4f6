"""Kernels, the rows of their feature spaces, and the lift of Gaussians into them."""

from svmqp.kernels import formulas, precomputed
from svmqp.kernels.kernel import Kernel

__all__ = ["Kernel", "formulas", "precomputed"]

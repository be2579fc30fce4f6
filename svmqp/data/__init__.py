"""Samples, their covariances, and the ways in which rows are stored."""

import svmqp.data.lazy.gaussians  # noqa: F401  (it tells Gaussians what to make of rows on Dask)

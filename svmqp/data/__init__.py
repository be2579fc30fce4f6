"""Samples, their covariances, and the ways in which rows are stored."""

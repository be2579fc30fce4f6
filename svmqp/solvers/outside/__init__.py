"""Adapters for the solvers of other libraries."""

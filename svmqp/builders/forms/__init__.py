"""A program written out: as a formula, as matrices, and for cvxpy."""

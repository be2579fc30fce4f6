"""The four problems, and their statements as matrices and as cvxpy programs."""

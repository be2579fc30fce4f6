"""The problems that users state, and their forms as matrices and as cvxpy programs."""

"""The lower bound's allowance for rounding."""

import numpy as np
import pytest

import svmqp
from svmqp.proof.lower import _conjugate


@pytest.mark.parametrize("v", [-0.1, 0.0, 0.1])
@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 0), (-1, 1), (0.5, 2)])
@pytest.mark.parametrize("ridge", [1e-3, 1.0])
def test_the_conjugate_in_a_box_allows_for_an_error_that_takes_v_across_zero(ridge, bounds, v):
    """The second weight has no ridge, so that the conjugate has no unique maximiser."""
    low, high = bounds
    program = svmqp.SoftMargin(
        [[0, 1], [1, 0]], [0, 1], penalty_weights=[ridge, 0], bounds=([low, -1], [high, 1])
    ).program
    v = np.array([v, 0.0])
    error = np.array([0.25, 0.0])
    found = _conjugate(program, v, 0.0, error, np.zeros(0, int), np.inf, doubled=False)
    for true in v[0] + error[0] * np.linspace(-1, 1, 5):
        u = np.clip(true / ridge, low, high)
        assert true * u - ridge * u * u / 2 <= found.value + found.allowance


@pytest.mark.parametrize("unit", [1e-90, 1e79, 1e80, 1e90])
def test_a_hard_margins_bound_holds_where_the_square_of_its_multipliers_is_no_float(unit):
    X = unit * np.array([[0, 0], [2, 2], [2, 0], [3, 0]])
    proof = svmqp.solve(svmqp.HardMargin(X, [-1, -1, 1, 1])).certificate
    assert 1 - 1e-6 < proof.lower * unit**2 <= 1 <= proof.upper * unit**2

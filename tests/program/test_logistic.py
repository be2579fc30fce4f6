"""The logistic loss's closed forms, against high precision and finite differences."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

from svmqp.program.losses import Logistic
from svmqp.program.losses.logistic import _NARROW

M = np.concatenate([np.linspace(-40, 40, 321), [-800, 800]])
SLOPES = np.array([0, 5e-324, 1e-300, 1e-12, 0.01, 0.3, 0.5, 0.8, 1 - 1e-9, 1 - 2**-53, 1])
EXACT = np.zeros(1)


def conjugate(a):
    return a + xlogy(a, a) + xlogy(1 - a, 1 - a)


def test_the_derivatives_are_those_of_the_formula():
    at = Logistic().derivatives(M, EXACT, 0.0)
    np.testing.assert_allclose(at.value, np.logaddexp(0, M - 1), rtol=1e-14)
    np.testing.assert_allclose(at.by_m, expit(M - 1), rtol=1e-14)
    np.testing.assert_allclose(at.curvature, expit(M - 1) * expit(1 - M), rtol=1e-14)


def test_every_plane_is_under_the_loss_and_a_tangent_touches_it():
    loss = np.logaddexp(0, M.astype(np.longdouble) - 1)
    tangent = Logistic().plane(None, M, EXACT)
    np.testing.assert_allclose(tangent.a * M - tangent.k, loss.astype(float), 1e-11, 1e-300)
    for a, _, k in (tangent, Logistic().plane(np.append(SLOPES, [-1, 2]), M[:13], EXACT)):
        assert (np.outer(M.astype(np.longdouble), a) - k <= loss[:, None]).all()


def test_within_its_room_the_conjugate_is_under_the_parabola():
    room, slope, curvature = found = Logistic().room(SLOPES)
    assert np.isfinite(found).all()
    assert room[0] == room[-1] == 0 and room[5] == 0.15
    for share in np.linspace(-1, 1, 21):
        step = share * room
        parabola = conjugate(SLOPES) + slope * step + curvature * step * step / 2
        assert (conjugate(SLOPES + step) <= parabola + 1e-14).all()


@pytest.mark.parametrize("s", [1e-9, 0.01, _NARROW])
def test_a_narrow_average_is_within_its_stated_error(s):
    """The trapezoid rule converges geometrically on an analytic function."""
    z = np.arange(-100, 101, dtype=np.longdouble) / 8
    weights = np.exp(-z * z / 2)
    m = M[:-2]
    truth = np.logaddexp(0, m[:, None] - 1 + s * z) @ weights / weights.sum()
    at = Logistic().derivatives(m, np.array([s]), 0.0)
    assert (np.abs(at.value - truth) <= at.error).all()
    assert (at.error <= 1e-12 * truth).all()

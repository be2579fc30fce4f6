"""Problems whose answers were established outside svmqp.

The margins were proved in rational arithmetic on the float64 data. The objectives were bracketed
by a primal value and a dual bound, to the digits shown. Iris, WDBC and digits are
scikit-learn's copies.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

import svmqp

COURSE = np.array([[0.0, 0], [2, 2], [2, 0], [3, 0]]), np.array([-1, -1, 1, 1])
XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([-1, -1, 1, 1])


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def thin(g, angle=0.0):
    """Five points whose margin is g."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.array([[-1, -g], [1, -g], [0, g], [0, 1], [0, -1]]) @ turn, np.array(
        [-1, -1, 1, 1, -1]
    )


def hard_margins():
    """name: (X, y, margin). The margin is None where no plane separates the classes."""
    X, y = COURSE
    course = 0.7071067811865476
    iris, species = load_iris(return_X_y=True)
    digits, digit = load_digits(return_X_y=True)
    digits, digit = digits[np.isin(digit, (3, 8))], digit[np.isin(digit, (3, 8))]
    wdbc, diagnosis = load_breast_cancer(return_X_y=True)
    wide = np.random.default_rng(0).standard_normal((20, 2000))
    return {
        "course": (X, y, course),
        "course as integers": (X.astype(int), y, course),
        "course repeated": (np.tile(X, (5, 1)), np.tile(y, 5), course),
        "course with a constant column": (np.column_stack([X, np.full(4, 7.0)]), y, course),
        **{f"course times {k:g}": (X * k, y, course * k) for k in (1e-10, 1e-8, 1e8)},
        **{f"course plus {k:g}": (X + k, y, course) for k in (1e6, 1e9)},
        "course with one column times 1e6": (X * [1e6, 1], y, 0.9999999999995),
        **{f"thin {g:g}": (*thin(g), g) for g in (1e-6, 1e-9)},
        **{f"thin {g:g} rotated": (*thin(g, 0.7), g) for g in (1e-6, 1e-9)},
        "setosa": (iris, species == 0, 0.817555769288821),
        "setosa plus 1e6": (iris + 1e6, species == 0, 0.817555769288821),
        "digits": (digits, digit, 3.329492935710304),
        "digits times 1e4": (digits * 1e4, digit, 3.329492935710304e4),
        "wdbc standardised": (standardised(wdbc), diagnosis, 1.3998468065676813e-3),
        "wdbc raw": (wdbc, diagnosis, 4.1371368425453056e-5),
        "wide": (wide, np.repeat([-1, 1], 10), 10.076484356031552),
        "xor": (*XOR, None),
        "versicolor and virginica": (iris[50:], species[50:], None),
        "one point with both labels": (np.vstack([X, X[:1]]), np.append(y, 1), None),
    }


def objectives():
    """name: (problem, optimum), at C = 1. WDBC's columns 10 to 19 are the errors of 0 to 9."""
    X, y = load_breast_cancer(return_X_y=True)
    values, errors = X[:, :10], X[:, 10:20]
    scaled = svmqp.Gaussians(standardised(values), std=errors / values.std(axis=0))
    partly_exact = svmqp.Gaussians(X, std=np.pad(errors, ((0, 0), (0, 20))))
    return {
        "expected raw": (svmqp.ExpectedHinge(svmqp.Gaussians(values, std=errors), y), 128.5426283),
        "expected standardised": (svmqp.ExpectedHinge(scaled, y), 93.6091863),
        "expected raw, partly exact": (svmqp.ExpectedHinge(partly_exact, y), 50.3227100),
        "soft raw": (svmqp.SoftMargin(X, y), 48.8757257),
        "soft standardised": (svmqp.SoftMargin(standardised(X), y), 26.5254552),
    }

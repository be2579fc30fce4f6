"""Kernels: speed against SVC, memory on 100,000 rows, and the lift of Gaussians against sampling.

python -m problems.benchmarks.kernels [speed] [memory] [lift] [landmarks]
"""

import resource
import subprocess
import sys

import numpy as np
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from problems.benchmarks.measuring import best_of, heading, row, run_parts
from problems.benchmarks.tables import real_table, real_tables
from problems.benchmarks.workloads import error_bars, tall
from svmqp import ExpectedHinge, Gaussians, Kernel, SoftMargin, solve

C = 10
TRAINING_DRAWS, TESTING_DRAWS = 100, 4000


def fit(X, y):
    return solve(SoftMargin(X, y, C=C, kernel=Kernel.rbf()))


def speed():
    fit(*tall(1000, 5))  # loads the compiled loop
    heading("Table", "Rows", "Features", "Status", "Fit, s", "x `SVC`", "Predict, s", "x `SVC`")
    for name, (X, y) in real_tables().items():
        repeats = 9 if len(y) < 15_000 else 2
        ours, solution = best_of(repeats, fit, X, y)
        theirs, peer = best_of(repeats, SVC(C=C).fit, X, y)
        our_scoring, scores = best_of(repeats, solution.model.decision_function, X)
        their_scoring, their_scores = best_of(1, peer.decision_function, X)
        np.testing.assert_allclose(scores, their_scores, atol=0.05)
        row(
            name, f"{len(y):,}", X.shape[1], solution.status, f"{ours:.2f}", f"{theirs / ours:.1f}",
            f"{our_scoring:.3f}", f"{their_scoring / our_scoring:.0f}",
        )  # fmt: skip


def memory():
    heading("100,000 rows, 10 features", "Status", "Seconds", "Peak memory, MB")
    for name in ("SoftMargin", "ExpectedHinge"):
        job = f"from problems.benchmarks.kernels import large; large({name!r})"
        subprocess.run([sys.executable, "-c", job], check=True)


def large(name):
    """Train and predict. The peak is the whole process's, so each problem gets a new one."""
    X, y = tall(100_000, 10)
    build = {"SoftMargin": SoftMargin, "ExpectedHinge": ExpectedHinge}[name]
    data = Gaussians(X, std=error_bars(X)) if build is ExpectedHinge else X
    seconds, solution = best_of(1, lambda: solve(build(data, y, C=C, kernel=Kernel.rbf())))
    solution.model.predict(data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    row(f"`{name}`", solution.status, f"{seconds:.0f}", f"{peak / 1e6:,.0f}")


def draws(X, errors, count, rng):
    """`count` points from each row's Gaussian, shape (count · n, d)."""
    return (X + errors * rng.standard_normal((count, *X.shape))).reshape(-1, X.shape[1])


def against_sampling(size):
    """Two moons whose errors are about `size` times the kernel's width, which is 1/sqrt(2γ)."""
    rng, gamma = np.random.default_rng(0), 2.0
    X, y = make_moons(200, noise=0.15, random_state=0)
    y, errors = 2 * y - 1, size / np.sqrt(2 * gamma) * rng.uniform(0.5, 1.5, X.shape)
    data, kernel = Gaussians(X, std=errors), Kernel.rbf(gamma)
    fresh = draws(X, errors, TESTING_DRAWS, rng)

    def sampled(solution):
        """The true objective, and how often each row falls on the positive side."""
        scores = solution.model.decision_function(fresh).reshape(TESTING_DRAWS, -1)
        loss = np.maximum(1 - y * scores, 0).mean(axis=0).sum()
        return 0.5 / solution.margin**2 + C * loss, (scores > 0).mean(axis=0)

    copies = draws(X, errors, TRAINING_DRAWS, rng), np.tile(y, TRAINING_DRAWS)
    best, _ = sampled(solve(SoftMargin(*copies, C=C / TRAINING_DRAWS, kernel=kernel)))
    lifted = solve(ExpectedHinge(data, y, C=C, kernel=kernel))
    true, positive = sampled(lifted)
    isotropic = solve(ExpectedHinge(data, y, C=C, kernel=Kernel.rbf(gamma, errors="isotropic")))
    blind = solve(SoftMargin(X, y, C=C, kernel=kernel))
    return [
        f"{lifted.objective / true - 1:+.1%}",
        f"{np.abs(lifted.model.side_probability(data) - positive).max():.3f}",
        *(f"{value / best - 1:+.1%}" for value in (true, sampled(isotropic)[0], sampled(blind)[0])),
    ]


def lift():
    heading(
        "Errors / width", "Reported objective", "Side probability", "Excess: Jacobian",
        "Excess: isotropic", "Excess: errors ignored",
    )  # fmt: skip
    for size in (0.05, 0.1, 0.2, 0.4, 0.8):
        row(size, *against_sampling(size))


def landmarks():
    """Held-out accuracy when the errors are too small to matter, so that only the lift differs."""
    counts = (64, 256, 1024)
    heading("Table", *(f"{count:,} landmarks" for count in counts), "Exact kernel")
    for name in ("phoneme", "satimage", "letter"):
        X, y = real_table(name)
        train, test = np.split(np.random.default_rng(0).permutation(len(y)), [3000])
        data = Gaussians(X[train], std=0.01)
        kernels = (Kernel.rbf(landmarks=count, errors="isotropic") for count in counts)
        solutions = [solve(ExpectedHinge(data, y[train], C=C, kernel=k)) for k in kernels]
        solutions.append(fit(X[train], y[train]))
        row(name, *(f"{np.mean(s.model.predict(X[test]) == y[test]):.3f}" for s in solutions))


if __name__ == "__main__":
    run_parts(speed, memory, lift)

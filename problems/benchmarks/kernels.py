"""Kernels: speed against SVC and SVR, memory on 100,000 rows, and the lift against sampling.

python -m problems.benchmarks.kernels [speed] [regression] [memory] [lift] [landmarks]
"""

import resource
import subprocess
import sys

import numpy as np
from sklearn.datasets import load_wine, make_friedman1, make_moons
from sklearn.svm import SVC, SVR

from problems.benchmarks.measuring import best_of, heading, row, run_parts
from problems.benchmarks.tables import real_table, real_tables
from problems.benchmarks.workloads import error_bars, tall
from svmqp import ExpectedHinge, Gaussians, Kernel, Regression, SoftMargin, solve

C = 10
DRAWS = 4000


def fit(X, y):
    return solve(SoftMargin(X, y, C=C, kernel=Kernel.rbf()))


def speed():
    """The peers are scikit-learn's SVC, and scikit-learn-intelex's, which uses every core."""
    from sklearnex.svm import SVC as IntelSVC

    fit(*tall(2500, 5))  # loads the compiled loops
    heading("Table", "Rows", "Features", "Status", "Fit, s", "x `SVC`", "x intelex")
    for name, (X, y) in real_tables().items():
        repeats = 5 if len(y) < 15_000 else 2
        ours, solution = best_of(repeats, fit, X, y)
        plain, peer = best_of(1, SVC(C=C).fit, X, y)
        intel = best_of(repeats, IntelSVC(C=C).fit, X, y)[0]
        scores = solution.model.decision_function(X[:500])
        np.testing.assert_allclose(scores, peer.decision_function(X[:500]), atol=0.05)
        ratios = (f"{theirs / ours:.1f}" for theirs in (plain, intel))
        row(name, f"{len(y):,}", X.shape[1], solution.status, f"{ours:.2f}", *ratios)


def noisy_line(n):
    """Fifty correlated features, and a linear target with heavy-tailed noise."""
    X, rng = tall(n, 50)[0], np.random.default_rng(1)
    return X, X @ rng.standard_normal(50) / 7 + rng.standard_t(3, n) / 2


def friedman(n):
    X, target = make_friedman1(n, noise=1, random_state=0)
    return (X - X.mean(axis=0)) / X.std(axis=0), (target - target.mean()) / target.std()


def regression():
    def fitted(X, target, C):
        return solve(Regression(X, target, C=C, kernel=Kernel.rbf()))

    fitted(*friedman(2500), 1)
    heading("Table", "Rows", "C", "Status", "Fit, s", "x `SVR`")
    for table in (noisy_line, friedman):
        for n, C in ((5000, 1), (5000, 10), (20_000, 1)):
            X, target = table(n)
            ours, solution = best_of(2, fitted, X, target, C)
            theirs, peer = best_of(1, SVR(C=C).fit, X, target)
            predictions = solution.model.predict(X[:500])
            np.testing.assert_allclose(predictions, peer.predict(X[:500]), atol=0.05)
            name = table.__name__.replace("_", " ")
            row(name, f"{n:,}", C, solution.status, f"{ours:.2f}", f"{theirs / ours:.1f}")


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


def against_sampling(X, y, gamma, size):
    """The errors are about `size` times the kernel's width, which is 1/sqrt(2γ)."""
    rng = np.random.default_rng(0)
    errors = size / np.sqrt(2 * gamma) * rng.uniform(0.5, 1.5, X.shape)
    data = Gaussians(X, std=errors)
    draws = (X + errors * rng.standard_normal((DRAWS, *X.shape))).reshape(-1, X.shape[1])

    def judged(build, lift):
        """The true objective, and the errors of the reported one and of the side probabilities."""
        solution = solve(build(data, y, C=C, kernel=Kernel.rbf(gamma, errors=lift)))
        scores = solution.model.decision_function(draws).reshape(DRAWS, -1)
        true = 0.5 / solution.margin**2 + C * np.maximum(1 - y * scores, 0).mean(axis=0).sum()
        missed = np.abs(solution.model.side_probability(data) - (scores > 0).mean(axis=0)).max()
        return true, f"{solution.objective / true - 1:+.0%}", f"{missed:.2f}"

    best, *matched = judged(ExpectedHinge, "moments")
    first_order = judged(ExpectedHinge, "jacobian")
    others = first_order, judged(ExpectedHinge, "isotropic"), judged(SoftMargin, "isotropic")
    return *matched, *first_order[1:], *(f"{true / best - 1:+.0%}" for true, _, _ in others)


def lift():
    heading(
        "Table", "Errors / width", "Objective", "Side", "Jacobian: objective", "Jacobian: side",
        "Excess: Jacobian", "Excess: isotropic", "Excess: errors ignored",
    )  # fmt: skip
    (moons, side), (wine, grape) = (
        make_moons(200, noise=0.15, random_state=0),
        load_wine(return_X_y=True),
    )
    tables = {
        "two moons": (moons, 2 * side - 1, 2.0),
        "wine": ((wine - wine.mean(axis=0)) / wine.std(axis=0), 2 * (grape == 1) - 1, 1 / 13),
    }
    for name, table in tables.items():
        for size in (0.1, 0.2, 0.4, 0.8):
            row(name, size, *against_sampling(*table, size))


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
    # Memory comes first, because a child process inherits its parent's peak.
    run_parts(memory, speed, regression, lift, landmarks)

"""Generate problems that are awkward in the ways that real data is, several ways at once."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

import svmqp

# Part of each shape's seed. Tests name the seeds that need a safeguard, so these must not change.
STREAMS = {"small": 5, "tall": 4, "wide": 4, "very tall": 8, "fairly wide": 5}


@dataclass
class Case:
    """`kind` is hard, soft, expected or chance. `plane` is a (w, b) known to be good, if any."""

    name: str
    kind: str
    X: np.ndarray
    y: np.ndarray
    separable: bool = False
    plane: tuple | None = None
    errors: dict = field(default_factory=dict)
    C: float = 1.0
    weight: np.ndarray | None = None
    intercept: bool = True
    sparse: bool = False

    def problem(self):
        X = sp.csr_array(self.X) if self.sparse else self.X
        if self.kind == "hard":
            return svmqp.HardMargin(X, self.y, fit_intercept=self.intercept)
        stated = {"soft": svmqp.SoftMargin, "expected": svmqp.ExpectedHinge}
        return stated.get(self.kind, svmqp.ChanceConstrained)(
            svmqp.Gaussians(X, **self.errors),
            self.y,
            C=self.C,
            sample_weight=self.weight,
            fit_intercept=self.intercept,
        )


def generate(kind, seed, size="small"):
    """One case. `size` names its shape, which decides the shortcuts that run."""
    rng = np.random.default_rng([seed, len(kind), STREAMS[size]])
    n, d = {
        "small": (rng.choice([6, 20, 60, 200]), rng.choice([1, 2, 3, 5, 12, 30, 100])),
        "tall": (rng.choice([3000, 12_000, 50_000]), rng.choice([2, 10, 45])),
        "wide": (rng.choice([100, 400, 900]), rng.choice([350, 1200])),
        "very tall": (200_000, 10),
        "fairly wide": (1800, 320),
    }[size]
    case = Case(f"{kind} {size} {seed}: {n} x {d}", kind, rng.standard_normal((n, d)), np.ones(n))
    case.intercept = bool(rng.random() > 0.15)
    style = rng.choice(["normal", "grid", "heavy", "sparse"], p=[0.5, 0.15, 0.15, 0.2])
    if style == "grid":
        case.X = np.round(case.X)
    elif style == "heavy":
        case.X = rng.standard_t(2, (n, d))
    elif style == "sparse":
        case.X *= rng.random((n, d)) < max(0.03, 2 / d)
        case.sparse = True
    case.name += f", {style}" + ", no intercept" * (not case.intercept)
    (_plant_margin if kind == "hard" else _label_noisily)(case, rng)
    for distort in _DISTORTIONS:
        if rng.random() < 0.22:
            distort(case, rng)
    if kind in ("expected", "chance"):
        _add_errors(case, rng)
    return case


def _plant_margin(case, rng):
    """Leave an empty slab with rows on both its faces, or else make the hulls overlap."""
    X, (n, d) = case.X, case.X.shape
    normal = rng.standard_normal(d) * (rng.random(d) < (0.1 if case.sparse else 1))
    normal[0] += 1
    normal /= np.linalg.norm(normal)
    g = 10.0 ** rng.choice([0, -1, -2, -3, -5, -7])
    height = X @ normal
    case.y = np.where(height + 1e-9 * rng.standard_normal(n) > 0, 1.0, -1.0)
    case.y[:3] = -1, -1, 1
    on_face = np.arange(n) < 3 + rng.integers(0, min(2 * d, n // 2))
    X += np.outer(case.y * (g + abs(height) * ~on_face) - height, normal)
    X[2] = (X[0] + X[1]) / 2 + 2 * g * normal  # so no wider slab exists
    case.separable, case.plane = True, (normal / g, 0.0)
    case.name += f", margin {g:g}"
    if rng.random() < 0.3:
        positive = X[case.y > 0]
        inside = len(positive) > 5 * d and not case.sparse and rng.random() < 0.7
        X[-1], case.y[-1] = positive[:-1].mean(axis=0) if inside else X[2], -1
        case.separable, case.plane = False, None
        case.name += ", overlapping"


def _label_noisily(case, rng):
    n, d = case.X.shape
    signal = case.X @ rng.standard_normal(d) / np.sqrt(d)
    noise, share = rng.choice([0, 0.3, 3, 100]), rng.choice([0.5, 0.5, 0.1, 0.0001])
    signal += (noise + 1e-9) * rng.standard_normal(n)
    case.y = np.where(signal > np.quantile(signal, 1 - share), 1.0, -1.0)
    case.C = 10.0 ** rng.choice([-6, -3, -1, 0, 0, 1, 3, 6])
    case.name += f", noise {noise:g}, positives {share:g}, C {case.C:g}"
    if rng.random() < 0.25:
        case.weight = rng.lognormal(0, 2, n) * (rng.random(n) > 0.3)
        case.weight[[case.y.argmin(), case.y.argmax()]] = 1
        case.name += ", weights"


def _remap(case, A, name):
    """X ↦ X·A, for A of full row rank."""
    case.X = case.X @ A
    case.plane = case.plane and (np.linalg.pinv(A, rcond=0) @ case.plane[0], case.plane[1])
    case.name += f", {name}"


def _scale_columns(case, rng):
    _remap(case, np.diag(10 ** rng.uniform(-3, 3, case.X.shape[1])), "raw columns")


def _change_units(case, rng):
    k = 10.0 ** rng.choice([-10, -4, 4, 8] if case.kind == "hard" else [-4, -2, 2, 3])
    _remap(case, k * np.eye(case.X.shape[1]), f"times {k:g}")


def _add_dependent_columns(case, rng):
    identity = np.eye(case.X.shape[1])
    _remap(case, np.column_stack([identity, identity[0], identity[0] + identity[-1]]), "twins")


def _add_constant_column(case, rng):
    case.X = np.column_stack([case.X, np.full(len(case.y), abs(case.X).mean())])
    case.plane = case.plane and (np.append(case.plane[0], 0), case.plane[1])
    case.name += ", constant column"


def _shift(case, rng):
    """Far enough that the spread loses digits, and not so far that a thin margin is lost."""
    if not case.intercept or case.sparse:
        return
    shift = 1e6 * case.X.std(axis=0)
    if case.plane:
        shift *= min(1, 1e7 / (abs(case.plane[0]) @ shift))
        case.plane = case.plane[0], case.plane[1] - case.plane[0] @ shift
    case.X, case.name = case.X + shift, case.name + ", shifted"


def _reorder(case, rows, name):
    case.X, case.y, case.name = case.X[rows], case.y[rows], f"{case.name}, {name}"
    case.weight = None if case.weight is None else case.weight[rows]


def _repeat_rows(case, rng):
    n = len(case.y)
    _reorder(case, np.append(np.arange(n), rng.integers(0, max(3, n // 10), n // 2)), "repeats")


def _sort_by_class(case, rng):
    _reorder(case, np.argsort(case.y, kind="stable"), "sorted")


_DISTORTIONS = (
    _add_dependent_columns,
    _scale_columns,
    _change_units,
    _add_constant_column,
    _shift,
    _repeat_rows,
    _sort_by_class,
)


def _add_errors(case, rng):
    n, d = case.X.shape
    size = 10.0 ** rng.choice([-7, -2, -1, -0.5, 0, 1, 4])
    unit = size * (case.X.std(axis=0) + (case.X.std(axis=0) == 0))
    cells = unit * rng.lognormal(0, 1, (n, d))
    forms = {
        "per cell": {"std": cells},
        "exact rows": {"std": cells * (rng.random((n, 1)) < 0.5)},
        "exact columns": {"std": cells * (rng.random(d) < 0.5)},
        "per row": {"var": (cells[:, :1]) ** 2},
        "rank one": {"factor": (cells * rng.choice([-1, 1], (n, d)))[:, :, None]},
        "shared rank two": {"factor": unit[:, None] * rng.standard_normal((d, 2))},
    }
    form = rng.choice(list(forms))
    case.errors = forms[form]
    case.name += f", errors {form} {size:g}"

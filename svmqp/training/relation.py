"""The plane through rows that have errors in their features and their target, and a scatter.

True rows come from a Gaussian population, and a true target is w·x + b plus a scatter of deviation
s. That is the model of Kelly (2007, ApJ 665, 1489). Deconvolution gives each row a posterior mean
mᵢ and covariance Pᵢ, so its residual rᵢ from w·mᵢ + b has the variance vᵢ = s² + σᵢ² + wᵀPᵢw, where
σᵢ is the target's error. Two steps then alternate, as in Huber's proposal 2 (1964):

1. Find the s at which the clipped χ² equals its expectation.
2. Minimise Huber's loss of rᵢ/√vᵢ, by a certified solve.

Where errors differ from row to row, the residuals' sizes tell of w too, through vᵢ. Step 2 has a
second term for each row that says so. Without the clipping, the two steps are Fisher's scoring of
the targets' likelihood.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtr

from svmqp.builders.problems import Regression
from svmqp.data.arrays import EPS, Array, Mask
from svmqp.data.covariance import Covariance
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.errors import TooLargeError, warn
from svmqp.model.linear import Relation
from svmqp.model.planes import BLOCK_CELLS
from svmqp.model.steps.deconvolution import Deconvolution
from svmqp.model.steps.inputs import densified
from svmqp.model.steps.population import fit_population
from svmqp.model.steps.scaling import Scaling
from svmqp.program.losses import Huber
from svmqp.records import record
from svmqp.solving.batch import Batch
from svmqp.training.intervals import with_intervals
from svmqp.training.planes import Training, checked_classes
from svmqp.training.preparation import Steps
from svmqp.training.recipe import DELTA, Recipe
from svmqp.training.weighing import unit_weight, weights_of

# A residual that comes from the features' errors alone is clipped this many deviations past δ. It
# is as skewed as the true rows are: if they are exponential, clipping at δ takes 5% off the slope.
_WIDER = 4.0
# E min(z², δ²), for a standard normal z.
_CLIPPED_SQUARE = chdtr(3, DELTA**2) + DELTA**2 * (1 - chdtr(1, DELTA**2))
# The standard errors solve for the population's features² parameters, in a second at this width.
MAX_FEATURES = 60
# Real tables take 2 to 5 rounds, and a few rows with very uneven errors up to 50.
_MOST_ROUNDS = 100
# No residual is taken to be known more finely than this share of the targets' spread.
_RESOLUTION = 1e-12
# Past so many times its clip, a residual's size would only loosen the solve's relative gap.
_FAR = 100.0


def fit_relation(examples: Examples, recipe: Recipe) -> tuple[Steps, Training]:
    """The relation's own steps, and its plane after them, with the last solve.

    The model has no `relation` and no intervals if the plane can pass through all the rows.
    """
    _, member = checked_classes(examples, recipe)
    examples = examples[member == 0]
    n, d = examples.data.shape
    if d > MAX_FEATURES:
        raise TooLargeError(
            f"A relation takes at most {MAX_FEATURES} features, and there are {d:,}. Select fewer, "
            "or use a penalty, as SVMRegressor and --problem soft do."
        )
    data = densified(examples.data)
    weights = weights_of(examples) / unit_weight(examples)
    scaling = Scaling.fit(data, weights)
    data = scaling(data)
    population = _population(data, weights, np.sqrt(recipe.tol))
    centre = np.median(examples.y)
    examples = replace(examples, data=data, y=examples.y - centre, weights=weights)
    rows = _Rows.of(examples, population)

    plane = np.zeros(d + 1)
    variances = np.ones(n)
    for number in range(_MOST_ROUNDS):
        variances, _ = rows.variances(plane, variances)
        solution = recipe.solve(rows.step(plane, variances))
        plane += solution.w
        if solution.w.any() or not number:  # a step of 0 leaves the plane as the last one proved it
            batch = Batch.of([solution])
        if np.mean((rows.A @ solution.w) ** 2 * weights / variances) <= recipe.tol:
            break
    else:
        unsettled = f"The relation was still moving after {_MOST_ROUNDS} solves. Look for outliers."
        warn([unsettled] * recipe.final, recipe.warning)

    batch = replace(batch, w=plane[None, :d])
    batch.b[0] = plane[d] + centre
    batch.iterations[0] = number + 1
    training = Training.of(batch, None, recipe, "relation", member)
    step = replace(population, gaps_only=data.noise.exact)
    free = np.append(plane[:d] != 0, True)  # the others are held at 0
    if recipe.final and n > free.sum():
        relation, left_out = rows.uncertainty(plane, variances, free)
        held = replace(examples, data=step(data))
        training = with_intervals(training.amended(relation=relation), held, left_out)
    return (scaling, step), training


def _population(data: Gaussians, weights: Array, tol: float) -> Deconvolution:
    """Of all the rows, with two rows' share of the errors added back (Fuller 1987, section 2.5).

    A few noisy rows may otherwise seem to have no true spread, and so an infinite slope.
    """
    population, _ = fit_population(data, weights, max_rows=len(data), tol=tol)
    share = 2 * np.median(data.std, axis=0) ** 2 / len(data)
    return replace(population, covariance=population.covariance + np.diag(share))


@record
class _Rows:
    """What is known of the true rows. Each has a last feature of 1, so a `plane` u is (w, b).

    `A` has the posterior means, and `moments` is the population's E[aaᵀ]. A row's residual y - u·a
    has the variance s² + `own` + 2u·`shared` + uᵀPu.
    """

    A: Array
    P: Covariance
    moments: Array
    y: Array
    own: Array
    shared: Array
    weights: Array

    @classmethod
    def of(cls, examples: Examples, population: Deconvolution) -> "_Rows":
        data = examples.data
        y = examples.y
        y_std = examples.y_std
        posterior = population(data)
        centre = np.append(population.mean, 1)
        A = np.column_stack([posterior.mean, np.ones(len(y))])
        P = posterior.noise.mapped(np.eye(A.shape[1], data.shape[1]))
        moments = np.pad(population.covariance, (0, 1)) + np.outer(centre, centre)
        own = np.zeros(len(y)) if y_std is None else y_std**2
        shared = np.zeros(A.shape)
        if examples.y_corr is not None:
            # With c the errors' covariance and q = moments⁻¹c, the target's error has mean q·a.
            c = np.zeros(A.shape)
            c[:, :-1] = examples.y_corr * data.std * y_std[:, None] * ~np.isnan(data.mean)
            q = c @ np.linalg.inv(moments)
            shared = np.vecdot(P.matrices(), q[:, None]) - c
            y = y - np.vecdot(q, A)
            own = own + np.vecdot(q, shared)
        return cls(A, P, moments, y, own, shared, examples.weights)

    def variances(self, plane: Array, earlier: Array, freedom: float = 1) -> tuple[Array, float]:
        """Each residual's variance, and the s² in it. `freedom` is the expected χ² for each row.

        A row that had a smaller variance `earlier` says more about the scatter.
        """
        known = np.maximum(self.own + (self.P.times(plane) + 2 * self.shared) @ plane, 0)
        squares = (self.y - self.A @ plane) ** 2
        weights = self.weights / earlier

        def excess(log_s2: float) -> float:
            clipped = np.minimum(squares / (known + np.exp(log_s2)), DELTA**2)
            return weights @ (clipped - freedom * _CLIPPED_SQUARE)

        least = (_RESOLUTION * (np.median(abs(self.y)) or abs(self.y).max() or 1.0)) ** 2
        if excess(np.log(least)) <= 0:
            return known + least, 0.0
        s2 = np.exp(brentq(excess, np.log(least), np.log(2 * squares.max() / freedom)))
        return known + s2, s2

    def step(self, plane: Array, variances: Array) -> Regression:
        """The problem whose solution is the change to `plane`: a term for each z, and each z²."""
        residuals = self.y - self.A @ plane
        clips = self._clips(plane, variances)
        reach = clips * np.sqrt(variances)
        # The slopes of v/2, less the part that a change of scatter would undo.
        slopes = self._halved_gradients(plane)
        slopes -= np.average(slopes, 0, self.weights * (variances.min() / variances) ** 2)
        X = np.vstack([self.A / reach[:, None], slopes / variances[:, None] / 2])
        squares = np.minimum(residuals**2 / variances, DELTA**2)
        # (z² - 1) / 2 estimates the change in log √v, with a variance of ½. Halved, it is in reach.
        targets = np.append(residuals / reach, (squares - _CLIPPED_SQUARE) / 4).clip(-_FAR, _FAR)
        weights = np.append(clips**2 * self.weights, 8 * self.weights)
        used = slice(len(reach) if self.P.shared else None)
        return Regression(
            X[used],
            targets[used],
            loss=Huber(1.0),
            penalty=None,
            sample_weight=weights[used],
            fit_intercept=False,
        )

    def uncertainty(self, plane: Array, variances: Array, free: Mask) -> tuple[Relation, Array]:
        """The sandwich covariance and the scatter; and each row's residual had it been left out.

        A row of leverage h draws the plane towards it, which hides that share of its variance. The
        share is put back as the errors state it, and again where it rests on the scatter.
        """
        n = len(self.y)
        residuals = self.y - self.A @ plane
        variances, s2 = self.variances(plane, variances, 1 - free.sum() / n)
        roots = np.sqrt(self.weights / variances)[:, None]
        # How far the plane moves with each target, shape (n, d + 1).
        gains = np.linalg.pinv(self.A * free * roots).T * roots
        leverages = np.minimum(np.vecdot(gains, self.A), 1 - 1 / n)
        clips = self._clips(plane, variances)
        reach = clips * np.sqrt(variances)
        pulls = np.clip(residuals, -reach, reach) / chdtr(1, clips**2)
        pulls /= 1 - leverages * s2 / variances
        influences = gains * pulls[:, None]
        if not self.P.exact:
            # Of a long table, a block of covariances is enough for this part.
            every = 1 + n * len(plane) ** 2 // BLOCK_CELLS
            some = slice(None, None, every)
            influences[some] -= np.sqrt(every) * self._through_population(plane, gains, some)
        covariance = influences.T @ influences + (gains.T * leverages * variances) @ gains
        return Relation(covariance, np.sqrt(s2)), residuals / (1 - leverages)

    def _clips(self, plane: Array, variances: Array) -> Array:
        """At how many deviations each residual is clipped."""
        return DELTA + _WIDER * np.minimum(self.P.between(plane, plane) / variances, 1)

    def _halved_gradients(self, plane: Array) -> Array:
        """½ ∂v/∂u for each row, shape (n, d + 1)."""
        return self.P.times(plane) + self.shared

    def _through_population(self, plane: Array, gains: Array, some: slice) -> Array:
        """How far each of `some` rows moves the plane, by moving the population.

        In the population's natural parameters N, a row's score is aaᵀ - K, where K = moments - P,
        and its information is K ⊗ K. A change δN moves a row's prediction by ½(∂v/∂u)ᵀ δN a.
        """
        A = self.A[some]
        weights = self.weights[some]
        cells = self.moments.size
        K = self.moments - self.P.take(some).matrices()
        scores = (A[:, None] * A[:, :, None] - K).reshape(-1, cells)
        moves = (A[:, None] * self._halved_gradients(plane)[some, :, None]).reshape(-1, cells)
        information = np.einsum("n,nij,nkl->ikjl", weights, K, K, optimize=True).reshape(-1, cells)
        information += EPS * np.eye(cells)  # a column may have no values
        return weights[:, None] * scores @ np.linalg.solve(information, moves.T @ gains[some])

"""A model trained on a file, with how well it does and what its user should beware of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from svmqp.data.examples import Examples
from svmqp.display.words import listed
from svmqp.io.dataset import Inventory
from svmqp.model import Model
from svmqp.records import record
from svmqp.training.findings import movements
from svmqp.training.folds import sample
from svmqp.training.planes import Training
from svmqp.training.race import Race
from svmqp.training.recipe import Recipe
from svmqp.training.validation import HeldOut

# A kernel model is scored on no more of its training rows. That gives its accuracy to 0.2%.
_SCORED_KERNEL_ROWS = 50_000
# A sparse file may have a million features, of which nobody reads past the first few.
_MOST_RANKED = 1000
# C = 1 suits a target of deviation 1. So many times off, the penalty drowns the loss.
_FAR_FROM_UNIT = 30


@record
class Outcome:
    """`training` is a fit of `recipe`, which won the `search` if there was one.

    `examples` are the rows in memory, and `held_out` has the predictions of `cv`.
    """

    inventory: Inventory
    examples: Examples
    training: Training
    recipe: Recipe
    search: Race | None
    held_out: HeldOut | None = None

    @cached_property
    def model(self) -> Model:
        """With the file's own labels and names. Elsewhere classes are counted from 0."""
        inventory = self.inventory
        # A sparse file's features need names only to record how they are numbered, if not from 1.
        named = inventory.response or inventory.schema or inventory.features[0] == "0"
        return replace(
            self.training.model,
            classes=inventory.classes and inventory.classes.labels[self.training.classes],
            feature_names=tuple(inventory.features) if named else None,
            label_name=inventory.response,
            uncertain=tuple(inventory.largest_errors),
            largest_errors=tuple(inventory.largest_errors.values()),
            schema=inventory.schema,
        )

    @cached_property
    def fitted(self) -> HeldOut:
        """The predictions for the training rows, or for a draw of very many."""
        rows = self.examples
        if self.training.kernel and len(rows) > _SCORED_KERNEL_ROWS:
            rows = sample(rows, _SCORED_KERNEL_ROWS)
        return HeldOut(rows.y, self.training.model.predict(rows.data))

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each feature's share in the scores, largest first."""
        moved = None if self.constant else movements(self.training.model, self.examples.data)
        if moved is None:
            return {}
        shares = moved / (moved.sum() or 1.0)
        order = np.argsort(-shares, kind="stable")[:_MOST_RANKED]
        return {self.inventory.features[j]: shares[j].item() for j in order if shares[j]}

    @property
    def unseen(self) -> HeldOut | None:
        """Predictions for rows that were not trained on. A search's flatter its winner a little."""
        if self.held_out or not self.search:
            return self.held_out
        held, predicted, _ = self.search.held_out
        return HeldOut(held.y, predicted)

    @property
    def constant(self) -> bool:
        predicted = self.fitted.predicted
        if self.recipe.regression:  # to within what the solve was asked for
            return bool(np.std(predicted) <= np.sqrt(self.recipe.tol) * np.std(self.fitted.y))
        odds = self.model.calibration  # they can rank a class that is never predicted
        return bool((predicted == predicted[0]).all()) and not (odds and odds.slope.any())

    @property
    def never_predicted(self) -> list[str]:
        if (classes := self.inventory.classes) is None:
            return []
        return [classes.names[code] for code in np.setdiff1d(self.fitted.y, self.fitted.predicted)]

    @property
    def cautions(self) -> Iterator[str]:
        recipe = self.recipe
        remedies = ["--balanced"] * (not recipe.regression and not recipe.class_weight)
        # A ridge has no slope at 0, so if w = 0 is best under it, that is so at any C.
        at_any_C = recipe.penalty == "l2" and not self.training.batch.lengths.any()
        remedies += ["other --features" if self.search or at_any_C else "a larger -C, or --tune"]
        if remarks := self.training.remarks:
            yield from remarks
        elif self.constant:
            yield (
                "The model is constant: it predicts the same for every row, whatever its features. "
                f"Try {', '.join(remedies)}."
            )
        elif absent := self.never_predicted:
            offer = "" if recipe.class_weight else " --balanced gives every class the same weight."
            yield f"{listed(absent)} {'are' if absent[1:] else 'is'} never predicted.{offer}"
        if recipe.error_features:
            yield (
                "Error sizes and missing-value flags were used as features. They can mirror how "
                "the labelled rows were chosen or observed, so check that new rows are measured "
                "alike. --no-error-features leaves them out."
            )
        if recipe.regression and not self.search:
            yield from self._about_the_targets_unit()

    def _about_the_targets_unit(self) -> Iterator[str]:
        recipe = self.recipe
        deviation = np.std(self.fitted.y)
        C = recipe.unit_of_C(self.examples)
        if recipe.penalised and not recipe.strength and C > _FAR_FROM_UNIT:
            weighted = ", under these weights" * (self.examples.weights is not None)
            yield (
                f"C = 1 is small for a target of deviation {deviation:.3g}{weighted}. "
                f"Try -C {C:.0f}."
            )
        if 0 < deviation < (tube := recipe.regression_loss.tube):
            yield f"--epsilon {tube:g} is more than the target's deviation, {deviation:.3g}."

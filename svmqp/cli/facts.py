"""What `train` found, as the object that --json prints. The report puts the same into words."""

from typing import Any

import numpy as np

from svmqp.data.arrays import dense
from svmqp.io.dataset import Inventory
from svmqp.training.outcome import Outcome
from svmqp.training.race import Entry, Race
from svmqp.training.validation import HeldOut

# The JSON of more coefficients than this would be tens of megabytes.
_MOST_COEFFICIENTS = 10**6


def facts(outcome: Outcome, folds: int | None) -> dict[str, Any]:
    training = outcome.training
    batch = training.batch
    found = {
        "status": training.status,
        "objective": batch.objective.sum(),
        "gap": batch.gap.max(),
        **(_of_targets(outcome) if outcome.recipe.regression else _of_classes(outcome)),
        "scored_rows": len(outcome.fitted.y),
        "constant": outcome.constant,
        "importances": outcome.importances,
        **_coefficients(outcome),
        **_about_input(outcome.inventory),
        **about_problem(outcome),
        "planes": len(batch),
        "backend": batch.report(0).stats.backend,
        "iterations": training.iterations,
        "notes": [*outcome.inventory.notes, *outcome.cautions],
    }
    if folds:
        found["cv_folds"] = folds
    if race := outcome.search:
        score = found.get("cv_r2", race.winner.mean)
        if "cv_pinball_loss" in found:
            score = -found["cv_pinball_loss"]
        found |= _about_search(race, score)
    return found


def _of_classes(outcome: Outcome) -> dict[str, Any]:
    classes: Any = outcome.inventory.classes
    judged = outcome.unseen or outcome.fitted
    confusion = np.zeros((len(classes.names),) * 2, int)
    np.add.at(confusion, (judged.y, judged.predicted), 1)
    with np.errstate(invalid="ignore"):  # a class that is never predicted has no precision
        precision, recall = (confusion.diagonal() / confusion.sum(axis) for axis in (0, 1))
    found = {
        "label": outcome.inventory.response,
        "classes": classes.labels,
        "class_rows": classes.counts,
        "accuracy": outcome.fitted.accuracy,
        "baseline": max(classes.counts) / sum(classes.counts),
        "confusion_of": "held-out rows" if outcome.unseen else "training rows",
        "confusion": confusion,
        "precision": precision,
        "recall": recall,
        "never_predicted": outcome.never_predicted,
    }
    if outcome.recipe.loss_name != "logistic":
        training = outcome.training
        found["margin"] = training.answer(int(training.batch.lengths.argmax())).margin
    if held := outcome.held_out:
        error = np.sqrt(held.accuracy * (1 - held.accuracy) / len(held.y))
        found |= {"cv_accuracy": held.accuracy, "cv_accuracy_error": error, "cv_auc": held.auc}
    return found


def _of_targets(outcome: Outcome) -> dict[str, Any]:
    quantile = outcome.model.quantile
    y = outcome.fitted.y
    baseline = y.std()
    if quantile:
        baseline = HeldOut(y, np.quantile(y, quantile)).errors(quantile)["pinball_loss"]
    errors = outcome.fitted.errors(quantile)
    found = {"target": outcome.inventory.response, **errors, "baseline": baseline}
    if outcome.unseen:
        found |= {f"cv_{name}": score for name, score in outcome.unseen.errors(quantile).items()}
    return found


def _coefficients(outcome: Outcome) -> dict[str, Any]:
    """With several planes, each feature has a list. What a model lacks is None."""
    model = outcome.model
    names = outcome.inventory.features
    plane = np.prod(model.w.shape) <= _MOST_COEFFICIENTS and model.coefficients
    coef, intercept, coef_std, intercept_std = plane or [None] * 4

    def by_feature(values: Any) -> dict[str, Any] | None:
        return None if values is None else dict(zip(names, dense(values).T.tolist(), strict=True))

    return {
        "coefficients": by_feature(coef),
        "coefficient_errors": by_feature(coef_std),
        "intercept": intercept,
        "intercept_error": intercept_std,
        "scatter": model.relation and model.relation.scatter,
    }


def _about_search(race: Race, score: float) -> dict[str, Any]:
    """The best candidate of each kind, from the simplest.

    The winner has the model's one held-out `score`, and each other trails it as it did in the race.
    """
    best: dict[str, Entry] = {}
    for entry in race.entries:
        best[entry.name] = max(best.get(entry.name, entry), entry, key=lambda each: each.mean)
    best[race.winner.name] = race.winner
    return {
        "tuned": race.winner.params,
        "search_metric": race.metric.name,
        "search_score": score,
        "candidates": [
            {
                "name": name,
                "params": entry.params,
                "score": score - (race.winner.mean - entry.mean),
                "folds": len(entry.trials),
                "chosen": entry is race.winner,
            }
            for name, entry in best.items()
        ],
    }


def _about_input(inventory: Inventory) -> dict[str, Any]:
    tally = inventory.tally
    return {
        "rows": inventory.rows,
        "features": inventory.features,
        "uncertain": inventory.uncertain,
        "left_out": inventory.left_out,
        "rows_left_out": inventory.rows_left_out,
        "featureless_rows": inventory.featureless_rows,
        "target_errors": inventory.target_errors,
        "missing_values": tally.missing_values,
        "missing_errors": tally.missing_errors,
        "missing_errors_set_to": {n: inventory.largest_errors[n] for n in tally.missing_errors},
        "stand_ins": [
            {"column": name, "value": f"{mark:.10g}", "cells": cells}
            for (name, mark), cells in tally.stand_ins.items()
        ],
    }


def about_problem(outcome: Outcome) -> dict[str, Any]:
    recipe = outcome.recipe
    training = outcome.training
    kernel = training.kernel
    shape = ("gamma", "degree", "coef0")
    penalty = {"penalty": recipe.penalty if recipe.penalised else "none"}
    if not isinstance(penalty["penalty"], str):
        penalty = {"penalty": "elasticnet", "l1_ratio": recipe.penalty.l1_ratio}
    return {
        "problem": training.problem,
        "loss": recipe.loss_name,
        **recipe.loss_settings,
        **penalty,
        "kernel": recipe.kernel if kernel else "linear",
        **{name: getattr(kernel, name) for name in shape if hasattr(kernel, name)},
        **dict.fromkeys(("C", "lam", "nu")),
        **(recipe.strength or {"C": None if training.problem in ("hard", "relation") else 1.0}),
        "scaled": recipe.scale,
        "deconvolved": recipe.deconvolve,
        "normal_scores": recipe.normal_scores,
        "error_features": recipe.error_features,
        "landmarks": recipe.landmarks,
        "multi_class": recipe.multi_class,
    }

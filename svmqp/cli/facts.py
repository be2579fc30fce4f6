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
    training, regression = outcome.training, outcome.recipe.regression
    batch = training.batch
    found = {"status": training.status, "objective": batch.objective.sum(), "gap": batch.gap.max()}
    if not regression and outcome.recipe.loss_name != "logistic":
        found["margin"] = training.answer(int(batch.lengths.argmax())).margin
    found |= _scores(outcome.fitted, outcome) | {"scored_rows": len(outcome.fitted.y)}
    if held_out := outcome.unseen if regression else outcome.held_out:
        scores = _scores(held_out, outcome)
        if not regression:
            variance = held_out.accuracy * (1 - held_out.accuracy) / len(held_out.y)
            scores |= {"accuracy_error": np.sqrt(variance), "auc": held_out.auc}
        found |= {"cv_folds": folds} if folds else {}
        found |= {f"cv_{name}": score for name, score in scores.items()}
    if race := outcome.search:
        score = found.get("cv_r2", -found.get("cv_pinball_loss", -race.winner.mean))
        found |= _about_search(race, score)
    return found | {
        **_coefficients(outcome),
        **_findings(outcome),
        **_about_input(outcome.inventory),
        **about_problem(outcome),
        "planes": len(batch),
        "backend": batch.report(0).stats.backend,
        "iterations": training.iterations,
        "notes": [*outcome.inventory.notes, *outcome.cautions],
    }


def _scores(predictions: HeldOut, outcome: Outcome) -> dict[str, Any]:
    if quantile := outcome.recipe.loss_settings.get("quantile"):
        return {
            "coverage": predictions.coverage,
            "pinball_loss": predictions.pinball_loss(quantile),
        }
    names = ("rmse", "mae", "r2") if outcome.recipe.regression else ("accuracy",)
    return {name: getattr(predictions, name) for name in names}


def _coefficients(outcome: Outcome) -> dict[str, Any]:
    """With several planes, each feature has a list. What a model lacks is None."""
    model, names = outcome.model, outcome.inventory.features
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
        "search_metric": race.metric[0],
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


def _findings(outcome: Outcome) -> dict[str, Any]:
    found: dict[str, Any] = {"constant": outcome.constant, "importances": outcome.importances}
    if (classes := outcome.inventory.classes) is None:
        y = outcome.fitted.y
        if quantile := outcome.recipe.loss_settings.get("quantile"):
            return found | {"baseline": HeldOut(y, np.quantile(y, quantile)).pinball_loss(quantile)}
        return found | {"baseline": np.std(y)}
    judged = outcome.unseen or outcome.fitted
    count = len(classes.names)
    cells = np.bincount(count * judged.y + judged.predicted, minlength=count**2)
    confusion = cells.reshape(count, count)
    with np.errstate(invalid="ignore"):  # a class that is never predicted has no precision
        precision, recall = (confusion.diagonal() / confusion.sum(axis) for axis in (0, 1))
    return found | {
        "baseline": max(classes.counts) / outcome.inventory.rows,
        "confusion_of": "held-out rows" if outcome.unseen else "training rows",
        "confusion": confusion,
        "precision": precision,
        "recall": recall,
        "never_predicted": outcome.never_predicted,
    }


def _about_input(inventory: Inventory) -> dict[str, Any]:
    classes, tally = inventory.classes, inventory.tally
    response: dict[str, Any] = {"label" if classes else "target": inventory.response}
    if classes:
        response |= {"classes": classes.labels, "class_rows": classes.counts}
    return {
        "rows": inventory.rows,
        **response,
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
    recipe, training = outcome.recipe, outcome.training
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

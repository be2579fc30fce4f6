"""What `train` found, as the object that --json prints. The report puts the same into words."""

from typing import Any

import numpy as np

from svmqp.io.selection import Inventory
from svmqp.training.outcome import Outcome
from svmqp.training.race import Entry, Race
from svmqp.training.validation import HeldOut


def facts(outcome: Outcome, folds: int | None) -> dict[str, Any]:
    training, regression = outcome.training, outcome.recipe.regression
    batch = training.batch
    found = {"status": training.status, "objective": batch.objective.sum(), "gap": batch.gap.max()}
    if not regression and outcome.recipe.loss_name != "logistic":
        found["margin"] = training.answer(int(batch.lengths.argmax())).margin
    found |= _scores(outcome.fitted, regression) | {"scored_rows": len(outcome.fitted.y)}
    if held_out := outcome.held_out:
        scores = _scores(held_out, regression)
        if not regression:
            variance = held_out.accuracy * (1 - held_out.accuracy) / len(held_out.y)
            scores |= {"accuracy_error": np.sqrt(variance), "auc": held_out.auc}
        found |= {"cv_folds": folds} | {f"cv_{name}": score for name, score in scores.items()}
    if outcome.search:
        found |= _about_search(outcome.search)
    return found | {
        **_findings(outcome),
        **_about_input(outcome.inventory),
        **about_problem(outcome),
        "planes": len(batch),
        "backend": batch.report(0).stats.backend,
        "iterations": training.iterations,
        "notes": [*outcome.inventory.notes, *outcome.cautions],
    }


def _scores(predictions: HeldOut, regression: bool) -> dict[str, Any]:
    names = ("rmse", "mae", "r2") if regression else ("accuracy",)
    return {name: getattr(predictions, name) for name in names}


def _about_search(race: Race) -> dict[str, Any]:
    """The candidates are the best of each kind, from the simplest."""
    best: dict[str, Entry] = {}
    for entry in race.entries:
        best[entry.name] = max(best.get(entry.name, entry), entry, key=lambda each: each.mean)
    best[race.winner.name] = race.winner
    return {
        "tuned": race.winner.params,
        "search_metric": race.metric[0],
        "search_score": race.winner.mean,
        "candidates": [
            {
                "name": name,
                "params": entry.params,
                "score": entry.mean,
                "folds": len(entry.trials),
                "chosen": entry is race.winner,
            }
            for name, entry in best.items()
        ],
    }


def _findings(outcome: Outcome) -> dict[str, Any]:
    found: dict[str, Any] = {"constant": outcome.constant, "importances": outcome.importances}
    if (classes := outcome.inventory.classes) is None:
        return found | {"baseline": np.std(outcome.fitted.y)}
    judged, count = outcome.unseen or outcome.fitted, len(classes.names)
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
    kernel, shape = training.kernel, ("gamma", "degree", "coef0")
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
        **(recipe.strength or {"C": None if training.problem == "hard" else 1.0}),
        "scaled": recipe.scale,
        "deconvolved": recipe.deconvolve,
        "normal_scores": recipe.normal_scores,
        "error_features": recipe.error_features,
        "landmarks": recipe.landmarks,
        "multi_class": recipe.multi_class,
    }

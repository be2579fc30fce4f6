"""What `train` found, as the object that --json prints. The report puts the same into words."""

from typing import Any

import numpy as np

from svmqp.builders.parts import as_regression_loss
from svmqp.io.selection import Inventory
from svmqp.training.findings import Confusion
from svmqp.training.outcome import Outcome
from svmqp.training.target_units import REGRESSION_LOSSES
from svmqp.training.validation import HeldOut

KERNEL_SETTINGS = ("gamma", "degree", "coef0")


def facts(outcome: Outcome, folds: int | None) -> dict[str, Any]:
    training, regression = outcome.training, outcome.recipe.regression
    found = {
        "status": str(training.status),
        "objective": training.objective,
        "gap": training.gap,
        **({} if regression else {"margin": training.margin}),
        **_scores(outcome.fitted, regression),
        "scored_rows": len(outcome.fitted.y),
    }
    if held_out := outcome.held_out:
        scores = _scores(held_out, regression)
        if not regression:
            scores |= {"accuracy_error": held_out.accuracy_error, "auc": held_out.auc}
        found |= {"cv_folds": folds} | {f"cv_{name}": score for name, score in scores.items()}
    if search := outcome.search:
        found |= {
            "tuned": search.params,
            "search_metric": search.metric,
            "search_score": search.score,
            "candidates": [standing._asdict() for standing in search.table],
        }
    return found | {
        **_findings(outcome),
        **_about_input(outcome.inventory),
        **_about_problem(outcome),
        "backend": training.backend,
        "iterations": training.iterations,
        "notes": [*outcome.inventory.notes, *outcome.cautions],
    }


def _scores(predictions: HeldOut, regression: bool) -> dict[str, Any]:
    names = ("rmse", "mae", "r2") if regression else ("accuracy",)
    return {name: getattr(predictions, name) for name in names}


def _findings(outcome: Outcome) -> dict[str, Any]:
    found: dict[str, Any] = {"constant": outcome.constant, "importances": outcome.importances}
    if (classes := outcome.inventory.classes) is None:
        return found | {"baseline": np.std(outcome.fitted.y)}
    judged, count = outcome.unseen or outcome.fitted, len(classes.names)
    cells = np.bincount(count * judged.y + judged.predicted, minlength=count**2)
    confusion = Confusion(classes.labels, cells.reshape(count, count))
    return found | {
        "baseline": max(classes.counts) / outcome.inventory.rows,
        "confusion_of": "held-out rows" if outcome.unseen else "training rows",
        "confusion": confusion.counts,
        "precision": confusion.precision,
        "recall": confusion.recall,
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


def _about_problem(outcome: Outcome) -> dict[str, Any]:
    recipe, training = outcome.recipe, outcome.training
    kernel = training.kernel
    loss: dict[str, Any] = {"loss": recipe.loss or "hinge"}
    if recipe.regression:
        own = as_regression_loss(recipe.loss)
        for name, (kind, setting, _) in REGRESSION_LOSSES.items():
            if type(own) is kind:
                (value,) = own.settings.values()
                loss = {"loss": name, setting: value}
    penalty = {"penalty": recipe.penalty}
    if not isinstance(recipe.penalty, str):
        penalty = {"penalty": "elasticnet", "l1_ratio": recipe.penalty.l1_ratio}
    return {
        "problem": training.problem,
        **loss,
        **penalty,
        "C": None if training.problem == "hard" or recipe.lam else recipe.C or 1.0,
        "lam": recipe.lam,
        "kernel": recipe.kernel if kernel else "linear",
        **{name: getattr(kernel, name) for name in KERNEL_SETTINGS if hasattr(kernel, name)},
        "scaled": recipe.scale,
        "deconvolved": recipe.deconvolve,
        "normal_scores": recipe.normal_scores,
        "error_features": recipe.error_features,
        "landmarks": recipe.landmarks,
        "multi_class": recipe.multi_class,
        "planes": len(training.batch),
    }

"""What `train` says: the facts, which --json prints, and the same in words."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from svmqp.cli import console
from svmqp.display.words import counted, joined, tallied
from svmqp.io.selection import Inventory
from svmqp.training import Recipe
from svmqp.training.tables import Outcome

_PROBLEMS = {
    "hard": "hard margin",
    "soft": "soft margin",
    "expected": "expected hinge",
    "chance": "chance constraint",
}
_UNITS = {True: "standardised", False: "not rescaled"}
_KERNEL_SETTINGS = ("gamma", "degree", "coef0")


def facts(outcome: Outcome, folds: int | None) -> dict[str, Any]:
    inventory, recipe, training = outcome.inventory, outcome.recipe, outcome.training
    validation: dict[str, Any] = {"tuned": outcome.search.params} if outcome.search else {}
    if held_out := outcome.held_out:
        validation["cv_folds"] = folds
        validation |= {
            f"cv_{n}": getattr(held_out, n) for n in ("accuracy", "accuracy_error", "auc")
        }
    problem = training.problem
    return {
        "status": str(training.status),
        "objective": training.objective,
        "gap": training.gap,
        "margin": training.margin,
        "accuracy": outcome.accuracy,
        **validation,
        **_about_input(inventory),
        "problem": problem,
        "C": None if problem == "hard" or recipe.lam else recipe.C or 1.0,
        "lam": recipe.lam,
        **_about_kernel(training.kernel, recipe),
        "scaled": recipe.scale,
        "deconvolved": recipe.deconvolve,
        "backend": training.backend,
        "iterations": training.iterations,
    }


def fields(facts: Mapping[str, Any], inventory: Inventory) -> Iterator[tuple[str, str]]:
    yield from _inventory(inventory)
    yield "problem", ", ".join(_problem(facts))
    yield (
        "status",
        f"{facts['status']} ({facts['backend']}, {counted(facts['iterations'], 'step')})",
    )
    planes = len(facts["classes"]) * (len(facts["classes"]) - 1) // 2
    for name, form, over in (("objective", ".9g", "sum"), ("gap", ".1e", "largest")):
        yield name, f"{facts[name]:{form}}" + f" ({over} of {planes} pairs)" * (planes > 1)
    yield "margin", f"{facts['margin']:.6g}" + " (smallest)" * (planes > 1)
    yield "accuracy", f"{facts['accuracy']:.4f} on the training rows"
    if "cv_folds" in facts:
        accuracy = f"accuracy {facts['cv_accuracy']:.4f} ± {facts['cv_accuracy_error']:.4f}"
        auc = "" if facts["cv_auc"] is None else f", AUC {facts['cv_auc']:.4f}"
        yield "held out", f"{accuracy}{auc}, over {facts['cv_folds']} folds"
    yield "time", f"{facts['seconds']:.2f} s"
    yield "model", facts["model"] or "not saved (-o FILE saves it)"


def tell_inventory(inventory: Inventory, recipe: Recipe) -> None:
    """What was read, on stderr, for the commands whose result is something else."""
    units = _UNITS[recipe.scale] + " (--no-scale keeps the file's)" * recipe.scale
    console.print_fields([*_inventory(inventory), ("units", units)], sys.stderr)
    console.tell_notes(inventory.notes)


def _about_input(inventory: Inventory) -> dict[str, Any]:
    classes, tally = inventory.classes, inventory.tally
    response: dict[str, Any] = {"target": inventory.response}
    if classes:
        response = {
            "label": inventory.response,
            "classes": classes.labels,
            "class_rows": classes.counts,
        }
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
        "notes": inventory.notes,
    }


def _about_kernel(kernel: Any, recipe: Recipe) -> dict[str, Any]:
    if kernel is None:
        return {"kernel": "linear"}
    settings = {name: getattr(kernel, name) for name in _KERNEL_SETTINGS if hasattr(kernel, name)}
    return {"kernel": recipe.kernel, **settings}


def _inventory(inventory: Inventory) -> Iterator[tuple[str, str]]:
    name = inventory.response
    yield "rows", f"{inventory.rows:,}"
    if classes := inventory.classes:
        sizes = tallied(dict(zip(classes.names, classes.counts, strict=True)))
        yield "classes", f"{name}: {sizes}" if name else sizes
    elif name:
        yield "target", name
    for field, names in (("features", inventory.features), ("with errors", inventory.uncertain)):
        yield field, f"{len(names):,}" + f": {joined(names)}" * bool(name and names)
    yield from inventory.omissions


def _problem(facts: Mapping[str, Any]) -> Iterator[str]:
    yield _PROBLEMS[facts["problem"]]
    if facts["kernel"] != "linear":
        yield f"{facts['kernel']} kernel"
    settings = (name for name in (*_KERNEL_SETTINGS, "C", "lam") if facts.get(name) is not None)
    yield from (f"{name} = {facts[name]:g}" for name in settings)
    yield _UNITS[facts["scaled"]]
    if facts["deconvolved"]:
        yield "deconvolved"
    if "tuned" in facts:
        yield "tuned by cross-validation"

"""What `train` says: the facts, which --json prints, and the same in words."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from svmqp.cli import console
from svmqp.cli.screening import LEAK
from svmqp.cli.selection import Inventory
from svmqp.data.tables.pairing import named_like_an_error
from svmqp.display.words import counted, listed
from svmqp.training import Recipe, Training

_PROBLEMS = {
    "hard": "hard margin",
    "soft": "soft margin",
    "expected": "expected hinge",
    "chance": "chance constraint",
}
_UNITS = {True: "standardised", False: "not rescaled"}
_KERNEL_SETTINGS = ("gamma", "degree", "coef0")
_MOST_NAMES = 40


class Outcome(NamedTuple):
    inventory: Inventory
    recipe: Recipe
    training: Training
    accuracy: float
    validation: dict[str, Any]


def facts(outcome: Outcome) -> dict[str, Any]:
    inventory, recipe, training, accuracy, validation = outcome
    problem = training.problem
    return {
        "status": str(training.status),
        "objective": training.objective,
        "gap": training.gap,
        "margin": training.margin,
        "accuracy": accuracy,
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


def fields(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from _about_rows(facts)
    yield from _about_columns(facts)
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
    read = _about_input(inventory)
    units = [("units", _UNITS[recipe.scale] + " (--no-scale keeps the file's)" * recipe.scale)]
    console.print_fields([*_about_rows(read), *_about_columns(read), *units], sys.stderr)
    tell_notes(inventory)


def tell_notes(inventory: Inventory) -> None:
    """Say what was decided for the user, and how to decide otherwise."""
    notes = list(inventory.notes)
    if respelled := inventory.classes.respelled:
        pairs = _joined(f"{text!r} as {name!r}" for text, name in respelled.items())
        notes.append(f"Labels were read alike: {pairs}. --classes can name them apart.")
    if marks := inventory.classes.marks_for_none:
        notes.append(f"{listed(marks)} stood for no label. --classes can name one as a class.")
    if strays := [
        name for name in inventory.features if inventory.label and named_like_an_error(name)
    ]:
        notes.append(
            f"Used as features, and not as errors: {listed(strays, most=4)}. "
            "The error of a column x is named x_err."
        )
    if leaks := [name for name, reason in inventory.left_out.items() if reason == LEAK]:
        notes.append(
            f"Left out as seemingly derived from the label: {listed(leaks)}. "
            f'To use such a column, name it: --features "*,{leaks[0]}".'
        )
    console.tell_notes(notes)


def _about_input(inventory: Inventory) -> dict[str, Any]:
    classes = inventory.classes
    return {
        "rows": sum(classes.counts),
        "label": inventory.label,
        "classes": classes.labels,
        "class_rows": classes.counts,
        "features": inventory.features,
        "uncertain": inventory.uncertain,
        "left_out": inventory.left_out,
        "rows_left_out": classes.others,
        "missing_values": inventory.missing_values,
        "missing_errors": inventory.missing_errors,
    }


def _about_kernel(kernel: Any, recipe: Recipe) -> dict[str, Any]:
    if kernel is None:
        return {"kernel": "linear"}
    settings = {name: getattr(kernel, name) for name in _KERNEL_SETTINGS if hasattr(kernel, name)}
    return {"kernel": recipe.kernel, **settings}


def _about_rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    sizes = _counts(dict(zip(facts["classes"].tolist(), facts["class_rows"], strict=True)))
    yield "rows", f"{facts['rows']:,}"
    yield "classes", f"{facts['label']}: {sizes}" if facts["label"] else sizes
    others = dict(facts["rows_left_out"])
    if unlabelled := others.pop("", 0):
        yield "left out", f"{counted(unlabelled, 'row')} with no label"
    if others:
        yield "left out", f"{counted(sum(others.values()), 'row')} by --classes: {_counts(others)}"


def _about_columns(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, key in (("features", "features"), ("with errors", "uncertain")):
        names = f": {_joined(facts[key])}" if facts["label"] and facts[key] else ""
        yield name, f"{len(facts[key]):,}{names}"
    by_reason = defaultdict(list)
    for column, reason in facts["left_out"].items():
        by_reason[reason].append(column)
    for reason, columns in by_reason.items():
        yield "left out", f"{reason}: {_joined(columns)}"
    for kind, how in (("value", "from the other columns"), ("error", "with the column's largest")):
        if missing := facts[f"missing_{kind}s"]:
            total = counted(sum(missing.values()), f"missing {kind}")
            yield "filled", f"{total}, {how}: {_counts(missing)}"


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


def _counts(counts: Mapping[Any, int]) -> str:
    return _joined(f"{name} ({count:,})" for name, count in counts.items())


def _joined(texts: Iterable[str]) -> str:
    shown = list(texts)
    more = f" and {len(shown) - _MOST_NAMES:,} more" * (len(shown) > _MOST_NAMES)
    return ", ".join(shown[:_MOST_NAMES]) + more

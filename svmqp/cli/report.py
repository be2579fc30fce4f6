"""What `train` says in words: what it read, what it chose, what it proved, and how good that is."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from svmqp.cli import console
from svmqp.cli.console import Field
from svmqp.cli.facts import about_problem
from svmqp.display.tables import aligned
from svmqp.display.words import counted, joined, tallied
from svmqp.io.dataset import Inventory
from svmqp.model.description import terms
from svmqp.training import Recipe
from svmqp.training.outcome import Outcome

Facts = Mapping[str, Any]

_CLASSIFIERS = {
    "hard": "hard margin",
    "soft": "soft margin",
    "expected": "expected hinge",
    "chance": "chance constraint",
    "nu": "nu margin",
}
_REGRESSIONS = {"soft": "regression", "expected": "expected regression", "relation": "relation"}
# How a regression is scored, and its baseline.
_OF_A_MEAN = (
    "RMSE {rmse:.4g}, MAE {mae:.4g}, R2 {r2:.4f}",
    "RMSE {baseline:.4g} by always predicting the mean",
)
_OF_A_QUANTILE = (
    "pinball loss {pinball_loss:.4g}, covering {coverage:.1%}",
    "pinball loss {baseline:.4g} by always predicting the targets' quantile",
)
# No more classes or features than this fit side by side in a terminal.
_MOST_ABREAST = 8


def fields(facts: Facts, outcome: Outcome) -> Iterator[Field]:
    yield from _inventory(outcome.inventory)
    if outcome.search:
        yield "search", _candidates(facts, len(outcome.search.folds))
    yield "problem", ", ".join(_problem(facts, outcome))
    yield from _certificate(facts)
    if outcome.model.coefficients:
        rows = list(terms(outcome.model, outcome.inventory.features))
        yield (
            "coefficient",
            [f"of each feature, in the table's units{_signs(facts)}", *aligned(rows, "<<")],
        )
    yield from _errors(facts, outcome) if "target" in facts else _accuracy(facts)
    if leading := list(islice(outcome.importances.items(), _MOST_ABREAST)):
        yield "matter most", joined(f"{name} ({share:.1%})" for name, share in leading)
    if facts["penalty"] not in ("l2", "none"):
        w = outcome.model.w
        yield "weights", f"{len(np.unique(w.nonzero()[-1])):,} of {w.shape[-1]:,} are not zero"
    for caution in outcome.cautions:
        yield "caution", caution
    yield "time", f"{facts['seconds']:.2f} s"
    yield "model", str(facts["model"] or "not saved (-o FILE saves it)")


def tell_inventory(inventory: Inventory, recipe: Recipe) -> None:
    """What was read, on stderr, for the commands whose result is something else."""
    units = "standardised (--no-scale keeps the file's)" if recipe.scale else "the file's"
    console.print_fields([*_inventory(inventory), ("model units", units)], sys.stderr)
    console.tell_notes(inventory.notes)


def _inventory(inventory: Inventory) -> Iterator[Field]:
    name = inventory.response
    yield "rows", f"{inventory.rows:,}"
    if classes := inventory.classes:
        sizes = tallied(dict(zip(classes.names, classes.counts, strict=True)))
        yield "classes", f"{name}: {sizes}" if name else sizes
    elif name:
        errors = joined(inventory.target_errors)
        yield "target", f"{name}, with errors in {errors}" if errors else name
    for field, names in (("features", inventory.features), ("with errors", inventory.uncertain)):
        yield field, f"{len(names):,}" + (f": {joined(names)}" if name and names else "")
    yield from inventory.omissions


def _candidates(facts: Facts, folds: int) -> list[str]:
    rows = [("candidate", f"held-out {facts['search_metric']}", "")]
    for each in facts["candidates"]:
        dropped = f"dropped after {counted(each['folds'], 'fold')}" * (each["folds"] < folds)
        rows.append((each["name"], f"{each['score']:.4f}", "chosen" if each["chosen"] else dropped))
    return aligned(rows, "<><")


def _problem(facts: Facts, outcome: Outcome) -> Iterator[str]:
    name = (_REGRESSIONS if "target" in facts else _CLASSIFIERS)[facts["problem"]]
    loss = f"{facts['loss'].replace('_', ' ')} loss"
    # With another loss, "expected hinge" becomes "expected logistic loss".
    yield name if facts["loss"] == "hinge" else f"{name}, {loss}".replace("hinge, ", "")
    if facts["penalty"] != "l2":
        yield f"{facts['penalty']} penalty".replace("none", "no")
    if facts["kernel"] != "linear":
        yield f"{facts['kernel']} kernel" + " on landmarks" * facts["landmarks"]
    for name, value in about_problem(outcome).items():
        if isinstance(value, Real) and not isinstance(value, bool):
            yield f"{name} = {value:g}"
    units = "standardised" if facts["scaled"] else "not rescaled"
    yield "normal scores" if facts["normal_scores"] else units
    if facts["deconvolved"]:
        yield "deconvolved"
    if facts["error_features"]:
        yield "with error sizes"
    if facts["planes"] > 1:
        yield "one against " + ("the rest" if facts["multi_class"] == "ovr" else "one")


def _certificate(facts: Facts) -> Iterator[Field]:
    effort = f"{facts['backend']}, {counted(facts['iterations'], 'step')}"
    if facts["problem"] == "relation":
        effort = f"the last of {counted(facts['iterations'], 'solve')}"
    yield "status", f"{facts['status']} ({effort})"
    lines = (("objective", ".9g", "sum"), ("gap", ".1e", "largest"), ("margin", ".6g", "smallest"))
    for name, form, which in lines:
        if name in facts:
            over = f" ({which} of {facts['planes']:,} hyperplanes)" * (facts["planes"] > 1)
            yield name, f"{facts[name]:{form}}{over}"


def _signs(facts: Facts) -> str:
    if facts["planes"] > 1:
        return ", by hyperplane"
    return f"; a positive score means {facts['classes'][1]}" if "classes" in facts else ""


def _accuracy(facts: Facts) -> Iterator[Field]:
    yield "accuracy", f"{facts['accuracy']:.4f} {_on_training_rows(facts)}"
    if "cv_folds" in facts:
        accuracy = f"accuracy {facts['cv_accuracy']:.4f} ± {facts['cv_accuracy_error']:.4f}"
        auc = "" if facts["cv_auc"] is None else f", AUC {facts['cv_auc']:.4f}"
        yield "held out", f"{accuracy}{auc}, over {facts['cv_folds']} folds"
    names = list(map(str, facts["classes"].tolist()))
    counts = facts["confusion"]
    largest = names[np.argmax(facts["class_rows"])]
    yield "baseline", f"{facts['baseline']:.4f} by always predicting the majority, {largest}"

    whole = len(names) <= _MOST_ABREAST
    middle = names if whole else ["rows", "most often taken for"]
    rows = [["", *middle, "precision", "recall"]]
    for k, (name, row) in enumerate(zip(names, counts, strict=True)):
        wrong = np.where(np.arange(len(row)) == k, 0, row)
        rival = f"{names[wrong.argmax()]} ({wrong.max():,})" if wrong.any() else "-"
        cells = [f"{count:,}" for count in row] if whole else [f"{row.sum():,}", rival]
        shares = (facts[kind][k] for kind in ("precision", "recall"))
        rows.append([name, *cells, *("-" if np.isnan(s) else f"{s:.3f}" for s in shares)])
    title = f"of the {facts['confusion_of']}: each true class, and what it was predicted to be"
    yield "confusion", [title, *aligned(rows, "<".ljust(len(rows[0]), ">"))]


def _errors(facts: Facts, outcome: Outcome) -> Iterator[Field]:
    form, baseline = _OF_A_QUANTILE if "coverage" in facts else _OF_A_MEAN
    yield "error", f"{form.format_map(facts)} {_on_training_rows(facts)}"
    if unseen := outcome.unseen:
        held_out = unseen.errors(outcome.model.quantile)
        folds = f"{facts['cv_folds']} folds" if "cv_folds" in facts else "the search's folds"
        yield "held out", f"{form.format_map(held_out)}, over {folds}"
    yield "baseline", baseline.format_map(facts)


def _on_training_rows(facts: Facts) -> str:
    some = f"{facts['scored_rows']:,} of " * (facts["scored_rows"] < facts["rows"])
    return f"on {some}the training rows"

"""svmqp train."""

import time
from argparse import Namespace
from typing import Any

import numpy as np

from svmqp import training
from svmqp.cli import console, report, sources
from svmqp.cli.console import Exit
from svmqp.cli.dataset import Dataset, load
from svmqp.cli.fitting import model_of, not_separable, recipe_from
from svmqp.cli.report import Outcome


def train(options: Namespace) -> Exit:
    began = time.perf_counter()
    files = sources.input_files(options)
    if sources.in_parts(options):
        from svmqp.cli.train_in_parts import train_in_parts

        outcome = train_in_parts(files, options)
    else:
        outcome = _train_in_memory(load(files[0], options), options)
    if options.output:
        model_of(outcome.training, outcome.inventory).save(options.output)
    facts = report.facts(outcome) | {
        "seconds": time.perf_counter() - began,
        "model": options.output and str(options.output),
    }
    report.tell_notes(outcome.inventory)
    if options.json:
        console.print_json(facts)
    else:
        console.print_fields(report.fields(facts))
    return Exit.of(outcome.training.status)


def _train_in_memory(dataset: Dataset, options: Namespace) -> Outcome:
    recipe = stated = recipe_from(options, dataset.inventory)
    validation: dict[str, Any] = {}
    if options.tune:
        from svmqp.cli.validation import tuned

        with console.stage("tuning"):
            recipe, validation["tuned"] = tuned(dataset.examples, stated)
    try:
        fitted = training.train(dataset.data, dataset.codes, recipe, dataset.weights)
    except training.ConflictError as conflict:
        raise not_separable(dataset.rows_by_class(conflict.rows)) from None
    if options.cv:
        from svmqp.cli.validation import cross_validate

        validation |= cross_validate(dataset.examples, stated, options.cv, options.tune)
    accuracy = float(np.mean(fitted.model.predict(dataset.data) == dataset.codes))
    return Outcome(dataset.inventory, recipe, fitted, accuracy, validation)

"""svmqp train."""

import time
from argparse import Namespace

from svmqp.cli import console, options, report
from svmqp.cli.console import Exit
from svmqp.cli.facts import facts
from svmqp.io.loading import load
from svmqp.io.source import cluster
from svmqp.training.tables import train_dataset


def train(given: Namespace) -> Exit:
    began = time.perf_counter()
    reading = options.files(given), options.choices(given), options.hints(given)
    settings = options.settings(given)
    with cluster(given.scheduler) as workers, console.status_line() as show:
        dataset = load(*reading, show, workers)
        show("")
        console.tell_notes(dataset.inventory.notes)
        outcome = train_dataset(
            dataset,
            tune=given.tune,
            cv=given.cv,
            error_sizes=not given.no_error_features,
            on_progress=show,
            **settings,
        )
        show("scoring")
        found = facts(outcome, given.cv)
    if given.output:
        outcome.model.save(given.output)
    found |= {"seconds": time.perf_counter() - began, "model": given.output}
    if given.json:
        console.print_json(found)
    else:
        console.print_fields(report.fields(found, outcome))
    return Exit.of(outcome.training.status)

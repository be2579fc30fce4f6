"""svmqp predict."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from svmqp.cli import console, options
from svmqp.cli.console import Exit
from svmqp.data.tables.as_trained import about_new_rows
from svmqp.data.tables.reading import Tally
from svmqp.display.words import counted
from svmqp.io import output
from svmqp.io.predictions import Predictions, predict_files
from svmqp.io.source import cluster, quiet
from svmqp.model import Model


@dataclass
class _Totals:
    """Over the parts that have been written. `labelled` rows have a true label or target."""

    rows: int = 0
    labelled: int = 0
    outside: int = 0
    misses: float = 0.0
    squared_misses: float = 0.0
    tally: Tally = field(default_factory=Tally)
    notes: list[str] = field(default_factory=list)

    def tables(self, parts: Iterator[Predictions]) -> Iterator[pa.Table]:
        for table, misses, outside, tally, notes in parts:
            self.rows += len(table)
            self.labelled += len(misses)
            self.outside += outside
            self.misses += float(np.abs(misses).sum())
            self.squared_misses += float(np.square(misses, dtype=float).sum())
            self.tally += tally
            self.notes += notes
            yield table

    def scores(self, model: Model) -> dict[str, float | None]:
        count = self.labelled or np.nan
        if model.classes is None:
            return {"rmse": np.sqrt(self.squared_misses / count), "mae": self.misses / count}
        return {"accuracy": (count - self.misses) / count}


def predict(given: Namespace) -> Exit:
    reading = options.files(given), options.choices(given), options.hints(given)
    if given.output:
        output.require_writable_format(given.output)
    model = Model.load(given.model)
    totals = _Totals()
    listing = {}
    with cluster(given.scheduler) as workers, console.status_line() as show:
        to_terminal = not given.output and sys.stdout.isatty()
        tables = totals.tables(
            predict_files(model, *reading, quiet if to_terminal else show, workers)
        )
        if given.output:
            output.write_file(tables, given.output)
        elif given.json:
            listing["predictions"] = [row for table in tables for row in table.to_pylist()]
        else:
            sys.stdout.writelines(text.decode() for text in output.as_text(tables))
    notes = [*totals.notes, *about_new_rows(totals.tally)]
    if model.classes is None and not model.intervals:
        notes.append(
            "This model has no held-out residuals, and so no lower_90 and upper_90. "
            "Train it again, with --cv or with no option about the model."
        )
    console.tell_notes(notes)
    facts = {
        "rows": totals.rows,
        "labelled": totals.labelled,
        "outside_range": None if model.training_range is None else totals.outside,
        "missing_values": totals.tally.missing_values.total(),
        "missing_errors": totals.tally.missing_errors.total(),
        "stand_ins": totals.tally.stand_ins.total(),
        **totals.scores(model),
        "notes": notes,
        "output": given.output and str(given.output),
    }
    if given.json:
        console.print_json(facts | listing)
    else:
        console.print_fields(_fields(facts), sys.stdout if given.output else sys.stderr)
    return Exit.OK


def _fields(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "rows", f"{facts['rows']:,}"
    if facts["stand_ins"]:
        yield "sentinels", f"{counted(facts['stand_ins'], 'cell')} read as missing"
    for kind in ("value", "error"):
        if missing := facts[f"missing_{kind}s"]:
            yield "filled", counted(missing, f"missing {kind}")
    if outside := facts["outside_range"]:
        yield "caution", f"{counted(outside, 'row')} outside the training range: see outside_range"
    rows = counted(facts["labelled"], "row")
    if facts["labelled"] and "accuracy" in facts:
        scored = f"on the {rows} labelled with one of the model's classes"
        yield "accuracy", f"{facts['accuracy']:.4f} {scored}"
    elif facts["labelled"]:
        errors = f"RMSE {facts['rmse']:.4g}, MAE {facts['mae']:.4g}"
        yield "error", f"{errors}, on the {rows} with a target"
    if facts["output"]:
        yield "written to", facts["output"]

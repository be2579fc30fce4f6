"""svmqp predict."""

import math
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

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

_OF_A_MEAN = "RMSE {rmse:.4g}, MAE {mae:.4g}"
_OF_A_QUANTILE = "pinball loss {pinball_loss:.4g}, covering {coverage:.1%}"


def predict(given: Namespace) -> Exit:
    reading = options.files(given), options.choices(given), options.hints(given)
    if given.output:
        output.require_writable_format(given.output)
    model = Model.load(given.model)
    sums: Counter[str] = Counter()
    tally = Tally()
    notes: list[str] = []

    def counted_in(part: Predictions) -> pa.Table:
        nonlocal tally
        sums.update(part.sums)
        tally += part.tally
        notes.extend(part.notes)
        return part.table

    listing = {}
    with cluster(given.scheduler) as workers, console.status_line() as show:
        to_terminal = not given.output and sys.stdout.isatty()
        parts = predict_files(model, *reading, quiet if to_terminal else show, workers)
        tables = map(counted_in, parts)
        if given.output:
            output.write_file(tables, given.output)
        elif given.json:
            listing["predictions"] = [row for table in tables for row in table.to_pylist()]
        else:
            sys.stdout.writelines(map(bytes.decode, output.as_text(tables)))
    notes = [*dict.fromkeys(notes), *about_new_rows(tally)]
    if model.classes is None and not model.intervals:
        notes.append(
            "This model has no held-out residuals, and so no lower_90 and upper_90. "
            "Train it again, with --cv or with no option about the model."
        )
    console.tell_notes(notes)
    facts = {
        **_means(sums),
        "missing_values": tally.missing_values.total(),
        "missing_errors": tally.missing_errors.total(),
        "stand_ins": tally.stand_ins.total(),
        "notes": notes,
        "output": given.output,
    }
    if given.json:
        console.print_json(facts | listing)
    else:
        console.print_fields(_fields(facts), sys.stdout if given.output else sys.stderr)
    return Exit.OK


def _means(sums: dict[str, Any]) -> dict[str, Any]:
    """The counts, and each score as a mean over the rows that have a true label or target."""
    counts = {name: sums.pop(name, None) for name in ("rows", "labelled", "outside_range")}
    scores = {name: total / (counts["labelled"] or math.nan) for name, total in sums.items()}
    if "mse" in scores:
        scores["rmse"] = math.sqrt(scores.pop("mse"))
    return counts | scores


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
        form = _OF_A_QUANTILE if "coverage" in facts else _OF_A_MEAN
        yield "error", f"{form.format_map(facts)}, on the {rows} with a target"
    if facts["output"]:
        yield "written to", str(facts["output"])

"""svmqp predict."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from svmqp.cli import console, sources
from svmqp.cli.console import Exit
from svmqp.cli.predictor import Predictions, Predictor, predict_gsu, predict_sparse
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.io import output
from svmqp.io.content import naming
from svmqp.io.files import open_file
from svmqp.io.sparse import Lines
from svmqp.model import Model

_ABOUT_ERRORS = ["spread", "side_probability"]


def predict(options: Namespace) -> Exit:
    files = sources.input_files(options)
    if options.output:
        output.require_writable_format(options.output)
    model = Model.load(options.model)
    read = _in_parts if sources.in_parts(options) else _in_memory
    counts: Counter[str] = Counter()

    def tables() -> Iterator[pa.Table]:
        for part in read(model, files, options):
            counts.update(part.counts)
            yield part.table

    listing = {}
    if options.output:
        output.write_file(tables(), options.output)
    elif options.json:
        listing["predictions"] = pa.concat_tables(tables()).to_pylist()
    else:
        sys.stdout.writelines(text.decode() for text in output.as_text(tables()))
    _report(counts, listing, options)
    return Exit.OK


def _in_memory(model: Model, files: list[Path], options: Namespace) -> Iterator[Predictions]:
    (path,) = files
    with console.stage(f"reading {path}"):
        if options.labels or options.covariances:
            result = predict_gsu(model, path, options)
        else:
            with naming(path):
                result = _predict_file(model, path, options)
    yield result if pc.max(result.table["spread"]).as_py() else _exact(result)


def _predict_file(model: Model, path: Path, options: Namespace) -> Predictions:
    content = open_file(path, sources.hints(options))
    if isinstance(content, Lines):
        return predict_sparse(model, content, options)
    if not len(content):
        raise InputError("The table has a header and no rows.")
    predictor = Predictor.of(model, content, options)
    console.tell_notes(predictor.notes)
    return predictor(content)


def _in_parts(model: Model, files: list[Path], options: Namespace) -> Iterator[Predictions]:
    from svmqp.cli.cluster import opened

    with opened(files, options) as collection:
        with naming(files[0]):
            predictor = Predictor.of(model, collection.sample, options)
        console.tell_notes(predictor.notes)
        all_parquet = all(part.groups is not None for part in collection.parts)
        for result in collection.stream(replace(predictor, keeps_types=all_parquet), "predicting"):
            yield result if predictor.pairing.errors else _exact(result)


def _exact(result: Predictions) -> Predictions:
    return result._replace(table=result.table.drop_columns(_ABOUT_ERRORS))


def _report(counts: Counter[str], listing: dict[str, Any], options: Namespace) -> None:
    labelled = counts["labelled"]
    accuracy = counts["right"] / labelled if labelled else None
    if options.json:
        names = ("rows", "labelled", "missing_values", "missing_errors")
        facts = {name: counts[name] for name in names} | {"accuracy": accuracy}
        console.print_json(facts | {"output": options.output and str(options.output)} | listing)
        return
    fields = [("rows", f"{counts['rows']:,}")]
    for kind in ("value", "error"):
        if missing := counts[f"missing_{kind}s"]:
            fields.append(("filled", counted(missing, f"missing {kind}")))
    if labelled:
        which = f"{counted(labelled, 'row')} labelled with one of the model's classes"
        fields.append(("accuracy", f"{accuracy:.4f} on the {which}"))
    if options.output:
        fields.append(("written to", str(options.output)))
    console.print_fields(fields, sys.stdout if options.output else sys.stderr)

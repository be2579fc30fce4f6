"""Line a file's rows up with a model, and give each its prediction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from svmqp.data.arrays import Array, columns_at
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables import numerals
from svmqp.data.tables.as_trained import reader_as_trained
from svmqp.data.tables.from_frame import stated_gaps
from svmqp.data.tables.pairing import Header, Pairing, stated_errors
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.table import Table, is_text
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.classes import class_codes
from svmqp.io.folders import Files
from svmqp.io.formats.content import naming
from svmqp.io.formats.gsu import join_gsu
from svmqp.io.formats.hints import Hints, PathLike
from svmqp.io.formats.sparse import Lines
from svmqp.io.roles import Choices, matching
from svmqp.io.screening import reason_to_leave_out
from svmqp.io.source import Progress, Source, open_source, quiet
from svmqp.kernels.expansion import Expansion
from svmqp.model import Model
from svmqp.model.steps import rows_after


class Predictions(NamedTuple):
    """Of one part.

    `sums` counts its `rows`, those `outside_range`, and those `labelled` with a true label or
    target. Its other entries are scores, summed over the labelled rows.
    """

    table: pa.Table
    sums: dict[str, Any]
    notes: Sequence[str]
    tally: Tally = Tally()


def predict_files(
    model: Model,
    files: Files,
    choices: Choices,
    hints: Hints,
    progress: Progress = quiet,
    workers: int | None = None,
) -> Iterable[Predictions]:
    """Every row's prediction, in the files' order, a part at a time."""
    if hints.labels or hints.covariances:
        return [_predict_gsu(model, files.only(workers), choices, hints)]
    content = open_source(files, replace(hints, verbatim=True), progress, workers)
    if isinstance(content, Source):
        return _predict_table(model, content, choices)
    with naming(files.paths[0]):
        return [_predict_sparse(model, content, choices)]


def _predict_table(model: Model, source: Source, choices: Choices) -> Iterator[Predictions]:
    sample = source.sample
    header = sample.header
    with naming(source.parts[0].path):
        stated = choices.label or choices.target
        truth = header.find(stated) if stated else model.label_name or ""
        ignored = {*header.candidates(truth), *matching(header, choices.ignore)}
        usable = Header(name for name in header.names if name not in ignored)
        names = model.feature_names or _unnamed_features(sample, usable, model.n_features)
        schema = _schema(model, truth, usable, choices)
        largest = dict(zip(model.uncertain, model.largest_errors, strict=False))
        reader, bare = reader_as_trained(usable, names, largest, schema, model.needs_errors)

    used = set(reader.pairing.columns) - set(reader.schema.categories)
    carried = [name for name in header.names if name not in used]
    source = source.changed(partial(Table.assuming, decimal=schema.decimal or sample.decimal))
    notes = list(source.notes)
    if bare:
        notes.append(f"There is no error column for {listed(bare)}; taken as exact.")
    predict = partial(_predict_part, model, reader, Reader(Pairing((truth,)), schema), carried)
    for part, found in zip(source.parts, source.stream(predict, "predicting"), strict=True):
        where = f"{part.path.name}: " if source.parts[1:] else ""
        yield found._replace(notes=[*notes, *(where + note for note in found.notes)])


def _schema(model: Model, truth: str, header: Header, choices: Choices) -> Schema:
    """The model's, with what the user states now. `truth` is read as training's target was."""
    schema = model.schema or Schema()
    schema = schema.renamed(lambda name: [truth if name == model.label_name else name])
    missing, words = stated_gaps(choices.missing)
    if missing is not None:
        schema = replace(schema, stand_ins=dict.fromkeys([truth, *header.names], tuple(missing)))
    errors = {**schema.errors, **stated_errors(header, choices.errors)}
    return replace(schema, errors=errors, gap_words=schema.gap_words + words)


def _predict_part(
    model: Model, reader: Reader, target: Reader, carried: Sequence[str], table: Table
) -> Predictions:
    data, tally = reader(table)
    if not model.fills_gaps:
        for name in +tally.missing_values:
            gaps = np.isnan(data.mean[:, reader.names.index(name)])
            remedy = "This model cannot fill missing values; give it a value."
            table.refuse(name, gaps, "is missing", remedy)
    (name,) = target.pairing.features
    table = table.including(dict.fromkeys([name, *carried]))
    truth = target.columns(table).values[name] if model.classes is None else table.text(name)
    cells = {n: table.text(n) if is_text(table.column(n)) else table.column(n) for n in carried}
    found = _predictions(model, data, cells, truth, table.notes)
    return found._replace(tally=tally)


def _predict_sparse(model: Model, lines: Lines, choices: Choices) -> Predictions:
    """The first field is the true label, unless it is no number and no class: then it is an id."""
    first_index, positions = _numbering(model, choices)
    X = lines.matrix(positions[-1] + 1 if positions else model.n_features, first_index)
    data = Gaussians(columns_at(X, positions) if positions else X, copy=False)
    labels = lines.labels()
    are_ids = labels.dtype.kind == "U" and (
        model.classes is None or not np.isin(labels, model.classes.astype(str)).any()
    )
    carried = {"id": lines.heads.cast(pa.string())} if are_ids else {}
    return _predictions(model, data, carried, _truth(model, lines.heads), lines.notes)


def _predict_gsu(model: Model, means: PathLike, choices: Choices, hints: Hints) -> Predictions:
    if _numbering(model, choices) != (1, ()):
        raise InputError(
            "The model was trained on a LIBSVM file that has index 0 or skips most indices, "
            "so give it a LIBSVM file, without --labels and --covariances."
        )
    (data, y, ids), notes = join_gsu(
        means, hints.labels, hints.covariances, hints.isotropic, model.n_features
    )
    labels = pa.nulls(len(ids), pa.string()) if y is None else pa.array(y.astype(str))
    return _predictions(model, data, {"id": ids}, _truth(model, labels), notes)


def _numbering(model: Model, choices: Choices) -> tuple[int, tuple[int, ...]]:
    """A sparse training file's first index, and the columns that became features if not all did.

    Such a model's features are named by their indices in that file.
    """
    choices.require_no_columns()
    if model.label_name is not None:
        raise InputError("The model was trained on a table; give it a table with those columns.")
    positions = model.schema.positions if model.schema else ()
    first_name = model.feature_names[0] if model.feature_names else ""
    return 0 if first_name == str(min(positions, default=0)) else 1, positions


def _truth(model: Model, labels: Any) -> Any:
    """From a sparse file's first fields."""
    return np.asarray(numerals.parse(labels, ".")[0]) if model.classes is None else labels


def _predictions(
    model: Model, data: Gaussians, carried: dict[str, Any], truth: Any, notes: Sequence[str]
) -> Predictions:
    """`truth` has the rows' labels as text, or their targets."""
    own, sums = (_targets if model.classes is None else _labels)(model, data, truth)
    columns = {_apart(name, own, carried): cells for name, cells in carried.items()}
    return Predictions(pa.table(columns | own), sums | {"rows": len(data)}, notes)


def _targets(model: Model, data: Gaussians, truth: Array) -> tuple[dict[str, Any], dict[str, Any]]:
    """The columns that `predict` adds for a regression, and their sums."""
    predicted = model.predict(data)
    residuals = (truth - predicted)[~np.isnan(truth)]
    own = {"predicted_target": predicted}
    sums: dict[str, Any] = {"labelled": len(residuals)}
    if model.intervals:
        own["lower_90"], own["upper_90"] = predicted + model.intervals.offsets(model, data, 0.9).T
    if model.training_range is not None:
        own["outside_range"] = model.outside_range(data)
        sums["outside_range"] = int(own["outside_range"].sum())
    if model.quantile:
        sums["coverage"] = np.sum(residuals <= 0)
        sums["pinball_loss"] = residuals @ (model.quantile - (residuals < 0))
    else:
        sums["mse"] = residuals @ residuals
        sums["mae"] = abs(residuals).sum()
    return own, sums


def _labels(model: Model, data: Gaussians, truth: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The same for a classifier."""
    model = replace(model, classes=model.classes.astype(str))
    spreads = not data.noise.exact and _has_spread(model)
    # A block at a time, since 100 classes have 4,950 scores a row.
    blocks = [_verdicts(model, block, spreads) for _, block in model.blocks(data)]
    own = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    codes = class_codes(model.classes, truth)
    right = (model.classes[codes] == own["predicted_label"])[codes >= 0]
    return own, {"labelled": len(right), "accuracy": right.sum()}


def _verdicts(model: Model, data: Gaussians, spreads: bool) -> dict[str, Any]:
    """The columns of one block."""
    scores = model.scores(data)
    exact = no_errors(model.w.shape[-1])
    found = model.assess(data) if spreads else model.assessment(scores, scores, exact)
    own = {"predicted_label": found.label}
    if model.calibration:
        chances = model.calibration.probabilities(scores, model.vote)
        for name, column in zip(model.classes, chances.T, strict=True):
            own[f"probability_{name}"] = column
    if len(model.classes) > 2:
        own["rival"] = found.rival
    own["score"] = found.score
    if spreads:
        own |= {"spread": found.spread, "side_probability": found.side_probability}
    return own


def _has_spread(model: Model) -> bool:
    """Whether the errors are carried to the scores. Normal scores, for one, are exact.

    Carrying them through a kernel costs dozens of predictions a row, so a kernel model that has
    probabilities, which say more, goes without.
    """
    if model.calibration and any(isinstance(step, Expansion) for step in model.steps):
        return False
    probe = Gaussians(np.zeros((1, model.n_features)), std=1.0)
    return not rows_after(model.steps, probe).noise.exact


def _apart(name: str, ours: Any, carried: Any) -> str:
    """The output name of an input column: it gets a prefix if an added column has its name."""
    if name in ours:
        while name in carried:
            name = f"input_{name}"
    return name


def _unnamed_features(table: Table, usable: Header, count: int) -> list[str]:
    names = [name for name in usable.values() if not reason_to_leave_out(table, name)]
    if len(names) != count:
        raise InputError(
            f"The model has {count} features with no names, and the table has {len(names)} "
            "numeric columns. Use --label and --ignore to leave just the features, in order."
        )
    return names

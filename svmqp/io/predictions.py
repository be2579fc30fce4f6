"""Line a file's rows up with a model, and give each its prediction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from svmqp.data.arrays import columns_at
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.as_trained import reader_as_trained
from svmqp.data.tables.pairing import Header
from svmqp.data.tables.reading import Reader, Tally, read_column
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.classes import Classes, label_texts, tally_of
from svmqp.io.files import Hints
from svmqp.io.folders import Files
from svmqp.io.formats.content import PathLike, naming
from svmqp.io.formats.gsu import join_gsu
from svmqp.io.formats.sparse import Lines
from svmqp.io.roles import Choices, matching
from svmqp.io.screening import reason_to_leave_out
from svmqp.io.source import Progress, Source, open_source, quiet
from svmqp.kernels.expansion import Expansion
from svmqp.model import Model
from svmqp.model.planes import BLOCK_CELLS
from svmqp.model.steps import rows_after


class Predictions(NamedTuple):
    """Of one part. `misses` has an entry for each row whose true label or target is known.

    It is 1 for a wrong label and 0 for a right one, or a regression's error.
    """

    table: pa.Table
    misses: Any
    outside: int  # how many rows lie outside a regression's training range
    tally: Tally = Tally()
    notes: Sequence[str] = ()


def predict_files(
    model: Model,
    files: Files,
    choices: Choices,
    hints: Hints,
    progress: Progress = quiet,
    workers: int | None = None,
) -> Iterator[Predictions]:
    """Every row's prediction, in the files' order, a part at a time."""
    if hints.gsu:
        yield _predict_gsu(model, files.only(workers), choices, hints)
        return
    content = open_source(files, replace(hints, verbatim=True), progress, workers)
    if isinstance(content, Source):
        yield from _predict_table(model, content, choices)
        return
    with naming(files.paths[0]):
        found = _predict_sparse(model, content, choices)
    yield found


@dataclass(frozen=True)
class _Predictor:
    """How one table, or each part of one, is read for a model."""

    model: Model
    reader: Reader
    truth: str | None
    carried: list[str]
    keeps_types: bool  # or else carried columns become text, which every part has in common

    def __call__(self, table: Table) -> Predictions:
        mean, noise, tally = self.reader(table)
        for name, count in tally.missing_values.items():
            if count and not self.model.fills_gaps:
                gaps = np.isnan(mean[:, self.reader.names.index(name)])
                remedy = "This model cannot fill missing values; give it a value."
                table.refuse(name, gaps, "is missing", remedy)
        cells = table.written if self.keeps_types else table.text
        absent = pa.nulls(len(table), pa.string())
        carried = {name: cells(name) if table.has(name) else absent for name in self.carried}
        data = Gaussians.assemble(mean, noise)
        found = _predictions(self.model, data, carried, self._truth(table), table.notes)
        return found._replace(tally=tally)

    def _truth(self, table: Table) -> Any:
        if not self.truth or not table.has(self.truth):
            return None
        if self.model.classes is not None:
            return table.text(self.truth)
        # The targets have the stand-ins and the unit of training's, whatever their name is now.
        name = table.header.find(self.truth)
        schema = self.model.schema or Schema()
        schema = schema.renamed(lambda old: [name] if old == self.model.label_name else [])
        return read_column(table, name, schema)


def _predict_table(model: Model, source: Source, choices: Choices) -> Iterator[Predictions]:
    sample = source.sample
    schema = model.schema or Schema()
    with naming(source.parts[0].path):
        if not len(sample):
            raise InputError("The table has a header and no rows.")
        header = sample.header
        trained_on = next(iter(header.candidates(model.label_name or "")), None)
        stated = choices.label or choices.target
        truth = header.find(stated) if stated else trained_on
        ignored = {truth, *matching(header, choices.ignore)}
        usable = Header(name for name in header.names if name not in ignored)
        names = model.feature_names or _unnamed_features(sample, usable, model.n_features)
        errors = {
            usable.find(name): tuple(map(usable.find, own)) for name, own in choices.errors.items()
        }
        schema = replace(
            schema,
            errors={**schema.errors, **errors},
            gap_words=schema.gap_words + choices.gap_words,
        )
        if choices.missing is not None:
            marks = dict.fromkeys(header.names, tuple(choices.missing))
            schema = replace(schema, stand_ins=marks)
        largest = dict(zip(model.uncertain, model.largest_errors, strict=False))
        reader, bare = reader_as_trained(usable, names, largest, schema, model.needs_errors)

    used = set(reader.pairing.columns) - set(reader.schema.categories)
    carried = [name for name in header.names if name not in used]
    keeps_types = len(source.parts) == 1 or all(part.groups is not None for part in source.parts)
    source = source.changed(partial(Table.assuming, decimal=schema.decimal or sample.decimal))
    notes = list(source.notes)
    if bare:
        notes.append(f"There is no error column for {listed(bare)}; taken as exact.")
    results = source.stream(_Predictor(model, reader, truth, carried, keeps_types), "predicting")
    for part, found in zip(source.parts, results, strict=True):
        where = f"{part.path.name}: " * (len(source.parts) > 1)
        yield found._replace(notes=[*notes, *(where + note for note in found.notes)])
        notes = []


def _predict_sparse(model: Model, lines: Lines, choices: Choices) -> Predictions:
    """The first field is the true label, unless it is no number and no class: then it is an id."""
    _require_sparse_model(model, choices)
    first_index, positions = _numbering(model)
    X = lines.matrix(positions[-1] + 1 if positions else model.n_features, first_index)
    data = Gaussians(columns_at(X, positions) if positions else X, copy=False)
    labels = lines.labels()
    if labels.dtype.kind == "U" and not np.isin(labels, _class_names(model)).any():
        return _predictions(model, data, {"id": lines.heads.cast(pa.string())}, None, lines.notes)
    return _predictions(model, data, {}, _truth_from(model, labels), lines.notes)


def _predict_gsu(model: Model, means: PathLike, choices: Choices, hints: Hints) -> Predictions:
    _require_sparse_model(model, choices)
    if _numbering(model) != (1, ()):
        raise InputError(
            "The model was trained on a LIBSVM file that has index 0 or skips most indices, "
            "so give it a LIBSVM file, without --labels and --covariances."
        )
    others = hints.labels, hints.covariances, hints.isotropic
    (data, y, ids), notes = join_gsu(means, *others, model.n_features)
    return _predictions(model, data, {"id": pa.array(ids)}, _truth_from(model, y), notes)


def _numbering(model: Model) -> tuple[int, tuple[int, ...]]:
    """The training file's first index, and the columns that became features if not all did.

    Such a model's features are named by their indices in that file.
    """
    positions = model.schema.positions if model.schema else ()
    first_name = model.feature_names[0] if model.feature_names else ""
    return 0 if first_name == str(min(positions, default=0)) else 1, positions


def _truth_from(model: Model, labels: Any) -> Any:
    if labels is None:
        return None
    if model.classes is not None:
        return label_texts(labels)
    return None if labels.dtype.kind == "U" else labels.astype(float)


def _predictions(
    model: Model, data: Gaussians, carried: dict[str, Any], truth: Any, notes: Sequence[str]
) -> Predictions:
    """`truth` has the rows' labels as text, or their targets."""
    own, misses = (_targets if model.classes is None else _labels)(model, data, truth)
    columns = {_apart(name, own, carried): cells for name, cells in carried.items()} | own
    outside = int(np.sum(own.get("outside_range", 0)))
    return Predictions(pa.table(columns), misses, outside, notes=notes)


def _targets(model: Model, data: Gaussians, truth: Any) -> tuple[dict[str, Any], Any]:
    """The columns that `predict` adds for a regression, and the misses."""
    own = {"predicted_target": (predicted := model.predict(data))}
    if model.intervals:
        offsets = model.intervals.offsets(model, data, 0.9)
        own["lower_90"], own["upper_90"] = predicted + offsets.T
    if model.training_range is not None:
        own["outside_range"] = model.outside_range(data)
    return own, [] if truth is None else (predicted - truth)[~np.isnan(truth)]


def _labels(model: Model, data: Gaussians, truth: Any) -> tuple[dict[str, Any], Any]:
    """The same for a classifier."""
    spreads = not data.noise.exact and _has_spread(model)
    misses = np.zeros(0)
    size = max(1, BLOCK_CELLS // np.size(model.b))  # 100 classes have 4,950 scores a row
    blocks = [_verdicts(model, data[k : k + size], spreads) for k in range(0, len(data) or 1, size)]
    own = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    if truth is not None:
        codes = Classes.matching(_class_names(model), tally_of(truth)).codes(truth)
        misses = (codes != own["predicted_label"])[codes >= 0]
    for name in own.keys() & {"predicted_label", "rival"}:
        own[name] = pa.array(_class_names(model)).take(own[name])
    return own, misses


def _verdicts(model: Model, data: Gaussians, spreads: bool) -> dict[str, Any]:
    """The columns of one block, with classes counted from 0."""
    names = _class_names(model)
    judge = replace(model, classes=np.arange(len(names)))
    if not spreads:
        # All follows from the scores. They are worked out once, and given as rows to a model whose
        # planes pass them through.
        data = Gaussians(model.scores(data), copy=False)
        planes = np.size(model.b)
        w = sp.eye_array(planes, format="csr") if planes > 1 else np.ones(1)
        judge = replace(judge, w=w, b=0 * model.b, steps=(), feature_names=None, schema=None)
    found = judge.assess(data)
    own = {"predicted_label": found.label}
    if model.calibration:
        probabilities = judge.predict_proba(data).T
        own |= {f"probability_{name}": p for name, p in zip(names, probabilities, strict=True)}
    further = ["rival"] * (len(names) > 2) + ["score"] + ["spread", "side_probability"] * spreads
    return own | {name: getattr(found, name) for name in further}


def _has_spread(model: Model) -> bool:
    """Whether the errors are carried to the scores. Normal scores, for one, are exact.

    Carrying them through a kernel costs dozens of predictions a row, so a kernel model that has
    probabilities, which say more, goes without.
    """
    if model.calibration and any(isinstance(step, Expansion) for step in model.steps):
        return False
    probe = Gaussians(np.zeros((1, model.n_features)), std=1.0)
    return not rows_after(model.steps, probe).noise.exact


def _class_names(model: Model) -> list[str]:
    """A regression has none."""
    return [] if model.classes is None else list(map(str, model.classes.tolist()))


def _apart(name: str, ours: Any, carried: Any) -> str:
    """The output name of an input column: it gets a prefix if an added column has its name."""
    if name in ours:
        while name in carried:
            name = f"input_{name}"
    return name


def _unnamed_features(table: Table, usable: Header, count: int) -> list[str]:
    unlabelled = np.full(len(table.sample), -1)
    names = [name for name in usable.values() if not reason_to_leave_out(table, name, unlabelled)]
    if len(names) != count:
        raise InputError(
            f"The model has {count} features with no names, and the table has {len(names)} "
            "numeric columns. Use --label and --ignore to leave just the features, in order."
        )
    return names


def _require_sparse_model(model: Model, choices: Choices) -> None:
    choices.require_no_columns()
    if model.label_name is not None:
        raise InputError("The model was trained on a table; give it a table with those columns.")

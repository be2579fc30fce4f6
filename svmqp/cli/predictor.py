"""Line a file's rows up with a model, and give each its prediction."""

from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from svmqp.cli.classes import Classes, label_texts, tally_of
from svmqp.cli.columns import matching
from svmqp.cli.dataset import refuse_table_options
from svmqp.cli.screening import reason_to_leave_out
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.matching import pair_as_trained
from svmqp.data.tables.pairing import Header, Pairing
from svmqp.data.tables.reading import read_gaussians, refuse_cells, survey
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.gsu import read_gsu
from svmqp.io.sparse import Lines, as_label_array
from svmqp.io.table import Table
from svmqp.model import Model
from svmqp.model.steps.deconvolution import Deconvolution

_OWN_COLUMNS = ("predicted_label", "rival", "score", "spread", "side_probability")


class Predictions(NamedTuple):
    """`counts` has the rows, those whose true label is among the classes, and those right."""

    table: pa.Table
    counts: Counter[str]


@dataclass(frozen=True)
class Predictor:
    """How one table, or each part of one, is read for a model."""

    model: Model
    pairing: Pairing
    label: str | None
    carried: list[str]
    notes: list[str]
    keeps_types: bool = True  # or else carried columns become text

    @classmethod
    def of(cls, model: Model, table: Table, options: Namespace) -> "Predictor":
        header = table.header
        trained_on = next(iter(header.candidates(model.label_name or "")), None)
        label = header.find(options.label) if options.label else trained_on
        ignored = {label, *matching(header, options.ignore or [])}
        usable = Header(name for name in header.names if name not in ignored)
        names = model.feature_names or _unnamed_features(table, usable, model.n_features)
        if absent := [name for name in names if not usable.candidates(name)]:
            raise InputError(f"The model needs {listed(absent)}, and there is no such column.")

        pairing = pair_as_trained(usable.names, names, model.uncertain)
        notes = list(table.notes)
        if bare := [name for name in model.uncertain if usable.find(name) not in pairing.errors]:
            if any(isinstance(s, Deconvolution) and not s.gaps_only for s in model.steps):
                raise InputError(
                    f"The model deconvolves, so it needs the errors of {listed(bare)}."
                )
            notes.append(f"There is no error column for {listed(bare)}; taken as exact.")
        used = set(pairing.columns)
        carried = [name for name in header.values() if name not in used]
        return cls(model, pairing, label, carried, notes)

    def __call__(self, table: Table) -> Predictions:
        model, frame = self.model, table.numbers(self.pairing.columns)
        found = survey(frame, self.pairing)
        if not any(isinstance(step, Deconvolution) for step in model.steps):
            for name in compress(self.pairing.features, found.missing_values):
                remedy = "This model cannot fill gaps; give the cell a value."
                refuse_cells(frame[name], frame[name].isna(), "is missing", remedy)
        trained = dict(zip(model.uncertain, model.largest_errors, strict=False))
        largest = found.stand_ins(model.feature_names or self.pairing.features, trained)
        data = read_gaussians(frame, self.pairing, largest)
        cells = table.written if self.keeps_types else table.text
        absent = pa.nulls(len(table), pa.string())
        carried = {n: cells(n) if table.header.candidates(n) else absent for n in self.carried}
        truth = (
            table.text(self.label) if self.label and table.header.candidates(self.label) else None
        )
        result = predictions(model, Gaussians.assemble(data.mean, data.noise), carried, truth)
        result.counts["missing_values"] = int(found.missing_values.sum())
        result.counts["missing_errors"] = int(found.missing_errors.sum())
        return result


def predict_sparse(model: Model, lines: Lines, options: Namespace) -> Predictions:
    """The first field is the true label, unless it is no number and no class: then it is an id."""
    _require_sparse_model(model, options)
    first_index = 0 if model.feature_names and model.feature_names[0] == "0" else 1
    data = Gaussians(lines.matrix(model.n_features, first_index))
    labels = as_label_array(lines.heads)
    are_ids = labels.dtype.kind == "U" and not np.isin(labels, model.classes.astype(str)).any()
    if are_ids:
        return predictions(model, data, {"id": lines.heads.cast(pa.string())}, None)
    return predictions(model, data, {}, label_texts(labels))


def predict_gsu(model: Model, means: Path, options: Namespace) -> Predictions:
    _require_sparse_model(model, options)
    files = means, options.labels, options.covariances
    data, y, ids = read_gsu(*files, isotropic=options.isotropic, n_features=model.n_features)
    return predictions(model, data, {"id": pa.array(ids)}, None if y is None else label_texts(y))


def predictions(model: Model, data: Gaussians, carried: dict[str, Any], truth: Any) -> Predictions:
    label, rival, *numbers = model.assess(data)
    own = dict(zip(_OWN_COLUMNS, (label_texts(label), label_texts(rival), *numbers), strict=True))
    if len(model.classes) == 2:
        del own["rival"]
    columns = {_apart(name, carried): cells for name, cells in carried.items()} | own
    counts = Counter(rows=len(data))
    if truth is not None:
        names = [str(name) for name in model.classes.tolist()]
        codes = Classes.matching(names, tally_of(truth)).codes(truth)
        counts["labelled"] = int(np.sum(codes >= 0))
        counts["right"] = int(np.sum((codes >= 0) & (model.classes[codes] == label)))
    return Predictions(pa.table(columns), counts)


def _apart(name: str, others: Any) -> str:
    """A carried column gives way to one of ours that has its name."""
    if name in _OWN_COLUMNS:
        while name in others:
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


def _require_sparse_model(model: Model, options: Namespace) -> None:
    refuse_table_options(options)
    if model.label_name is not None:
        raise InputError("The model was trained on a table; give it a table with those columns.")

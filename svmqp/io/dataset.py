"""Rows that can be trained on, with an account of all that was left out of their file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.tables.reading import Tally
from svmqp.data.tables.schema import Schema
from svmqp.display.words import counted, joined, tallied
from svmqp.io.classes import Classes
from svmqp.records import record


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """What is used of a file. A regression has no `classes`, and a sparse file no `response`."""

    rows: int
    classes: Classes | None
    features: Sequence[str]
    uncertain: Sequence[str] = ()
    response: str | None = None
    rows_left_out: Mapping[str, int] = field(default_factory=dict)  # by label; "" for none
    featureless_rows: int = 0  # which are left out too
    target_errors: Sequence[str] = ()  # their columns
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, each with its reason
    largest_errors: Mapping[str, float] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    schema: Schema | None = None
    notes: Sequence[str] = ()

    @property
    def omissions(self) -> Iterator[tuple[str, str]]:
        """What was "left out" and what is "filled", each with its account in words."""
        others = dict(self.rows_left_out)
        tally = self.tally
        if unknown := others.pop("", 0):
            lacking = "label" if self.classes else "target"
            yield "left out", f"{counted(unknown, 'row')} with no {lacking}"
        if self.featureless_rows:
            yield "left out", f"{counted(self.featureless_rows, 'row')} with none of the features"
        if others:
            rows = counted(sum(others.values()), "row")
            yield "left out", f"{rows} by --classes: {tallied(others)}"
        for reason in dict.fromkeys(self.left_out.values()):
            columns = (name for name, own in self.left_out.items() if own == reason)
            yield "left out", f"{reason}: {joined(columns)}"
        if tally.stand_ins:
            cells = {f"{mark:.10g} in {name}": n for (name, mark), n in tally.stand_ins.items()}
            yield (
                "sentinels",
                f"read as missing (--missing states others, or none): {tallied(cells)}",
            )
        if gaps := tally.missing_values:
            values = counted(gaps.total(), "missing value")
            yield "filled", f"{values}, estimated from the data: {tallied(gaps)}"
        if gaps := tally.missing_errors:
            errors = counted(gaps.total(), "missing error")
            sizes = {f"{self.largest_errors[name]:.3g} in {name}": n for name, n in gaps.items()}
            yield "filled", f"{errors}, with the largest error short of outliers: {tallied(sizes)}"


@record
class Dataset:
    """What `svmqp train` trains on.

    Rows that are too many for memory stay on Dask. Then `parts(codes)` is a `Source` of the
    `Examples` of those classes, and `sizes` counts each part's: shape (parts, classes or 1).
    """

    rows: Examples
    inventory: Inventory
    parts: Any = None
    sizes: Any = None

    @property
    def data(self) -> Gaussians:
        """The features in the file's own units, with their errors, and with NaN for a gap."""
        return self.rows.data

    @property
    def y(self) -> Any:
        """Each row's label, or its target."""
        classes = self.inventory.classes
        response = self.rows.y
        if classes is None:
            return response
        if self.parts:
            return response.map_blocks(classes.labels.take, meta=classes.labels[:0])
        return classes.labels[response]

    @property
    def y_std(self) -> Any:
        """The target's errors, if it has any and the rows are in memory."""
        return self.rows.y_std

    @property
    def y_corr(self) -> Any:
        """Their correlations with the features' errors, shape (n, d), if the table has any."""
        return self.rows.y_corr

    @property
    def weights(self) -> Any:
        return self.rows.weights

    @property
    def groups(self) -> Any:
        return self.rows.groups

    @property
    def notes(self) -> list[str]:
        """All that was left out, filled in or decided, in words."""
        return [
            *(f"{what.capitalize()}: {account}." for what, account in self.inventory.omissions),
            *self.inventory.notes,
        ]

    def __repr__(self) -> str:
        rows = self.inventory.rows
        features = len(self.inventory.features)
        return f"<Dataset: {rows:,} rows, {features:,} features, {len(self.notes)} notes>"


def on_dask(
    inventory: Inventory, tasks: Sequence[Any], lengths: Any, correlated: bool, weighted: bool
) -> Examples:
    """The `Examples` that the tasks give, end to end, without computing them."""
    from svmqp.data.lazy.parts import Parts

    parts = Parts.of_tasks(tasks).with_lengths(lengths.tolist())
    names = tuple(inventory.features)
    uncertain = inventory.uncertain or inventory.tally.missing_values
    form = "cov" if correlated else "std" if uncertain else None
    return Examples(
        LazyGaussians.in_form(parts.map(attrgetter("data")), len(names), form, names),
        parts.joined(attrgetter("y"), np.empty(0, int if inventory.classes else float)),
        parts.joined(attrgetter("weights"), np.empty(0)) if weighted else None,
    )


def end_to_end(parts: Sequence[Examples]) -> Examples:
    """The rows of several parts as one table. They lose their names, which each file repeats."""
    if len(parts) == 1:
        return parts[0]
    parts = [part for part in parts if len(part.data)]
    first, *others = (part.data for part in parts)
    noise = first.noise.stacked([data.noise for data in others], [len(p.data) for p in parts])
    mean = np.concatenate([part.data.mean for part in parts])
    rest = zip(*((p.y, p.weights, p.groups, None, p.y_std, p.y_corr) for p in parts), strict=True)
    joined = (None if pieces[0] is None else np.concatenate(pieces) for pieces in rest)
    return Examples(Gaussians.assemble(mean, noise, first.feature_names), *joined)

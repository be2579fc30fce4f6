"""FITS, VOTable, ECSV, IPAC and AAS machine-readable tables, through astropy."""

import io
import re
import warnings
from typing import Any

import pandas as pd

from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.formats.content import Content

# By astropy's name for each format: ours, and what the start of such a file holds.
_FORMATS = {
    "fits": ("a FITS file", rb"\ASIMPLE  ="),
    "votable": ("a VOTable", rb"\A\W*(\?xml|!--|VOTABLE)(?s:.*?)\bRESOURCE\b"),
    "ascii.ecsv": ("an ECSV file", rb"\A\W*%ECSV"),
    "ascii.ipac": ("an IPAC table", rb"\A(\\.*\n|\s*\n)*(\|.*\|\s*?\n)+ [^|\n]+(\n|\Z)"),
    "ascii.mrt": ("a machine-readable table", rb"(?i)\nByte-by-byte Description"),
}
# Room for the longest header of keywords or authors that comes before those signs.
_HEAD_BYTES = 2**18


def format_of(content: Content) -> str | None:
    head = content[:_HEAD_BYTES]
    return next((name for name, (_, sign) in _FORMATS.items() if re.search(sign, head)), None)


def read_catalogue(content: bytes, kind: str, sheet: str | None) -> Table:
    """Of several tables in one file, that named `sheet`, or else the one with the most cells."""
    what = _FORMATS[kind][0]
    try:
        with warnings.catch_warnings(action="ignore"):  # of units and keywords that bend the rules
            tables = _tables(content, kind)
    except ImportError:
        remedy = "pip install astropy (it is the extra svmqp[astro])"
        raise InputError(f"This is {what}, which needs astropy: {remedy}.") from None
    except Exception as error:  # astropy's readers raise a dozen kinds
        raise InputError(f"This is {what}, but it is damaged or cut short ({error}).") from error
    names = [name for name in tables if not sheet or folded(name) == folded(sheet)]
    if not names:
        others = f" {sheet!r}; its tables are {listed(tables)}" if tables else ""
        raise InputError(f"This is {what} that holds no table{others}.")
    name = max(names, key=lambda name: len(tables[name]) * len(tables[name].columns))
    read = Table.of_frame(tables[name])
    table = Table.of(read.cells, pd.RangeIndex(1, len(read) + 1), units=read.units, typed=True)
    note = f"Table {name!r} is the largest, and was read; --sheet picks another."
    return table.noted(note) if len(names) > 1 else table


def _tables(content: bytes, kind: str) -> dict[str, Any]:
    from astropy import table
    from astropy.io import fits, votable

    if kind == "fits":
        found = [
            (each.name, table.Table.read(each))
            for each in fits.HDUList.fromstring(content)
            if isinstance(each, fits.TableHDU | fits.BinTableHDU)
        ]
    elif kind == "votable":
        parsed = votable.parse(io.BytesIO(content)).iter_tables()
        found = [(each.name, each.to_table(use_names_over_ids=True)) for each in parsed]
    else:
        lines = content.decode("utf-8-sig", "replace").splitlines()
        found = [("", table.Table.read(lines, format=kind, guess=False))]
    names = [name for name, _ in found]
    return {
        name if name and names.count(name) == 1 else str(number): each
        for number, (name, each) in enumerate(found, 1)
    }

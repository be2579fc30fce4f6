"""What astropy reads: FITS, VOTable, ECSV, IPAC, AAS machine-readable tables and its Parquet."""

import io
import re
import warnings
from typing import Any

import numpy as np

from svmqp.data.tables.table import Table
from svmqp.errors import InputError
from svmqp.io.formats.content import HEAD_BYTES, as_utf8
from svmqp.io.formats.sheets import choose_sheet

# By astropy's name for each format: ours, and what the start of such a file holds.
_FORMATS = {
    "fits": ("a FITS file", rb"\ASIMPLE  ="),
    "votable": ("a VOTable", rb"\A\W*(\?xml|!--|VOTABLE)(?s:.*?)\bRESOURCE\b"),
    "ascii.ecsv": ("an ECSV file", rb"\A\W*%ECSV"),
    "ascii.ipac": ("an IPAC table", rb"\A(\\.*\n|\s*\n)*(\|.*\|\s*?\n)+ [^|\n]+(\n|\Z)"),
    "ascii.mrt": ("a machine-readable table", rb"(?i)\nByte-by-byte Description"),
    "parquet": ("a Parquet file of astropy's", rb"\APAR1"),
}
# Warnings that change no cell: of units that bend the rules, and of cells that `_from_fits` masks.
_HARMLESS = r".*did not parse as|.*contains multiple slashes|Column '.*' contains NULL"


def format_of(content: bytes) -> str | None:
    head = content[:HEAD_BYTES]
    return next((name for name, (_, sign) in _FORMATS.items() if re.search(sign, head)), None)


def read_catalogue(content: bytes, kind: str, sheet: str | None) -> Table:
    """Of several tables in one file, that named `sheet`, or else the one with the most cells."""
    what = _FORMATS[kind][0]
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as told:
            warnings.filterwarnings("ignore", _HARMLESS)
            tables = _tables(content, kind)
    except ImportError:
        remedy = "pip install astropy (it is the extra svmqp[astro])"
        raise InputError(f"This is {what}, which needs astropy: {remedy}.") from None
    except Exception as error:  # astropy's readers raise a dozen kinds
        raise InputError(f"This is {what}, but it is damaged or cut short ({error}).") from error
    name, notes = choose_sheet({n: len(t) * len(t.columns) for n, t in tables.items()}, sheet)
    notes += dict.fromkeys(f"astropy warns: {each.message}" for each in told)
    read = Table.of_frame(tables[name])
    return Table.of(read.cells, notes=tuple(notes), units=read.units, typed=True)


def _tables(content: bytes, kind: str) -> dict[str, Any]:
    from astropy import table
    from astropy.io import fits, votable

    if kind == "fits":
        found = [
            (each.name, _from_fits(each))
            for each in fits.HDUList.fromstring(content)
            if isinstance(each, fits.TableHDU | fits.BinTableHDU)
        ]
    elif kind == "votable":
        parsed = votable.parse(io.BytesIO(content)).iter_tables()
        found = [(each.name, each.to_table(use_names_over_ids=True)) for each in parsed]
    elif kind == "parquet":
        found = [("", table.Table.read(io.BytesIO(content), format=kind))]
    else:
        lines = as_utf8(content)[0].decode().splitlines()
        found = [("", table.Table.read(lines, format=kind, guess=False))]
    names = [name for name, _ in found]
    return {
        name if name and names.count(name) == 1 else str(number): each
        for number, (name, each) in enumerate(found, 1)
    }


def _from_fits(extension: Any) -> Any:
    """An undefined logical cell is a zero byte, which astropy would read as false."""
    from astropy.table import MaskedColumn, Table

    table = Table.read(extension)
    stored = np.asarray(extension.data)
    for column in extension.columns:
        if column.format.endswith("L"):
            table[column.name] = MaskedColumn(table[column.name], mask=stored[column.name] == 0)
    return table

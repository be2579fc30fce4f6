"""Lines of index:value pairs, as in LIBSVM's files and the SVM-GSU trainer's."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.data.tables.numerals import EXACT_INTEGERS, matching
from svmqp.display.words import excerpt
from svmqp.errors import InputError
from svmqp.io.formats.content import HEAD_BYTES
from svmqp.records import record

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_MULTI_LABEL = r"\d+(,\d+)+"
_FIRST_PAIR = re.compile(
    rf"[ \t]*([^\s,;#]*|{_MULTI_LABEL})([ \t]+qid:\d+)?[ \t]+\d+:{_NUMBER}([\s#]|$)".encode()
)


def looks_sparse(text: bytes) -> bool:
    """Whether the first line of several fields, bare counts apart, goes on with index:value."""
    head = text[:HEAD_BYTES]
    line = re.search(rb"^(?![\d \t]*$)[ \t]*[^#\s]\S*[ \t]+\S.*", head, re.MULTILINE)
    if not line or re.search(rb"^[^#\n]*[,;]", head[: line.start()], re.MULTILINE):  # a header
        return False
    return bool(_FIRST_PAIR.match(line[0]))


@record
class Lines:
    """Each line's number and first field, and every pair with the line that it is on."""

    numbers: Indices
    heads: Any  # a pyarrow array of text
    line: Indices
    index: NDArray[np.int64]  # (pairs, indices a pair)
    value: Array

    @classmethod
    def of(cls, text: bytes, indices: int = 1) -> Lines:
        numbers, fields = split_fields(re.sub(rb"qid:\d+(?!\S)", b"", text))
        heads = pc.list_element(fields, 0)
        rest = pc.list_slice(fields, 1)
        headless = matching(heads, rf"^\d+:{_NUMBER}$")
        refuse_lines(numbers[headless], "must start with a label or an id; 0 will do")
        pairs = rest.flatten()
        line = rest.value_parent_indices().to_numpy()
        form = ",".join(indices * [r"\d+"])
        if (bad := ~matching(pairs, f"^{form}:{_NUMBER}$")).any():
            number = numbers[line[bad][0]]
            pair = pairs[bad.argmax()].as_py()
            if bad[0] and pair.isdecimal():
                raise InputError(
                    f"Line {number} has no index:value pairs. If it counts the rows and the "
                    "features, delete it."
                )
            raise InputError(
                f"Line {number}: {excerpt(pair)} is not of the form "
                f"{'index' if indices == 1 else 'row,column'}:number."
            )
        parts = pc.split_pattern(pc.replace_substring(pairs, ",", ":"), ":").flatten()
        table = parts.cast(pa.float64()).to_numpy().reshape(-1, indices + 1)
        index = table[:, :-1].clip(max=EXACT_INTEGERS).astype(np.int64)
        lines = cls(numbers, heads, line, index, table[:, -1].copy())
        too_large = (index == EXACT_INTEGERS).any(axis=1)
        lines.refuse(too_large, "has an index that is too large; number the features consecutively")
        lines.refuse(np.isinf(lines.value), "has a number that is too large")
        return lines

    @property
    def first_index(self) -> int:
        """1, unless some line uses index 0."""
        return int(self.index.min(initial=1))

    def refuse(self, bad_pairs: Any, fault: str) -> None:
        refuse_lines(self.numbers[self.line[bad_pairs]], fault)

    def matrix(self, width: int | None = None, first_index: int = 1) -> sp.csr_array:
        """A row for each line, by each pair's last index. Pairs past `width` are dropped."""
        column = self.index[:, -1] - first_index
        self.refuse(column < 0, "has index 0, but indices start at 1 here")
        width = width or int(column.max(initial=0)) + 1
        kept = column < width
        shape = (len(self.numbers), width)
        index = sp.get_index_dtype(maxval=max(len(column), *shape))
        where = self.line[kept].astype(index), column[kept].astype(index)
        matrix = sp.csr_array((self.value[kept], where), shape)
        if matrix.nnz < len(where[0]):
            self.refuse_repeats()
        return matrix

    @property
    def notes(self) -> list[str]:
        """In LIBSVM's precomputed kernels, index 0 numbers the row, and all the others follow."""
        serials = self.value[self.index[:, 0] == 0]
        numbered = len(set(serials)) == len(self.numbers) > 1
        if numbered and np.all(serials == serials.round().clip(1, self.index.max())):
            return [
                "This looks like a precomputed kernel of LIBSVM's, but it was read as features. "
                "Train on the features themselves, or use SVMClassifier(kernel='precomputed')."
            ]
        return []

    def refuse_repeats(self) -> None:
        repeated = pd.DataFrame(np.column_stack([self.line, self.index])).duplicated()
        self.refuse(repeated.to_numpy(), "gives the same index twice")

    def labels(self) -> NDArray[Any]:
        if (several := matching(self.heads, f"^{_MULTI_LABEL}$")).any():
            raise InputError(
                f"Line {self.numbers[several][0]} has several labels, "
                f"{self.heads[several.argmax()]}. Multi-label files are not read: write a file "
                "for each label, with +1 or -1 on every line."
            )
        return as_label_array(self.heads)


def refuse_lines(numbers: Indices, fault: str) -> None:
    """Name the first of these lines, if there is any."""
    if len(numbers):
        raise InputError(f"Line {numbers[0]} {fault}.")


def split_fields(text: bytes) -> tuple[Indices, Any]:
    """The numbers and the fields of the lines that hold more than a comment."""
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    if b"#" in text:
        lines = pc.replace_substring_regex(lines, r"(^|\s|:[^\s#]*)#.*", r"\1")
    lines = pc.ascii_trim_whitespace(lines)
    used = np.flatnonzero(pc.binary_length(lines).to_numpy())
    if not len(used):
        raise InputError("The file has no rows.")
    return used + 1, pc.ascii_split_whitespace(lines.take(used))


def as_label_array(texts: Any) -> NDArray[Any]:
    """Integers if all the labels are whole numbers, else floats, else text."""
    try:
        values = texts.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return np.array(texts.to_pylist())
    whole = np.all((values == np.round(values)) & (np.abs(values) < EXACT_INTEGERS))
    return values.astype(np.int64) if whole else values

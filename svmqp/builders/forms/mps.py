"""A QP as an MPS file with a quadratic section, which HiGHS reads and writes.

HiGHS goes by a file's suffix, so it is only ever shown a copy that is named as it likes.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError, warn
from svmqp.program.constraints import one_sided
from svmqp.runtime.atomic import replacing

# HiGHS drops smaller entries of a matrix, and cannot be told to keep any below this.
_LEAST_ENTRY = 1e-12


def write(qp: Any, path: Path) -> None:
    """`qp` is checked. Its variables are written as free, so that each row stays a row."""
    A = sp.vstack([qp.A, qp.A_eq], format="csr")
    Q = sp.tril(qp.Q, format="csc")
    size = len(qp.p)
    free = np.full(size, np.inf)
    high = np.append(np.full(len(qp.c), np.inf), qp.c_eq)
    highs, log = _highs()
    highs.addCols(size, qp.p, -free, free, 0, [], [], [])
    highs.addRows(len(high), np.append(qp.c, qp.c_eq), high, A.nnz, A.indptr, A.indices, A.data)
    highs.passHessian(size, Q.nnz, highspy.HessianFormat.kTriangular, Q.indptr, Q.indices, Q.data)
    highs.changeObjectiveOffset(qp.constant)
    with TemporaryDirectory() as folder:
        highs.writeModel(copy := f"{folder}/qp.mps")
        _heed(log, f"Cannot write {path}")
        with replacing(path) as temporary:
            temporary.write_bytes(Path(copy).read_bytes())


def read(path: Path) -> dict[str, Any]:
    """The fields of a QP. Each finite limit of a row or of a variable is a row of A or of A_eq."""
    # HiGHS overlooks a sense that shares its heading's line.
    content = re.sub(rb"(?m)^OBJSENSE +M", b"OBJSENSE\n M", path.read_bytes())
    highs, log = _highs()
    with TemporaryDirectory() as folder:
        Path(copy := f"{folder}/qp.mps").write_bytes(content)
        highs.readModel(copy)
    _heed([line.replace(copy, "it") for line in log], f"{path} is not a QP in MPS format")
    model = highs.getModel()
    lp = model.lp_
    if not (size := lp.num_col_):
        raise InputError(f"{path} has no variables; its COLUMNS section is empty.")
    for name, kind in zip(lp.col_names_, lp.integrality_, strict=False):
        if kind != highspy.HighsVarType.kContinuous:
            raise InputError(
                f"{path} makes {name} an integer or semi-continuous, and a QP's variables are "
                "continuous. Use a mixed-integer solver, such as HiGHS."
            )
    Q = _matrix(model.hessian_, (size, size)) if model.hessian_.dim_ else sp.csr_array((size, size))
    rows = sp.vstack([_matrix(lp.a_matrix_, (lp.num_row_, size)), sp.eye_array(size)], "csr")
    low = np.append(lp.row_lower_, lp.col_lower_)
    high = np.append(lp.row_upper_, lp.col_upper_)
    equal = low == high
    sides, G, h = one_sided(rows, *np.where(equal, [[-np.inf], [np.inf]], [low, high]))
    names = tuple(map(lp.row_names_.__getitem__, sides.indices[sides.indices < lp.num_row_]))
    runs = ("row", names), ("bound", len(h) - len(names))
    sense = lp.sense_.value  # -1 to maximise
    return {
        "Q": sense * (Q + sp.tril(Q, -1).T),
        "p": sense * np.array(lp.col_cost_),
        "A": -G,
        "c": 0.0 - h,
        "A_eq": rows[equal],
        "c_eq": low[equal],
        "variables": (("u", tuple(lp.col_names_)),),
        "constraints": tuple(run for run in runs if run[1]),
        "constant": sense * lp.offset_,
    }


def _matrix(stored: Any, shape: tuple[int, int]) -> sp.csc_array:
    return sp.csc_array((stored.value_, stored.index_, stored.start_), shape, float)


def _highs() -> tuple[Any, list[str]]:
    """HiGHS, and its log, which alone tells what went wrong and which lines it skipped."""
    highs = highspy.Highs()
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", _LEAST_ENTRY)
    highs.setOptionValue("infinite_cost", np.inf)
    log: list[str] = []
    highs.cbLogging.subscribe(lambda event: log.append(event.message))
    return highs, log


def _heed(log: list[str], failure: str) -> None:
    for line in log:
        if re.match(r"WARNING.*\|value\|.*ignored", line):
            warn([f"Entries of {_LEAST_ENTRY:g} or less were taken as 0. Rescale, if they matter."])
        elif re.match("ERROR|WARNING.*ignored", line):
            cause = " ".join(line.split()[1:]).removesuffix(": ignored")
            raise InputError(f"{failure}: {cause}.")

"""How long `svmqp train` takes on a large CSV file, against reading it and doing nothing more.

python -m problems.benchmarks.command_line [ROWS]
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import svmqp
from problems.benchmarks.measuring import best_of, heading, row
from problems.benchmarks.workloads import error_bars, tall

FEATURES = 10


def write_table(path, rows):
    X, y = tall(rows, FEATURES)
    columns = {"id": np.arange(rows), "label": np.where(y > 0, "yes", "no")}
    for j, (values, errors) in enumerate(zip(X.T, error_bars(X).T, strict=True)):
        columns |= {f"x{j}": values.round(6), f"x{j}_err": errors.round(4)}
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def seconds(*arguments):
    """The best of three fresh processes, imports included."""
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return best_of(3, run)[0]


def main(rows=1_000_000):
    with TemporaryDirectory() as folder:
        table, model, out = (str(Path(folder, name)) for name in ("in.csv", "m.json", "out.csv"))
        write_table(table, rows)
        jobs = {
            "pandas.read_csv": ("-c", f"import pandas; pandas.read_csv({table!r})"),
            "svmqp.io.read_table": ("-c", f"import svmqp; svmqp.io.read_table({table!r})"),
            "svmqp train -C 1": ("-m", "svmqp", "train", table, "-C", "1"),
            "svmqp train": ("-m", "svmqp", "train", table, "-o", model),
            "svmqp predict": ("-m", "svmqp", "predict", model, table, "-o", out),
            "svmqp --help": ("-m", "svmqp", "--help"),
        }
        times = {name: seconds(*arguments) for name, arguments in jobs.items()}
        readers = {"pandas.read_csv": pd.read_csv, "svmqp.io.read_table": svmqp.io.read_table}
        imported = {name: best_of(5, partial(read, table))[0] for name, read in readers.items()}
    print(f"{rows:,} rows, {FEATURES} features with errors")
    for title, seconds_of in (("In a fresh process", times), ("Once imported", imported)):
        heading(title, "Seconds", "Against pandas")
        for name, taken in seconds_of.items():
            row(f"`{name}`", f"{taken:.2f}", f"{taken / seconds_of['pandas.read_csv']:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

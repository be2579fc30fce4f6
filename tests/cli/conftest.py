import io
import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from svmqp.cli import main

WDBC = Path(__file__).parents[2] / "problems" / "wdbc.csv"


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in a scratch folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        result = Result(main([*line.split(), *more]), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def wdbc(run):
    """The WDBC table, which is also saved as wdbc.csv."""
    Path("wdbc.csv").write_bytes(WDBC.read_bytes())
    return pd.read_csv(WDBC)


@pytest.fixture
def small(wdbc):
    """Two features with errors and one without, also saved as small.csv."""
    columns = ["radius", "radius_err", "texture", "texture_err", "area_worst", "diagnosis"]
    table = wdbc[columns].iloc[::4].reset_index(drop=True)
    table.to_csv("small.csv", index=False)
    return table

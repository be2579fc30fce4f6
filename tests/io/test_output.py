import csv

import pyarrow as pa
import pytest

from svmqp.io.output import as_text


@pytest.mark.parametrize("name", ["plain", "a,b", 'a "b"', "two\nlines"])
def test_the_header_is_written_once_and_reads_back(name):
    part = pa.table({name: [1.5], "=cmd()": ["x"]})
    lines = b"".join(as_text([part[:0], part])).decode().splitlines(keepends=True)
    assert list(csv.reader(lines)) == [[name, "'=cmd()"], ["1.5", "x"]]

"""A model file's record of how its table was read."""

from svmqp.data.tables.schema import Schema


def test_fields_of_version_2_that_nothing_reads_are_passed_over():
    fields = {"decimal": ",", "encoding": "cp1251", "ranges": {"x": [0, 1]}}
    assert Schema.from_json(fields) == Schema(decimal=",")

"""A file is staged beside its target, and is as readable as the target will be."""

import os

import pytest

from svmqp.runtime.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")


def test_a_new_file_is_staged_beside_its_target_with_ordinary_permissions(tmp_path):
    ordinary, target = tmp_path / "ordinary", tmp_path / "new"
    ordinary.touch()
    with replacing(target) as temporary:
        assert temporary.parent == tmp_path
        temporary.write_text("whole")
    assert target.stat().st_mode == ordinary.stat().st_mode
    assert set(tmp_path.iterdir()) == {ordinary, target}


@posix
def test_a_private_file_is_private_while_it_is_staged(tmp_path):
    target = tmp_path / "private"
    target.touch(0o600)
    with replacing(target) as temporary:
        temporary.write_text("secret")
        assert temporary.stat().st_mode & 0o777 == 0o600


@posix
def test_the_longest_name_can_be_written(tmp_path):
    target = tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    with replacing(target) as temporary:
        temporary.write_text("whole")
    assert target.read_text() == "whole"


def test_a_failed_rename_leaves_nothing_behind(tmp_path):
    target = tmp_path / "taken"
    with pytest.raises(OSError), replacing(target) as temporary:
        temporary.write_text("whole")
        target.mkdir()
    assert list(tmp_path.iterdir()) == [target]

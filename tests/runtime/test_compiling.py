"""Code from the cache is what a compilation would give, and a bad cache costs only that."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba import config

import svmqp
from svmqp.runtime import code_cache
from svmqp.runtime.compiling import compiled

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX owners and modes")
SOURCES = {
    "toy_constants": """
from typing import NamedTuple
import numpy as np
SCALE = 2
SHIFT = 0
TABLE = np.zeros(2000)
class Pair(NamedTuple):
    first: int
    second: int
""",
    "toy_helpers": """
import toy_constants
from toy_constants import SCALE, TABLE
from svmqp.runtime.compiling import helper
@helper
def inner(x, extra=0):
    return SCALE * x + toy_constants.SHIFT + TABLE[1000] + extra
@helper
def outer(x):
    return inner(x)
""",
    "toy_loops": """
from toy_helpers import outer
def loop(pair):
    return outer(pair.first)
""",
}


def double(x):
    return 2 * x


def run(loop, argument):
    """(the result, whether the code came from disk), as a new process would get them."""
    dispatcher = compiled.__wrapped__(loop)
    return dispatcher(argument), bool(dispatcher.stats.cache_hits)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def release(monkeypatch, old="", new=""):
    """Import the toy modules afresh, with one edit: (the loop, its argument)."""
    for name, source in SOURCES.items():
        module = type(sys)(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source.replace(old, new), vars(module))
    return module.loop, sys.modules["toy_constants"].Pair(first=3, second=5)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("SCALE * x", "SCALE + x", 5),
        ("SCALE = 2", "SCALE = 4", 12),
        ("SHIFT = 0", "SHIFT = 1", 7),
        ("np.zeros(2000)", "1.0 * (np.arange(2000) == 1000)", 7),
        ("extra=0", "extra=2", 8),
        ("first: int\n    second: int", "second: int\n    first: int", 6),
    ],
    ids=["helper", "constant", "module's constant", "array", "default", "order of fields"],
)
def test_an_edit_in_another_file_is_compiled(folder, monkeypatch, old, new, expected):
    assert run(*release(monkeypatch)) == (6, False)
    assert run(*release(monkeypatch, old, new)) == (expected, False)


def test_an_edit_that_the_loop_does_not_reach_costs_nothing(folder, monkeypatch):
    assert run(*release(monkeypatch)) == (6, False)
    assert run(*release(monkeypatch, "SHIFT = 0", "UNREAD = 1\nSHIFT = 0")) == (6, True)


def test_another_compiler_compiles_again(folder, monkeypatch):
    run(double, 1)
    monkeypatch.setattr(code_cache, "_VERSIONS", ("newer",))
    assert run(double, 1) == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache as Linux does")
def test_first_runs_at_once_leave_a_sound_cache_outside_the_package(tmp_path):
    site, cache = tmp_path / "site", tmp_path / "cache"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(svmqp.__file__).parent, site / "svmqp", ignore=ignored)
    for name, source in SOURCES.items():
        (site / f"{name}.py").write_text(source)
    installed = files(site)
    script = """
import sys
from svmqp.runtime.compiling import compiled
from toy_constants import Pair
from toy_loops import loop
loop = compiled(loop)
print(flush=True)
input()
print(*(loop(Pair(eval(first), 0)) for first in sys.argv[1:]), len(loop.stats.cache_hits))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def together(*runs):
        commands = [[sys.executable, "-B", "-c", script, *firsts] for firsts in runs]
        processes = [subprocess.Popen(c, cwd=site, env=environment, **options) for c in commands]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            print(file=process.stdin, flush=True)
        return [process.communicate()[0].split() for process in processes]

    one, other = together(["3", "0.25"], ["0.25", "3"])
    assert (one[:2], other[:2]) == (["6.0", "0.5"], ["0.5", "6.0"])
    assert together(["3", "0.25"]) == [["6.0", "0.5", "2"]]
    assert len(files(cache)) == 2
    assert files(site) == installed


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-99], lambda code: code.replace(b"double", b"treble")],
    ids=["emptied", "cut short", "altered"],
)
def test_a_damaged_file_is_written_again(folder, damage):
    run(double, 1)
    (file,) = files(folder)
    file.write_bytes(damage(file.read_bytes()))
    assert [run(double, 2), run(double, 2)] == [(4, False), (4, True)]


def test_one_signature_never_gets_the_code_of_another(folder):
    run(double, 1)
    (for_integers,) = files(folder)
    run(double, 0.25)
    (for_floats,) = set(files(folder)) - {for_integers}
    shutil.copy(for_integers, for_floats)
    assert run(double, 0.25) == (0.5, False)


def test_a_folder_that_cannot_be_made(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setattr(config, "CACHE_DIR", str(folder / "file"))
    assert run(double, 3) == (6, False)


def test_a_full_disk(folder, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fail)
    assert run(double, 3) == (6, False)
    assert not files(folder)


@posix
def test_a_folder_that_others_can_write_to_is_not_read(folder):
    run(double, 1)
    (private,) = folder.iterdir()
    assert private.stat().st_mode & 0o777 == 0o700
    private.chmod(0o770)
    assert run(double, 1) == (2, False)


@posix
def test_a_folder_that_another_user_owns_is_not_used(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_USER", os.geteuid() + 1)
    assert run(double, 1) == (2, False)
    assert not files(folder)

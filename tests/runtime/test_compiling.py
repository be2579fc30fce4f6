"""A cache that cannot be read or written costs a compilation, and nothing else."""

import errno

import pytest
from numba import config
from numba.core import caching

from svmqp.runtime.compiling import compiled


def double(x):
    return 2 * x


def fresh():
    """The compiled loop, as a new process would get it."""
    return compiled.__wrapped__(double)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_emptied_file_is_written_again(folder, suffix):
    assert fresh()(1) == 2
    (file,) = folder.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    for hits in (0, 1):
        loop = fresh()
        assert loop(2) == 4
        assert sum(loop.stats.cache_hits.values()) == hits


@pytest.mark.parametrize(
    ("owner", "method", "code"),
    [
        (caching._CacheLocator, "ensure_cache_path", errno.EACCES),
        (caching.IndexDataCacheFile, "_open_for_write", errno.ENOSPC),
    ],
    ids=["no folder is writable", "the disk is full"],
)
def test_a_cache_that_cannot_be_written(folder, monkeypatch, owner, method, code):
    def fail(*_):
        raise OSError(code, "refused")

    monkeypatch.setattr(owner, method, fail)
    assert fresh()(3) == 6
    assert not list(folder.rglob("*.nbc"))

"""Write a file whole, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block ends without error.

    It has the same file name, so a writer that goes by the suffix picks the same format.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        yield given  # a pipe or a device is written to, never replaced
        return
    target = given.resolve()
    try:
        scratch = TemporaryDirectory(prefix=".svmqp-", dir=target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None
    with scratch as folder:
        temporary = Path(folder, given.name)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)

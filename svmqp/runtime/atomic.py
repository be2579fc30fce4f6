"""Write a file whole, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block ends without error.

    It lies beside `path`, so it gets the permissions of any new file there. Its name is arbitrary:
    tell the writer which format to use.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        yield given  # a pipe or a device is written to, never replaced
        return
    target = given.resolve()
    temporary = target.with_name(f".svmqp-{os.urandom(8).hex()}")
    try:
        # The file that it replaces may be private.
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)

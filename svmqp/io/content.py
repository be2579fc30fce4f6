"""A file's bytes, unpacked and as UTF-8."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import chardet

from svmqp.errors import InputError, TooLargeError
from svmqp.runtime.resources import MAX_ARRAY_BYTES

PathLike: TypeAlias = str | os.PathLike[str]

ZIP = b"PK\x03\x04"


def _only_member(archive: io.BytesIO) -> Any:
    """The one file in a zip archive. One that holds several, as a workbook does, stays packed."""
    members = zipfile.ZipFile(archive)
    names = [name for name in members.namelist() if not re.search("^__MACOSX/|/$", name)]
    return members.open(names[0]) if len(names) == 1 else io.BytesIO(archive.getvalue())


UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    ZIP: _only_member,
}
_UNPACKING_FAULTS = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
# A table has too few words to tell one code page from another, so others must be stated.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_content(path: PathLike) -> bytes:
    """The whole file, decompressed."""
    _require_size(os.path.getsize(path))
    with open(path, "rb") as file:
        content = file.read()
    for magic, unpack in UNPACKERS.items():
        if content.startswith(magic):
            try:
                content = unpack(io.BytesIO(content)).read(MAX_ARRAY_BYTES + 1)
            except _UNPACKING_FAULTS as error:
                raise InputError(f"The file is damaged or cut short ({error}).") from error
    _require_size(len(content))
    return content


def as_utf8(content: bytes, encoding: str | None = None) -> bytes:
    """The text with no byte-order mark, and with \\n at the end of each line."""
    if encoding is None and content.isascii() and b"\0" not in content and b"\r" not in content:
        return content  # already so, and a large table is spared three passes
    if encoding is None:
        found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
        encoding = found["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as {encoding} text ({error}). If it is a text file, "
            "save it as UTF-8 or state its encoding with --encoding."
        ) from error
    return text.removeprefix("\ufeff").encode()


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


def _require_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"The file holds more than {MAX_ARRAY_BYTES / 2**30:g} GiB, the most that is read at "
            "once. Unpacked, a table of any size is read in parts by train and predict."
        )

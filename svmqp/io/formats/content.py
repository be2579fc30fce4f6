"""A file's bytes, unpacked and as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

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
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def read_content(path: PathLike) -> bytes:
    """The whole file, decompressed."""
    _require_size(os.path.getsize(path))
    content = Path(path).read_bytes()
    for magic, unpack in UNPACKERS.items():
        if content.startswith(magic):
            try:
                content = unpack(io.BytesIO(content)).read(MAX_ARRAY_BYTES + 1)
            except _UNPACKING_FAULTS as error:
                raise InputError(f"The file is damaged or cut short ({error}).") from error
    _require_size(len(content))
    return content


class Text(NamedTuple):
    """UTF-8, with \\n at the end of each line and with no byte-order mark."""

    content: bytes
    code_page: str | None = None  # what it was saved in, unless that was Unicode


def as_utf8(content: bytes, encoding: str | None = None) -> Text:
    """Unless it is stated, chardet tells the encoding."""
    encoding = (
        encoding
        or chardet.detect(
            content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1
        )["encoding"]
    )
    try:
        name = codecs.lookup(encoding or "utf-8").name
        text = io.TextIOWrapper(io.BytesIO(content), name).read()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as text ({error}). If it is a text file, "
            "save it as UTF-8 or state its encoding with --encoding."
        ) from error
    return Text(text.removeprefix("\ufeff").encode(), None if name in _UNICODE else name)


def read_text(path: PathLike) -> bytes:
    return as_utf8(read_content(path)).content


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        named = str(error).startswith(f"{source}: ")
        raise type(error)(str(error) if named else f"{source}: {error}") from error


def _require_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"The file holds more than {MAX_ARRAY_BYTES / 2**30:g} GiB, the most that is read at "
            "once. Split it into several files, or save it as plain CSV or Parquet, which train "
            "and predict read in parts."
        )

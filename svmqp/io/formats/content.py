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
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from svmqp.errors import InputError, TooLargeError
from svmqp.io.formats.hints import PathLike
from svmqp.runtime.resources import MAX_ARRAY_BYTES

ZIP = b"PK\x03\x04"
# A format shows within this much: past the longest header of comments, keywords or authors.
HEAD_BYTES = 2**18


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


def as_utf8(content: bytes, encoding: str | None = None) -> tuple[bytes, str | None]:
    """UTF-8, with \\n at the end of each line and no byte-order mark; and any guessed code page."""
    code_page = None
    try:
        if not encoding and not _is_utf8(content):
            import chardet

            era = chardet.EncodingEra.MODERN_WEB
            found = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)
            encoding = codecs.lookup(found["encoding"] or "utf-8").name
            code_page = None if encoding.startswith(("utf", "ascii")) else encoding
        content = content.decode(encoding).encode() if encoding else content
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as text ({error}). If it is a text file, "
            "save it as UTF-8 or state its encoding with --encoding."
        ) from error
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removeprefix(codecs.BOM_UTF8), code_page


def _is_utf8(content: bytes) -> bool:
    """UTF-16 may pass for it, but for its zeros."""
    with suppress(UnicodeError):
        return b"\0" not in content and (content.isascii() or bool(content.decode()))
    return False


def read_text(path: PathLike) -> bytes:
    return as_utf8(read_content(path))[0]


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        problem = str(error).removeprefix(f"{source}: ")
        raise type(error)(f"{source}: {problem}") from error


def _require_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"The file holds more than {MAX_ARRAY_BYTES / 2**30:g} GiB, the most that is read at "
            "once. Split it into several files, or save it as plain CSV or Parquet, which train "
            "and predict read in parts."
        )

"""A file's bytes, unpacked and as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from svmqp.errors import InputError, TooLargeError
from svmqp.runtime.resources import MAX_ARRAY_BYTES

PathLike: TypeAlias = str | os.PathLike[str]
# Both can be sliced, searched with `find` and `re`, and lent to Arrow.
Content: TypeAlias = bytes | mmap.mmap

# Copying a large file into memory would take a quarter as long again as parsing it.
_MAPPED_FROM_BYTES = 2**24
# In UTF-16, each digit and separator comes with a zero byte.
_UTF16_SHOWS_IN_BYTES = 2**16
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


def read_content(path: PathLike) -> Content:
    """The whole file, decompressed."""
    _require_size(size := os.path.getsize(path))
    content = mapped(path) if size >= _MAPPED_FROM_BYTES else Path(path).read_bytes()
    for magic, unpack in UNPACKERS.items():
        if starts_with(content, magic):
            try:
                content = unpack(io.BytesIO(content)).read(MAX_ARRAY_BYTES + 1)
            except _UNPACKING_FAULTS as error:
                raise InputError(f"The file is damaged or cut short ({error}).") from error
    _require_size(len(content))
    return content


def mapped(path: PathLike) -> Content:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def starts_with(content: Content, *signs: bytes) -> bool:
    return any(content[: len(sign)] == sign for sign in signs)


class Text(NamedTuple):
    """UTF-8. It keeps the line ends and any byte-order mark, since to drop them takes a copy."""

    content: Content
    code_page: str | None = None  # what it was saved in, unless that was Unicode


def as_utf8(content: Content, encoding: str | None = None, usual: str | None = None) -> Text:
    """If the text is not Unicode, it is in the `usual` code page, or else chardet's best guess."""
    if encoding is None and _is_utf8(content):
        return Text(content)
    content = bytes(content)
    if encoding is None:
        import chardet

        among: dict[str, Any] = {"encoding_era": chardet.EncodingEra.MODERN_WEB}
        among = {"include_encodings": (*_UNICODE, usual)} if usual else among
        found = chardet.detect(content, max_bytes=len(content) + 1, **among)
        encoding = found["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as {encoding} text ({error}). If it is a text file, "
            "save it as UTF-8 or state its encoding with --encoding."
        ) from error
    name = codecs.lookup(encoding).name
    return Text(text.encode(), None if name in _UNICODE else name)


def _is_utf8(content: Content) -> bool:
    """Arrow checks it in place; decoding would be most of the time that a large table takes."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in content[:_UTF16_SHOWS_IN_BYTES]


def plain_lines(text: Content) -> bytes:
    """The text with \\n at the end of each line, and with no byte-order mark."""
    text = bytes(text).removeprefix(codecs.BOM_UTF8)
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def read_text(path: PathLike) -> bytes:
    return plain_lines(as_utf8(read_content(path)).content)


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
            "once. Unpacked, a table of any size is read in parts by train and predict."
        )

"""A file's bytes, unpacked and as UTF-8."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import chardet

from svmqp.errors import InputError, TooLargeError
from svmqp.resources import MAX_ARRAY_BYTES

PathLike: TypeAlias = str | os.PathLike[str]

UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# A table has too few words to tell all encodings apart; these are the ones spreadsheets save.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1251")


def read_content(path: PathLike) -> bytes:
    """The whole file, decompressed."""
    _require_size(os.path.getsize(path))
    with open(path, "rb") as file:
        content = file.read()
    for magic, unpack in UNPACKERS.items():
        if content.startswith(magic):
            try:
                content = unpack(io.BytesIO(content)).read(MAX_ARRAY_BYTES + 1)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"The file is damaged or cut short ({error}).") from error
    _require_size(len(content))
    return content


def detect_encoding(content: bytes) -> str:
    """What chardet makes of the text, from shortly before its first byte that is not ASCII."""
    foreign = None if content.isascii() else re.search(rb"[\x80-\xff]", content)
    start = foreign.start() // 1024 * 1024 if foreign else 0
    found = chardet.detect(content[start : start + 2**18], include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def as_utf8(content: bytes, encoding: str | None = None) -> bytes:
    """The text with no byte-order mark, and with \\n at the end of each line."""
    encoding = encoding or detect_encoding(content)
    try:
        if encoding != "ascii" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as {encoding} text ({error}). If it is a text file, "
            "save it as UTF-8 or state its encoding with --encoding."
        ) from error
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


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

"""Results go to stdout and messages to stderr. A file's text never controls the terminal."""

import io
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, TextIO

from svmqp.display.text import printable

# Reports wrap at the terminal's width, up to what is comfortable to read.
_WIDEST = 100
_NAME_WIDTH = 12

# A name, and a text to wrap or else the lines of a table.
Field = tuple[str, str | list[str]]


class Exit(IntEnum):
    """The last two are what a shell reports for SIGINT and SIGPIPE."""

    OK = 0
    BAD_INPUT = 2
    NOT_SEPARABLE = 3
    NOT_CONVERGED = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141

    @classmethod
    def of(cls, status: str) -> "Exit":
        return {"optimal": cls.OK, "inaccurate": cls.NOT_CONVERGED}.get(status, cls.NOT_SEPARABLE)


def prepare_streams() -> None:
    """What is piped or redirected is UTF-8, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"note: {note}")


def print_lines(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n")


def print_fields(fields: Iterable[Field], stream: TextIO | None = None) -> None:
    """Names on the left, and their values wrapped on the right."""
    columns = shutil.get_terminal_size((_WIDEST, 0)).columns
    wrapper = textwrap.TextWrapper(
        min(_WIDEST, columns),
        subsequent_indent=_NAME_WIDTH * " ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    for name, value in fields:
        if isinstance(value, str):
            text = wrapper.fill(f"{name:<{_NAME_WIDTH}}{printable(value)}")
        else:
            text = f"{name:<{_NAME_WIDTH}}" + f"\n{wrapper.subsequent_indent}".join(value)
        print(text, file=stream)


def print_json(document: dict[str, Any]) -> None:
    """JSON has no NaN and no infinity, so those become null."""
    finite = json.loads(json.dumps(document, default=_plain), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that shows on a terminal what is being waited for. "" wipes the line."""

    def show(doing: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            line = f"{printable(doing)} ..." if doing else ""
            print(line[:width].ljust(width), end="\r", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def _plain(value: Any) -> Any:
    """NumPy's values as Python's, and dates and the like as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)

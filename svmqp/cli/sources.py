"""The files that a command is given, and the one that it may write."""

import errno
import glob
import os
import re
from argparse import Namespace
from pathlib import Path

from svmqp.errors import InputError
from svmqp.io.files import Hints
from svmqp.runtime.resources import MAX_ARRAY_BYTES

_TABLE_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".gz", ".bz2", ".xz"}


def input_files(options: Namespace) -> list[Path]:
    """Each file once, with folders and globs spelled out. The output must be none of them."""
    named = (path for name in options.files for path in _expanded(name))
    files = list({os.path.realpath(path): path for path in named}.values())
    if options.isotropic and not options.covariances:
        raise InputError("--isotropic describes the file of --covariances, and there is none.")
    if options.output:
        others = options.labels, options.covariances, getattr(options, "model", None)
        _require_safe(options.output, [*files, *map(Path, filter(None, others))])
    return files


def in_parts(options: Namespace) -> bool:
    """Whether the input is a collection or a huge file, which is read on Dask, part by part."""
    name, *more = options.files
    if more or options.scheduler or _expanded(name) != [Path(name)]:
        return True
    return os.path.getsize(name) > MAX_ARRAY_BYTES


def hints(options: Namespace) -> Hints:
    return Hints(options.encoding, options.decimal, options.sheet)


def _expanded(name: str) -> list[Path]:
    path = Path(name)
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.suffix.lower() in _TABLE_SUFFIXES
            and not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
    elif path.exists() or glob.escape(name) == name:
        return [path]
    else:
        found = list(map(Path, glob.glob(name, recursive=True)))
    if files := sorted(filter(Path.is_file, found), key=_counting_order):
        return files
    raise InputError(f"{name} holds no Parquet or CSV file.")


def _counting_order(path: Path) -> list[str | int]:
    """part2 comes before part10."""
    pieces = re.split("([0-9]+)", str(path))
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)]


def _require_safe(output: Path, inputs: list[Path]) -> None:
    """Fail now, and not after the work."""
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input, and would be overwritten. Give -o another name.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o the name of a file.")
    if not output.parent.is_dir():
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(output.parent))

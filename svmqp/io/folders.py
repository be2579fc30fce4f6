"""The files that some paths, folders and globs stand for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from svmqp.errors import InputError
from svmqp.io.formats.hints import PathLike

_TABLE_NAME = re.compile(r"(?i).*\.(parquet|parq|pq|csv|tsv|fits?|ecsv|vot)(\.(gz|bz2|xz|zip))?")
OTHER_NAMES = "To read files of other names, list them or give a glob."


class Files(NamedTuple):
    paths: list[Path]  # each once; those of a folder or a glob in counting order
    doubtful: list[Path]  # a folder's other files: hidden, or not named as a table is
    root: Path  # below which a folder named key=value gives a column
    alone: bool  # one file was named, and nothing else

    def only(self, workers: int | None) -> Path:
        """The one file of SVM-GSU means."""
        if not self.alone or workers:
            raise InputError("SVM-GSU files are read whole: give one FILE, and no --scheduler.")
        return self.paths[0]


def find_files(names: PathLike | Sequence[PathLike]) -> Files:
    given = [Path(names)] if isinstance(names, str | os.PathLike) else list(map(Path, names))
    if not given:
        raise InputError("Give at least one file.")
    paths = []
    doubtful = []
    for path in given:
        if path.is_dir():
            inside = sorted(filter(Path.is_file, path.rglob("*")), key=_counting_order)
            found = [file for file in inside if _is_table(file.relative_to(path))]
            doubtful += sorted(set(inside) - set(found))
        elif path.exists() or glob.escape(str(path)) == str(path):
            found = [path]
        else:
            matches = map(Path, glob.glob(str(path), recursive=True))
            found = sorted(filter(Path.is_file, matches), key=_counting_order)
        if not found:
            raise InputError(f"{path} holds no file that is named as a table. {OTHER_NAMES}")
        paths += found
    paths = list({os.path.realpath(path): path for path in paths}.values())
    folders = [path.parent for path in paths] + list(filter(Path.is_dir, given))
    root = Path(os.path.commonpath([os.path.abspath(folder) for folder in folders]))
    return Files(paths, doubtful, root, alone=len(given) == 1 and paths == given)


def _is_table(path: Path) -> bool:
    hidden = any(name.startswith((".", "_")) for name in path.parts)
    return not hidden and bool(_TABLE_NAME.fullmatch(path.name))


def _counting_order(path: Path) -> str:
    """part2 comes before part10. No file's name has more digits than they are padded to."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(255), str(path))

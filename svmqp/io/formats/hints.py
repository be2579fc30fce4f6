"""What a user may state where a file does not show it."""

import os
from dataclasses import dataclass
from typing import TypeAlias

from svmqp.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Hints:
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    labels: PathLike | None = None  # these three go with a file of SVM-GSU means
    covariances: PathLike | None = None
    isotropic: bool | None = None
    verbatim: bool = False  # a row of gaps keeps its place

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.isotropic is not None and not self.covariances:
            raise InputError("--isotropic describes the file of --covariances, and there is none.")

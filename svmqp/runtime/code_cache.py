"""Machine code on disk: a file for each loop and signature, named by all that went into it.

Numba's own cache writes into the package, overlooks helpers in other files, and has an index that
two processes can mix up.
"""

import os
import pickle
import sys
from collections.abc import Callable, Collection, Set
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_dir

from svmqp.runtime.atomic import replacing

_SEAL_BYTES = sha256().digest_size
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_USER = os.geteuid() if os.name == "posix" else 0
# Windows has no such bits, and keeps others out of a user's cache folder itself.
_OTHERS_WRITE = 0o022 if os.name == "posix" else 0
_config: Any = numba.config  # its settings are made at run time


@dataclass
class CodeCache(NullCache):
    """Whatever goes wrong here costs a compilation, and nothing else."""

    loop: Callable[..., Any]
    helpers: Collection[Callable[..., Any]]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            with path.open("rb") as file:
                seal = file.read(_SEAL_BYTES)
                code = file.read()
                owner = os.fstat(file.fileno()).st_uid
            if owner == _USER and seal == _seal(path, code):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        with suppress(Exception):
            path = self._path(signature, result.codegen)
            code = serialize.dumps(result._reduce())
            with replacing(path) as temporary:
                temporary.write_bytes(_seal(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        settings = Path(__file__).with_name("compiling.py").read_bytes()
        compiler = (_VERSIONS, codegen.magic_tuple(), _config.BOUNDSCHECK, settings)
        form = _form((self.loop, signature, compiler), {self.loop, *self.helpers})
        return _private_folder() / sha256(repr(form).encode()).hexdigest()[:32]


def _seal(path: Path, code: bytes) -> bytes:
    """Damaged machine code could crash, or give wrong numbers."""
    return sha256(path.name.encode() + code).digest()


def _private_folder() -> Path:
    folder = Path(_config.CACHE_DIR or user_cache_dir(), f"svmqp-{_USER}")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != _USER or status.st_mode & _OTHERS_WRITE:
        raise PermissionError(f"Others can write to {folder}.")
    return folder


def _form(value: Any, followed: Set[Any], names: tuple[str, ...] = ()) -> Any:
    """What is in memory, as Numba will read it. The files may have changed since import.

    A `followed` function brings in the globals that it names, and a module those of `names`.
    """
    match value:
        case tuple():
            return [_form(item, followed, names) for item in (type(value), *value)]
        case type():
            return repr(value), getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())
        case types.Tuple() | types.UniTuple() | types.NamedTuple() | types.NamedUniTuple():
            return _form((getattr(value, "instance_class", None), *value.types), followed)
        case types.Type():
            return str(value)
        case CodeType():
            return (
                value.co_code,
                value.co_names,
                value.co_varnames,
                _form(value.co_consts, followed),
            )
        case FunctionType() if value in followed:
            names = _names(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            read = value.__code__, value.__defaults__, *cells, *map(value.__globals__.get, names)
            return _form(read, followed - {value}, names)
        case ModuleType() if value is np:
            return value.__name__
        case ModuleType():
            return _form(tuple(map(vars(value).get, names)), followed, names)
    return pickle.dumps(value)


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sum(map(_names, inner), code.co_names)

"""The `svmqp` command. Nothing heavy is imported until a command runs, so help is quick."""

import importlib
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from svmqp.cli import console
from svmqp.cli.arguments import parse
from svmqp.cli.console import Exit
from svmqp.errors import NotSeparableError, SvmqpError

_NEEDS_DASK = "Reading files in parts needs Dask: pip install 'dask[dataframe,distributed]'."
_OPTIONAL = {
    "dask": _NEEDS_DASK,
    "distributed": _NEEDS_DASK,
    "matplotlib": "Pictures need matplotlib: pip install matplotlib.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    console.prepare_streams()
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as answered:
        return int(answered.code or 0)
    try:
        code = _run(options)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED
    except NotSeparableError as error:
        return _failed(options, str(error), Exit.NOT_SEPARABLE)
    except SvmqpError as error:
        return _failed(options, str(error))
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _OPTIONAL:
            raise
        return _failed(options, _OPTIONAL[package])
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return _failed(options, message)


def _run(options: Namespace) -> Exit:
    command = getattr(importlib.import_module(f"svmqp.cli.{options.module}"), options.command)
    with warnings.catch_warnings():
        warnings.filterwarnings("default", category=UserWarning)
        warnings.showwarning = lambda message, *_, **__: console.tell(f"warning: {message}")
        return command(options)


def _failed(options: Namespace, message: str, code: Exit = Exit.BAD_INPUT) -> Exit:
    console.tell(f"error: {message}")
    if options.json:
        status = "infeasible" if code is Exit.NOT_SEPARABLE else "error"
        console.print_json({"status": status, "error": message})
    return code

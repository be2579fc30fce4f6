"""The commands, their options and their help."""

import csv
import math
from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from svmqp import __version__

_ONE_FILE = "a table (text, Parquet, xlsx, FITS, ...) or a LIBSVM file"
_ONE_TABLE = f"{_ONE_FILE}; or a table's parts, in several files, a folder or a glob"
_TUBES = ["epsilon_insensitive", "squared_epsilon_insensitive"]
_LOSSES = ["hinge", "squared_hinge", "logistic", *_TUBES, "squared", "huber", "quantile"]
_OVERVIEW = """\
examples:
  svmqp train tumours.csv --label diagnosis -o model.json
  svmqp predict model.json new.csv -o predictions.csv
  svmqp train --help

exit codes:
  0 done, 2 bad input, 3 not separable, 4 not converged"""
_TRAIN = """\
With no option about the problem, a table gets the best model of a search by cross-validation.
With one, it gets exactly the problem that is stated. --target with only --kernel linear fits the
relation: a line or plane with errors on both axes, an intrinsic scatter and standard errors.

examples:
  svmqp train tumours.csv --label diagnosis -o model.json
  svmqp train koi.csv --label koi_disposition --classes "CONFIRMED,FALSE POSITIVE"
  svmqp train stars.fits --label type --features "*mag,parallax" --penalty l1 -C 0.1
  svmqp train galaxies.csv --target magnitude --features logv --kernel linear
  svmqp train houses.xlsx --target price --loss quantile --quantile 0.9 --tune
  svmqp train trial.csv --label outcome --loss logistic --penalty none
  svmqp train heart_scale --kernel rbf -C 10 --cv 5 --json
  svmqp train means.txt --labels labels.txt --covariances covariances.txt
  svmqp train survey/ --label type -o model.json"""
_COMPARE = """\
examples:
  svmqp compare tumours.csv --problem soft --time-limit 10
  svmqp compare heart_scale a9a tumours.csv --repeats 3 -o runs.csv --plot profile.png"""
_PREDICT = """\
examples:
  svmqp predict model.json new.csv
  svmqp predict model.json "survey/*.parquet" -o predictions.parquet"""
_QP = "example:\n  svmqp qp points.csv --problem hard"
_PLOT = "example:\n  svmqp plot points.csv -o out.png"


def parse(words: Sequence[str]) -> Namespace:
    joined: list[str] = []
    for word in words:
        if joined[-1:] in (["--classes"], ["--missing"]):  # or -1,1 would pass for an option
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return _parser().parse_args(joined)


def _parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="svmqp",
        description="Certified maximum-margin models, for tables with or without error bars.",
        epilog=_OVERVIEW,
        formatter_class=RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"svmqp {__version__}")
    root.set_defaults(json=False, output=None, model=None, plot=None, loss=None, epsilon=None)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, examples: str) -> ArgumentParser:
        made = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"svmqp {name} {'MODEL ' * (name == 'predict')}FILE [options]",
            epilog=examples,
            formatter_class=RawDescriptionHelpFormatter,
        )
        made.set_defaults(module=module, command=name)
        return made

    train = command(
        "train", "train", "fit a classifier or a regression, and prove it optimal", _TRAIN
    )
    _add_file(train, _ONE_TABLE, many=True)
    _add_results(train, "MODEL", "save the model here, as JSON")
    solving = _add_problem(train)
    solving.add_argument("--max-iter", type=int, metavar="N", help="stop after N iterations")
    _add_search(train)

    predict = command("predict", "predict", "label new rows with a saved model", _PREDICT)
    predict.add_argument("model", metavar="MODEL", type=Path, help="written by `svmqp train -o`")
    _add_file(predict, _ONE_TABLE, many=True)
    _add_results(predict, "OUT", "a .csv, .tsv or .parquet file (default: CSV on stdout)")
    predict.add_argument("--label", metavar="COLUMN", help="true labels (default: as in training)")
    predict.add_argument("--target", metavar="COLUMN", help="the same, for a regression")
    _add_names(predict, "--ignore", "columns to leave out")

    compare = command(
        "compare", "teaching", "solve each file's problem with every backend", _COMPARE
    )
    _add_file(compare, "tables, LIBSVM files or MPS files, each a problem", many=True)
    _add_results(compare, "TABLE", "write every run to this .csv, .tsv or .parquet file")
    add = compare.add_argument
    add("--plot", metavar="PICTURE", type=Path, help="draw convergence, or several files' profiles")
    add("--repeats", type=int, metavar="N", help="keep the median time of N runs (default: 1)")

    qp = command("qp", "teaching", "print the quadratic program", _QP)
    _add_file(qp, _ONE_FILE)
    qp.add_argument("--dual", action="store_true", help="print the dual, as a kernel always does")

    plot = command("plot", "teaching", "draw the boundary, or the curve", _PLOT)
    _add_file(plot, _ONE_FILE)
    add = plot.add_argument
    add("-o", "--output", metavar="PICTURE", type=Path, required=True, help=".png, .svg or .pdf")
    _add_names(plot, "--axes", "the two features to draw, or a regression's one")
    add("--tune", action="store_true", help="draw the model that the search chooses")
    for teaching in (compare, qp, plot):
        _add_problem(teaching)
    return root


def _add_file(command: ArgumentParser, kinds: str, many: bool = False) -> None:
    command.add_argument("files", metavar="FILE", nargs="+" if many else 1, help=kinds)
    add = command.add_argument_group("reading").add_argument
    add("--encoding", metavar="NAME", help="of a text file, such as cp1250 (default: detected)")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , (default: detected)")
    add(
        "--sheet",
        metavar="NAME",
        help="of a workbook, or a FITS file's table (default: the largest)",
    )
    add(
        "--missing",
        type=_stand_ins,
        metavar="V,V",
        help="sentinels for missing values, such as -999,ND; or none (default: detected)",
    )
    add(
        "--errors",
        type=_names,
        action="extend",
        metavar="VALUE=COLUMN,...",
        help="error columns that are not found by name; x=up,x=down gives two sides, x= no error",
    )
    add("--labels", metavar="FILE", help="SVM-GSU labels; FILE then holds the means")
    add("--covariances", metavar="FILE", help="SVM-GSU covariances")
    add(
        "--isotropic",
        action=BooleanOptionalAction,
        help="their entry 1,1 is every feature's variance",
    )
    if kinds == _ONE_TABLE:
        add("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def _add_results(command: ArgumentParser, output: str, meaning: str) -> None:
    command.add_argument("-o", "--output", metavar=output, type=Path, help=meaning)
    command.add_argument("--json", action="store_true", help="print the report as one JSON object")


def _add_problem(command: ArgumentParser) -> Any:
    """The options that state and solve a problem. The group about solving is returned."""
    group = command.add_argument_group("rows and columns")
    add = group.add_argument
    add("--label", metavar="COLUMN", help="default: one named label, class or target, or the last")
    add("--target", metavar="COLUMN", help="predict this number, in place of a label")
    _add_names(group, "--classes", "use the rows with these labels only")
    _add_names(
        group, "--features", "use these; * and ? are wildcards; text columns are one-hot coded"
    )
    _add_names(group, "--ignore", "leave these columns out; * and ? are wildcards")
    add("--weights", metavar="COLUMN", help="each row's weight")
    add(
        "--balanced",
        dest="class_weight",
        action="store_const",
        const="balanced",
        help="give every class the same total weight",
    )

    group = command.add_argument_group("problem")
    add = group.add_argument
    belongs_to: dict[str, tuple[str, list[str]]] = {}
    command.set_defaults(belongs_to=belongs_to)

    def add_for(owner: str, values: list[str], option: str, help: str, **how: Any) -> None:
        """An option that would do nothing unless `owner` has one of these values."""
        action = add(option, help=f"for {' and '.join(values)}: {help}", **how)
        belongs_to[action.dest] = owner, values

    add(
        "--problem",
        choices=["hard", "soft", "expected", "chance"],
        help="default: soft, or expected for classes with errors",
    )
    strength = group.add_mutually_exclusive_group()
    strength.add_argument(
        "-C",
        type=_positive,
        help="weight of the summed loss (default: 1; without -C, --lam and --no-scale, the "
        "defaults of C, E and D are for a standardised target)",
    )
    strength.add_argument("--lam", type=float, help="weight of the penalty on the mean loss, or 0")
    strength.add_argument(
        "--nu", type=_positive, help="upper bound on the share of rows inside the margin"
    )
    add("--loss", type=_loss, choices=_LOSSES, metavar="NAME", help=", ".join(_LOSSES))
    add_for("loss", _TUBES, "--epsilon", "default 0.1", type=float, metavar="E")
    add_for("loss", ["quantile"], "--quantile", "default 0.5", type=float, metavar="Q")
    add_for("loss", ["huber"], "--delta", "default 1", type=_positive, metavar="D")
    add("--penalty", type=str.lower, choices=["l2", "l1", "elasticnet", "none"], help="default: l2")
    add_for(
        "penalty", ["elasticnet"], "--l1-ratio", "l1's share, default 0.5", type=float, metavar="R"
    )
    add_for("problem", ["chance"], "--confidence", "default 0.9", type=_positive, metavar="P")
    add_for("problem", ["chance"], "--bound", "default gaussian", choices=["gaussian", "chebyshev"])
    add("--kernel", choices=["linear", "rbf", "poly"], help="default: linear")
    add_for("kernel", ["rbf", "poly"], "--gamma", "a number, scale (default) or auto", type=_gamma)
    add_for("kernel", ["poly"], "--degree", "default 3", type=int, metavar="N")
    add_for("kernel", ["poly"], "--coef0", "(gamma x.z + R)^N, default 0", type=float, metavar="R")
    add(
        "--no-scale",
        dest="scale",
        action="store_false",
        default=None,
        help="keep the features in their own units",
    )
    add(
        "--deconvolve",
        action="store_const",
        const=True,
        help="first replace each noisy row by its posterior",
    )

    solving = command.add_argument_group("solving")
    add = solving.add_argument
    add("--backend", metavar="NAME", help="cvxopt, newton, ... (default: auto)")
    add("--tol", type=_positive, help="relative duality gap to prove (default: 1e-6)")
    add("--time-limit", type=_positive, metavar="SECONDS", help="stop each solve after this long")
    return solving


def _add_search(command: ArgumentParser) -> None:
    add = command.add_argument_group("search and validation").add_argument
    add("--tune", action="store_true", help="search for C and the other settings not stated")
    add("--no-error-features", action="store_true", help="never use error sizes as features")
    add("--multi-class", choices=["ovo", "ovr"], help="default: ovo, and ovr for a sparse file")
    add("--cv", type=_folds, metavar="K", help="cross-validate on K folds, any search included")
    add("--groups", metavar="COLUMN", help="rows that share its value stay in one fold")


def _add_names(group: Any, option: str, meaning: str) -> None:
    group.add_argument(option, type=_names, action="extend", metavar="A,B", help=meaning)


def _names(text: str) -> list[str]:
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    if names := [cell.strip() for cell in cells if cell.strip()]:
        return names
    raise ArgumentTypeError("needs one or more names, with commas between them")


def _stand_ins(text: str) -> list[str]:
    return [] if text.strip().lower() in ("", "none") else _names(text)


def _loss(text: str) -> str:
    return text.lower().replace("-", "_")


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be a positive number, not {text!r}")


def _gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else _positive(text)


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise ArgumentTypeError(f"must be a whole number, 2 or more, not {text!r}")
    return int(text)

"""Support vector machines as readable convex programs, solved fast and proved."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmqp.builders.cvxpy_models import from_cvxpy
    from svmqp.builders.forms.atom import gaussian_hinge
    from svmqp.builders.forms.expected_hinge import expected_hinge
    from svmqp.builders.forms.qp import QP
    from svmqp.builders.problems import (
        ChanceConstrained,
        ExpectedHinge,
        ExpectedRegression,
        HardMargin,
        NuMargin,
        OneClass,
        Regression,
        SoftMargin,
    )
    from svmqp.data.gaussians import Gaussians
    from svmqp.errors import (
        ConvergenceWarning,
        InputError,
        NoSolutionError,
        NotSeparableError,
        NoWeightsError,
        SvmqpError,
        TooLargeError,
    )
    from svmqp.kernels import Kernel
    from svmqp.model import Model
    from svmqp.program.losses import EpsilonInsensitive, Huber, Loss, Quantile
    from svmqp.program.penalties import ElasticNet, GroupLasso, Penalty
    from svmqp.solving.certification import certify
    from svmqp.solving.comparison import Comparison
    from svmqp.solving.contest import compare
    from svmqp.solving.own_backend import Backend
    from svmqp.solving.paths import path
    from svmqp.solving.perceptron import perceptron
    from svmqp.solving.solution import Certificate, Solution, Status
    from svmqp.solving.solve import backends, solve

__version__ = "0.2.0"

# Each name is imported on first use, so that `svmqp --help` waits for no library.
_HOMES = {
    "builders.cvxpy_models": "from_cvxpy",
    "builders.forms.atom": "gaussian_hinge",
    "builders.forms.expected_hinge": "expected_hinge",
    "builders.problems": "ChanceConstrained ExpectedHinge ExpectedRegression HardMargin "
    "NuMargin OneClass Regression SoftMargin",
    "program.losses": "EpsilonInsensitive Huber Loss Quantile",
    "program.penalties": "ElasticNet GroupLasso Penalty",
    "builders.forms.qp": "QP",
    "solving.comparison": "Comparison",
    "solving.contest": "compare",
    "data.gaussians": "Gaussians",
    "kernels": "Kernel",
    "solving.certification": "certify",
    "solving.solve": "backends solve",
    "errors": "ConvergenceWarning InputError NoSolutionError NotSeparableError NoWeightsError "
    "SvmqpError TooLargeError",
    "model": "Model",
    "solving.perceptron": "perceptron",
    "solving.own_backend": "Backend",
    "solving.paths": "path",
    "solving.solution": "Certificate Solution Status",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
_SUBMODULES = ("estimators", "io", "plot")
__all__ = sorted(_HOME_OF)


def _solve_method(model: Any, backend: Any = "auto", verbose: bool = False, **options: Any) -> Any:
    """model.solve(method="svmqp"), with cvxpy's keywords."""
    if "solver" in options:
        message = "method='svmqp' takes backend=, such as 'cvxpy:SCS', and not solver=."
        raise __getattr__("InputError")(message)
    if isinstance(options.get("warm_start"), bool):  # cvxpy's hint, which a solver may pass over
        del options["warm_start"]
    __getattr__("solve")(model, backend, **{"progress": verbose, **options})
    return model.value


def _register_with_cvxpy() -> None:
    """Only if it is loaded, since importing it takes a second."""
    if hasattr(cvxpy := sys.modules.get("cvxpy"), "Problem"):
        cvxpy.Problem.register_solve("svmqp", _solve_method)  # type: ignore[union-attr]


_register_with_cvxpy()


def __getattr__(name: str) -> Any:
    _register_with_cvxpy()
    if name in _SUBMODULES:
        return import_module(f"svmqp.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'svmqp' has no attribute {name!r}")
    return getattr(import_module(f"svmqp.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    # help() fetches every name that is listed, and `plot` raises without its extra.
    usable = [name for name in _SUBMODULES if name != "plot" or find_spec("matplotlib")]
    return [*__all__, *usable, "__version__"]

"""Turn the `loss` and `penalty` keywords into checked objects."""

from collections.abc import Mapping
from inspect import getattr_static
from typing import Any

from svmqp.errors import InputError
from svmqp.program import losses, penalties
from svmqp.program.losses import EpsilonInsensitive, Loss, RegressionLoss
from svmqp.program.losses.checks import require_valid_loss
from svmqp.program.losses.regression import Mirrored
from svmqp.program.penalties import Penalty
from svmqp.program.penalties.checks import require_valid_penalty

_LOSSES = {"hinge": losses.Hinge(), "squared_hinge": losses.SQUARED_HINGE}
_PENALTIES = {"l2": penalties.L2, "l1": penalties.L1}
# The methods that define a part of one's own. A regression loss has none of them to override.
_DEFINING = {"value", "slope", "prox", "conjugate", "expression", "__call__"}
# Solvers read these in place of a part's methods, and they cannot be checked against those.
_SHORTCUTS = {"quadratic", "kappa", "norms"}
# These change only what is printed.
_COSMETIC = {"name", "formula", "settings"}


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, RegressionLoss):
        raise InputError(f"{loss!r} is a loss for a numeric target; use it in Regression.")
    found = _chosen(loss, "loss", _LOSSES, Loss, "or a subclass of svmqp.Loss")
    if found.quadratic is None:
        require_valid_loss(found)
    return found


def as_regression_loss(loss: Any) -> RegressionLoss:
    if isinstance(loss, RegressionLoss):
        _require_no_ignored_method(loss, Loss)
        return loss
    if isinstance(loss, Loss):
        return Mirrored(as_loss(loss))
    if loss is not None:
        raise InputError(
            "loss must be EpsilonInsensitive(epsilon), Quantile(q), Huber(delta) or a subclass of "
            f"svmqp.Loss, not {loss!r}."
        )
    return EpsilonInsensitive()


def as_penalty(penalty: Any, d: int) -> Penalty:
    others = "ElasticNet(l1_ratio) or a subclass of svmqp.Penalty"
    found = _chosen(penalty, "penalty", _PENALTIES, Penalty, others)
    if found.norms is None:
        require_valid_penalty(found, d)
    return found


def _chosen(given: Any, keyword: str, named: Mapping[str, Any], kind: Any, others: str) -> Any:
    if isinstance(given, str) and given.lower() in named:
        return named[given.lower()]
    if isinstance(given, type) and issubclass(given, kind):
        raise InputError(f"{keyword} is the class {given.__name__}; pass {given.__name__}().")
    if not isinstance(given, kind):
        raise InputError(
            f"{keyword} must be {', '.join(map(repr, named))}, {others}, not {given!r}."
        )
    _require_no_ignored_method(given, kind)
    return given


def _require_no_ignored_method(part: Any, kind: type) -> None:
    """Refuse a subclass that redefines what svmqp works out from a built-in part's closed forms."""
    base = next(each for each in type(part).__mro__ if each.__module__.startswith("svmqp."))
    if base is type(part):
        return
    fixed = _SHORTCUTS
    if base is not kind:
        members = {name: getattr(base, name) for name in dir(base) if not name.startswith("__")}
        methods = {name for name, it in members.items() if callable(it) or isinstance(it, property)}
        fixed = (methods | _DEFINING) - _COSMETIC
    for name in sorted(fixed):
        theirs, ours = (getattr_static(each, name, None) for each in (type(part), base))
        if theirs is not ours or name in vars(part):
            needed = "value and slope" if kind is Loss else "value, prox and conjugate"
            raise InputError(
                f"{type(part).__name__} defines {name}, which a subclass of {base.__name__} may "
                f"not: the solvers would disagree with it. Subclass svmqp.{kind.__name__} itself, "
                f"with {needed}."
            )

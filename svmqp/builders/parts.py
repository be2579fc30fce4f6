"""Turn the `loss` and `penalty` keywords into checked objects."""

from collections.abc import Mapping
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


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, RegressionLoss):
        raise InputError(f"{loss!r} is a loss for a numeric target; use it in Regression.")
    found = _chosen(loss, "loss", _LOSSES, Loss, "or a subclass of svmqp.Loss")
    if found.quadratic is None:
        require_valid_loss(found)
    return found


def as_regression_loss(loss: Any) -> RegressionLoss:
    if isinstance(loss, Loss):
        return Mirrored(as_loss(loss))
    if loss is not None and not isinstance(loss, RegressionLoss):
        raise InputError(
            "loss must be EpsilonInsensitive(epsilon), Quantile(q), Huber(delta) or a subclass of "
            f"svmqp.Loss, not {loss!r}."
        )
    return loss or EpsilonInsensitive()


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
    return given

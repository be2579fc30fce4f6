"""Turn the `loss` and `penalty` keywords into checked objects."""

from collections.abc import Mapping, Set
from inspect import getattr_static
from typing import Any

import numpy as np

from svmqp.data.alignment import in_feature_order
from svmqp.data.arrays import as_vector, refuse_entries
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.program import losses, penalties
from svmqp.program.losses import EpsilonInsensitive, Loss, RegressionLoss
from svmqp.program.losses.checks import require_valid_loss
from svmqp.program.losses.regression import Mirrored
from svmqp.program.penalties import Elastic, GroupLasso, GroupNorms, Penalty
from svmqp.program.penalties.checks import require_valid_penalty
from svmqp.program.penalties.penalty import Redefined

_LOSSES = {
    "hinge": losses.Hinge(),
    "squared_hinge": losses.SQUARED_HINGE,
    "logistic": losses.Logistic(),
}
_PENALTIES = {"l2": penalties.L2, "l1": penalties.L1}
# The methods that define a part of one's own. A regression loss has none of them to override.
_OF_A_PENALTY = {"value", "prox", "conjugate"}
_DEFINING = _OF_A_PENALTY | {"slope", "expression", "__call__"}
# Solvers read these in place of a part's methods, and they cannot be checked against those.
_SHORTCUTS = {"quadratic", "kappa", "norms", "free", "room"}
# These change only what is printed.
_COSMETIC = {"name", "formula", "settings"}


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, RegressionLoss):
        raise InputError(f"{loss!r} is a loss for a numeric target; use it in Regression.")
    found = _chosen(loss, "loss", _LOSSES, Loss, "or a subclass of svmqp.Loss")
    _require_no_ignored_method(found, Loss)
    if found.quadratic is None and type(found) is not losses.Logistic:
        require_valid_loss(found)
    return found


def as_regression_loss(loss: Any) -> RegressionLoss:
    if isinstance(loss, RegressionLoss):
        _require_no_ignored_method(loss, Loss)
        return loss
    if isinstance(loss, Loss):
        return Mirrored(as_loss(loss))
    if isinstance(loss, str) and loss.lower() == "squared":
        return losses.Squared()
    if loss is not None:
        raise InputError(
            "loss must be EpsilonInsensitive(epsilon), Quantile(q), Huber(delta), 'squared' or a "
            f"subclass of svmqp.Loss, not {loss!r}."
        )
    return EpsilonInsensitive()


def as_penalty(
    penalty: Any, d: int, weights: Any = None, names: tuple[str, ...] | None = None
) -> Penalty:
    """`weights` multiply the penalty of each of the d features, which may have `names`."""
    found = unchecked_penalty(penalty)
    if isinstance(found, GroupLasso):
        found = _in_feature_order(found, d, names)
    elif found.norms is None:
        require_valid_penalty(found, d)
    if weights is None:
        return found
    weights = in_feature_order(weights, names, "penalty_weights", 1.0)
    p = as_vector(weights, "penalty_weights", d, "feature") + 0.0
    refuse_entries(p, np.signbit, "penalty_weights", "Use 0 to leave a weight free.")
    if found.norms is not None:
        return found if (p == 1).all() else Elastic(*(p * part for part in found.norms))
    if isinstance(found, GroupLasso):
        costs = np.zeros_like(found.costs)
        costs[found.member] = p
        if (costs[found.member] == p).all():
            return GroupNorms(found.member, costs)
        raise InputError("With GroupLasso, penalty_weights must be the same within each group.")
    raise InputError(
        f"penalty_weights need a built-in penalty. Weigh the features inside {found.name} itself."
    )


def _in_feature_order(penalty: GroupLasso, d: int, names: tuple[str, ...] | None) -> GroupLasso:
    penalty = GroupLasso(list(in_feature_order(penalty.groups, names, "groups")))
    if len(penalty.groups) != d:
        raise InputError(
            f"GroupLasso has {counted(len(penalty.groups), 'label')}, and X has "
            f"{counted(d, 'feature')}. Give one label for each."
        )
    return penalty


def unchecked_penalty(penalty: Any) -> Penalty:
    """Until `as_penalty` has tried them, only the methods of one with `norms` can be trusted."""
    if penalty is None:
        return penalties.NO_PENALTY
    others = "None, ElasticNet(l1_ratio), GroupLasso(groups) or a subclass of svmqp.Penalty"
    found = _chosen(penalty, "penalty", _PENALTIES, Penalty, others)
    if isinstance(found, Elastic) and _overridden(found, _OF_A_PENALTY):
        honoured = _OF_A_PENALTY | {"expression", "formula"}
        _require_no_ignored_method(found, Penalty, honoured)
        return Redefined(found, 1.0, 1.0, _overridden(found, honoured))
    _require_no_ignored_method(found, Penalty)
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


def _built_in_base(part: Any) -> type:
    return next(each for each in type(part).__mro__ if each.__module__.startswith("svmqp."))


def _overridden(part: Any, names: Set[str]) -> frozenset[str]:
    base = _built_in_base(part)
    return frozenset(
        name
        for name in (names if base is not type(part) else ())
        if getattr_static(type(part), name, None) is not getattr_static(base, name, None)
        or name in vars(part)
    )


def _require_no_ignored_method(part: Any, kind: type, honoured: Set[str] = frozenset()) -> None:
    """Refuse a subclass that redefines what svmqp works out from a built-in part's closed forms."""
    base = _built_in_base(part)
    fixed = _SHORTCUTS
    if base not in (kind, type(part)):
        members = {name: getattr(base, name) for name in dir(base) if not name.startswith("__")}
        methods = {name for name, it in members.items() if callable(it) or isinstance(it, property)}
        fixed = (methods | _DEFINING) - _COSMETIC - honoured
    if ignored := _overridden(part, fixed):
        needed = "value and slope" if kind is Loss else "value, prox and conjugate"
        raise InputError(
            f"{type(part).__name__} defines {min(ignored)}, which a subclass of {base.__name__} "
            f"may not: the solvers would disagree with it. Subclass svmqp.{kind.__name__} itself, "
            f"with {needed}."
        )

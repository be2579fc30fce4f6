"""The penalty R(w) on the weights."""

from svmqp.program.penalties.elastic import L1, L2, NO_PENALTY, Elastic, ElasticNet
from svmqp.program.penalties.groups import GroupLasso, GroupNorms
from svmqp.program.penalties.penalty import Norms, Penalty

__all__ = [
    "L1",
    "L2",
    "NO_PENALTY",
    "Elastic",
    "ElasticNet",
    "GroupLasso",
    "GroupNorms",
    "Norms",
    "Penalty",
]

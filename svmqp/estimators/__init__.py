"""scikit-learn estimators. Each takes `Gaussians` wherever it takes an X."""

from svmqp.estimators.classifier import SVMClassifier
from svmqp.estimators.one_class import OneClassSVM
from svmqp.estimators.regressor import SVMRegressor
from svmqp.estimators.relation import LinearRelation
from svmqp.estimators.search import SVMClassifierCV, SVMRegressorCV
from svmqp.estimators.transformers import Deconvolver, GaussianScaler

__all__ = [
    "Deconvolver",
    "GaussianScaler",
    "LinearRelation",
    "OneClassSVM",
    "SVMClassifier",
    "SVMClassifierCV",
    "SVMRegressor",
    "SVMRegressorCV",
]

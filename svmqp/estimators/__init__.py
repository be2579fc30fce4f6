"""scikit-learn estimators. Each takes `Gaussians` wherever it takes an X."""

from svmqp.estimators.classifier import SVMClassifier
from svmqp.estimators.regressor import SVMRegressor
from svmqp.estimators.search import SVMClassifierCV, SVMRegressorCV
from svmqp.estimators.transformers import Deconvolver, GaussianScaler

__all__ = [
    "Deconvolver",
    "GaussianScaler",
    "SVMClassifier",
    "SVMClassifierCV",
    "SVMRegressor",
    "SVMRegressorCV",
]

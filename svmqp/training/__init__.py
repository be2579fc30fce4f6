"""From a raw table to a model: prepare the rows, choose a recipe, and solve its problems."""

from svmqp.training.candidates import Grid
from svmqp.training.examples import Examples
from svmqp.training.findings import Confusion, importances
from svmqp.training.fitting import train
from svmqp.training.planes import ConflictError, Training
from svmqp.training.preparation import prepare
from svmqp.training.recipe import Recipe
from svmqp.training.search import Search, calibrated, search
from svmqp.training.validation import HeldOut, cross_validate

__all__ = [
    "ConflictError",
    "Confusion",
    "Examples",
    "Grid",
    "HeldOut",
    "Recipe",
    "Search",
    "Training",
    "calibrated",
    "cross_validate",
    "importances",
    "prepare",
    "search",
    "train",
]

"""From a raw table to a model: prepare the rows, then solve a problem for each pair of classes."""

from svmqp.training.one_against_one import Training, train
from svmqp.training.preparation import Preparation, prepare
from svmqp.training.recipe import Recipe

__all__ = ["Preparation", "Recipe", "Training", "prepare", "train"]

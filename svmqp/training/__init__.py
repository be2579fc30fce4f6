"""From a raw table to a model: prepare the rows, choose a recipe, and solve its problems."""

from svmqp.data.examples import Examples
from svmqp.training.candidates import Grid
from svmqp.training.fitting import train
from svmqp.training.planes import Training
from svmqp.training.recipe import Recipe

__all__ = ["Examples", "Grid", "Recipe", "Training", "train"]

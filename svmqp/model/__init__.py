"""A trained model: its steps and planes, the vote among them, and its file."""

from svmqp.model.model import Assessment, Model
from svmqp.model.steps import Step

__all__ = ["Assessment", "Model", "Step"]

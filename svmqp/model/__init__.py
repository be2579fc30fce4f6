"""A trained model: its steps and planes, the vote among them, and its file."""

from svmqp.data.step import Step
from svmqp.model.model import Assessment, Model

__all__ = ["Assessment", "Model", "Step"]

"""A trained classifier: its steps and planes, the vote among them, and its file."""

from svmqp.model.classifier import Assessment, Model, Step

__all__ = ["Assessment", "Model", "Step"]

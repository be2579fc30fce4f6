"""The one form to which every problem reduces, its parts, and the passes that evaluate it."""

from svmqp.program.form import Program

__all__ = ["Program"]

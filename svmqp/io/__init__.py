"""Read tables, LIBSVM files and the SVM-GSU trainer's files."""

from svmqp.io.files import read_libsvm, read_table
from svmqp.io.gsu import read_gsu

__all__ = ["read_gsu", "read_libsvm", "read_table"]

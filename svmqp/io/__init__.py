"""Read tables, LIBSVM files and the SVM-GSU trainer's files, and choose what to train on."""

from svmqp.io.dataset import Dataset, read_dataset
from svmqp.io.files import read_libsvm, read_table
from svmqp.io.formats.gsu import read_gsu

__all__ = ["Dataset", "read_dataset", "read_gsu", "read_libsvm", "read_table"]

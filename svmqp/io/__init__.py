"""Read tables, LIBSVM files and the SVM-GSU trainer's files, and choose what to train on."""

from svmqp.io.dataset import Dataset
from svmqp.io.files import read_libsvm, read_table
from svmqp.io.formats.gsu import read_gsu
from svmqp.io.loading import read_dataset

__all__ = ["Dataset", "read_dataset", "read_gsu", "read_libsvm", "read_table"]

"""Convolutional networks with hand-written derivatives, trained by numopt's solvers."""

from nn import datasets
from nn.architectures import cnn4, cnn7
from nn.layers import Conv2D, Dense, MaxPool2D, ReLU
from nn.network import Sequential
from nn.objective import Objective
from nn.training import accuracy, train

__all__ = [
    "Conv2D",
    "Dense",
    "MaxPool2D",
    "Objective",
    "ReLU",
    "Sequential",
    "accuracy",
    "cnn4",
    "cnn7",
    "datasets",
    "train",
]

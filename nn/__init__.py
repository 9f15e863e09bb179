"""Convolutional networks with hand-written derivatives, trained by numopt's solvers."""

from nn import datasets
from nn.architectures import cnn4, cnn7, mlp
from nn.checks import check_layer, check_loss
from nn.layers import (
    Activation,
    AvgPool2D,
    Conv2D,
    CustomLayer,
    Dense,
    MaxPool2D,
    ReLU,
    Sigmoid,
    Tanh,
)
from nn.losses import Loss
from nn.network import Sequential
from nn.notices import DataWarning
from nn.objective import Objective
from nn.storage import Model, load, save
from nn.training import accuracy, train

__all__ = [
    "Activation",
    "AvgPool2D",
    "Conv2D",
    "CustomLayer",
    "DataWarning",
    "Dense",
    "Loss",
    "MaxPool2D",
    "Model",
    "Objective",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "accuracy",
    "check_layer",
    "check_loss",
    "cnn4",
    "cnn7",
    "datasets",
    "load",
    "mlp",
    "save",
    "train",
]

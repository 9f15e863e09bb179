"""Layers. They hold no weights: a network passes each its slice of one flat vector."""

from nn.layers.activation import Activation, ReLU, Sigmoid, Tanh
from nn.layers.base import Layer, Linearization
from nn.layers.convolution import Conv2D
from nn.layers.custom import CustomLayer
from nn.layers.dense import Dense
from nn.layers.pooling import AvgPool2D, MaxPool2D

__all__ = [
    "Activation",
    "AvgPool2D",
    "Conv2D",
    "CustomLayer",
    "Dense",
    "Layer",
    "Linearization",
    "MaxPool2D",
    "ReLU",
    "Sigmoid",
    "Tanh",
]

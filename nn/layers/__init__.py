"""Layers. They hold no weights: a network passes each its slice of one flat vector."""

from nn.layers.activation import ReLU
from nn.layers.base import Layer, Linearization
from nn.layers.convolution import Conv2D
from nn.layers.dense import Dense
from nn.layers.pooling import MaxPool2D

__all__ = ["Conv2D", "Dense", "Layer", "Linearization", "MaxPool2D", "ReLU"]

"""Training a network is a call into numopt's loops and steps."""

from nn.training.methods import METHODS
from nn.training.train import accuracy, train

__all__ = ["METHODS", "accuracy", "train"]

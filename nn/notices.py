"""Telling the user what was skipped or guessed."""

import warnings
from collections.abc import Sized


class DataWarning(UserWarning):
    """Some of the data were skipped, or their meaning was guessed."""


def notify(message: str) -> None:
    """Give one line as a `DataWarning`, which the command line prints as a note."""
    warnings.warn(message, DataWarning, stacklevel=2)


def counted(things: Sized, noun: str) -> str:
    """Such as "1 file" or "2,000 files"."""
    return f"{len(things):,} {noun}{'s' * (len(things) != 1)}"

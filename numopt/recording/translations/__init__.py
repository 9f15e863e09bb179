"""Library functions, written with the primitive operations of a graph."""

from numopt.recording.translations import (  # noqa: F401
    arithmetic,
    curves,
    linear_algebra,
    reductions,
    shapes,
    signals,
    special,
    statistics,
)
from numopt.recording.translations.methods import add_methods
from numopt.recording.translations.table import TRANSLATIONS, Pinned, describe, translation_of

add_methods()

__all__ = ["TRANSLATIONS", "Pinned", "describe", "translation_of"]

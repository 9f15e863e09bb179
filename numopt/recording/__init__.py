"""Exact derivatives of plain NumPy functions, from a recording of one call.

The mathematics is in `graph`, `rules` and `sweeps`, and that of sparse matrices in `sparsity` and
`colouring`. `stand_in`, `rebinding` and `translations` turn the user's call into a graph, and
`program` turns a graph into code.
"""

from numopt.recording.errors import NotRecordable, OtherBranch
from numopt.recording.recorder import record
from numopt.recording.recording import Recording

__all__ = ["NotRecordable", "OtherBranch", "Recording", "record"]

"""The functions that users call: argument checks and SciPy's conventions, but no algorithms."""

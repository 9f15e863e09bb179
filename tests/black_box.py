"""Functions whose derivatives cannot be recorded, so that solvers must take differences."""

import numpy as np
import pytest


def through_bytes(value):
    """The same numbers, by a route that no recording can follow."""
    value = np.asarray(value, float)
    return np.frombuffer(value.tobytes()).reshape(value.shape).copy()[()]


class BlackBox:
    """f(x) or model(x, *p), counted. It ends the test once it has been called `cap` times.

    A batched call counts each row.
    """

    def __init__(self, f, cap=np.inf):
        self.f, self.cap, self.calls = f, cap, 0

    def __call__(self, x, *p):
        p = [through_bytes(value) for value in p]
        self.calls += np.size(p[0]) if p else 1
        if self.calls > self.cap:
            pytest.fail(f"still running after {self.cap} calls")
        return self.f(x, *p) if p else self.f(through_bytes(x))


def in_form(form, f, cap=np.inf):
    """f as a black box, or as it was written, so that it may be recorded."""
    return BlackBox(f, cap) if form == "black-box" else f


both_forms = pytest.mark.parametrize("form", ["plain", "black-box"])

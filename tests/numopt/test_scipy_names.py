"""A script keeps running when its import of scipy.optimize becomes one of numopt."""

import pytest
import scipy.optimize

import numopt

OURS = {"minimize", "least_squares", "curve_fit"}


def test_every_other_name_is_scipys_own():
    names = set(scipy.optimize.__all__) - OURS
    assert {"root", "brentq", "LinearConstraint", "linprog"} < names
    assert not [n for n in names if getattr(numopt, n) is not getattr(scipy.optimize, n)]


def test_names_are_imported_from_numopt():
    from numopt import brentq, minimize

    assert brentq is scipy.optimize.brentq
    assert minimize is not scipy.optimize.minimize


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="minimise"):
        _ = numopt.minimise

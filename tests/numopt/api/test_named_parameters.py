"""A dict of numbers and arrays as x0, with bounds by name."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numopt

TARGET = np.array([[1.0, -2.0, 3.0], [-4.0, 5.0, -6.0]])


def start():
    return {"layer": {"w": np.zeros((2, 3)), "b": 0}, "gain": 0.5}


def residuals(p):
    return np.concatenate(
        [(p["layer"]["w"] - TARGET).ravel(), [p["layer"]["b"] + 2, p["gain"] - 7]]
    )


def loss(p):
    return np.sum(residuals(p) ** 2) / 2


def gradient(p):
    """Its keys come in another order than those of the start."""
    layer = p["layer"]
    return {"gain": p["gain"] - 7, "layer": {"b": layer["b"] + 2, "w": layer["w"] - TARGET}}


SOLVERS = {
    "minimize": lambda x0, **keywords: numopt.minimize(loss, x0, **keywords),
    "least_squares": lambda x0, **keywords: numopt.least_squares(residuals, x0, **keywords),
    "iterate": lambda x0, **keywords: list(numopt.iterate(loss, x0, **keywords))[-1],
}
each_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def check(p, w=TARGET, b=-2, gain=7):
    assert list(p) == ["layer", "gain"] and list(p["layer"]) == ["w", "b"]
    assert np.shape(p["layer"]["w"]) == (2, 3)
    assert np.shape(p["gain"]) == ()
    assert_allclose(p["layer"]["w"], w, atol=1e-6)
    assert_allclose([p["layer"]["b"], p["gain"]], [b, gain], atol=1e-6)


@each_solver
def test_the_answer_and_the_callback_have_the_structure_of_the_start(solve):
    x0, seen = start(), []
    check(solve(x0, callback=seen.append).x)
    check(seen[-1])
    check(x0, w=0, b=0, gain=0.5)


@each_solver
@pytest.mark.parametrize(
    ("bounds", "want"),
    [
        ({"gain": (None, 3)}, {"gain": 3}),
        ({"gain": [0, 3], "layer": None}, {"gain": 3}),
        ({"gain": numopt.Bounds(0, 3)}, {"gain": 3}),
        ({"gain": (4, 4)}, {"gain": 4}),
        ({"layer": (0, None)}, {"w": TARGET.clip(0), "b": 0}),
        ({"layer": {"w": (-1, [0, 1, 2])}}, {"w": TARGET.clip(-1, [0, 1, 2])}),
        ({"layer": {"w": (None, [0, None, 2])}}, {"w": TARGET.clip(None, [0, 9, 2])}),
    ],
)
def test_bounds_by_name(solve, bounds, want):
    check(solve(start(), bounds=bounds).x, **want)


@each_solver
@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ({"gian": (0, 1)}, r"bounds\['gian'\] names no parameter; they are layer.w, layer.b, gain"),
        ({"gain": 3}, r"bounds\['gain'\] must be \(lower, upper\)"),
        ({"gain": (1, 0)}, "bounds on gain hold no number: 1.0 to 0.0"),
        ({"gain": (np.nan, 1)}, "bounds on gain hold no number"),
        ({"layer": {"w": (0, [1, 2])}}, r"bounds\['layer'\]\['w'\] must be .* of shape \(2, 3\)"),
    ],
)
def test_bad_bounds_are_named(solve, bounds, cause):
    with pytest.raises(ValueError, match=cause):
        solve(start(), bounds=bounds)


def test_a_pair_for_each_of_two_numbers_is_not_misread_as_lower_and_upper():
    with pytest.raises(ValueError, match="not a list of pairs"):
        numopt.minimize(lambda p: p["w"] @ p["w"], {"w": [0, 2]}, bounds={"w": [(0, 1), (2, 3)]})


@pytest.mark.parametrize(
    ("x0", "cause"),
    [
        ({}, "at least one parameter"),
        ({"a": 1, "name": "run 3"}, r"x0\['name'\] must hold real numbers"),
        ({"a": {"b": np.nan}}, r"x0\['a'\]\['b'\]"),
        ({"layers": [np.zeros((2, 2)), np.zeros(2)]}, r"x0\['layers'\] must be a number or one"),
    ],
)
def test_a_bad_start_is_named(x0, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.minimize(loss, x0)


def test_a_function_of_a_dict_is_recorded_and_its_result_pickles():
    result = pickle.loads(pickle.dumps(numopt.minimize(loss, start())))
    assert result.derivatives == "recorded"
    check(result.x)
    check(result.jac, w=0, b=0, gain=0)
    assert_allclose(result.hess_inv, np.eye(8), atol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        {"fun": loss, "jac": gradient},
        {"fun": loss, "jac": gradient, "hessp": lambda p, v: v},
        {"fun": lambda p: (loss(p), gradient(p)), "jac": True},
        {"fun": lambda p: [loss(p), gradient(p)], "jac": True},
    ],
)
def test_derivatives_may_come_as_dicts(call):
    result = numopt.minimize(x0=start(), **call)
    assert result.derivatives == "given"
    check(result.x)


def test_a_jacobian_may_come_as_a_dict_with_a_row_for_each_residual():
    J = np.eye(8)
    by_name = {"gain": J[:, 7], "layer": {"w": J[:, :6].reshape(8, 2, 3), "b": J[:, 6]}}
    result = numopt.least_squares(residuals, start(), lambda p: by_name, {"gain": (0, 3)})
    check(result.x, gain=3)
    check(result.active_mask, w=0, b=0, gain=1)
    assert_array_equal(result.jac, J)


def test_a_dict_of_the_wrong_form_is_refused():
    with pytest.raises(ValueError, match=r"from jac must have .* layer.w \(2, 3\), layer.b \(\)"):
        numopt.minimize(loss, start(), jac=lambda p: gradient(p)["layer"])
    with pytest.raises(ValueError, match="fun must return a number or an array"):
        numopt.minimize(lambda p: {"loss": loss(p)}, start())


@pytest.mark.filterwarnings("ignore:delta_grad")
def test_a_method_of_scipys_and_its_callback_see_dicts_too():
    seen = []
    result = numopt.minimize(
        loss, start(), method="trust-constr", callback=lambda p, state: seen.extend([p, state.x])
    )
    for p in result.x, *seen[-2:]:
        check(p)


@pytest.mark.parametrize("solver", ["minimize", "least_squares"])
def test_an_exception_carries_the_best_point_as_a_dict(solver):
    def interrupt(intermediate_result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        SOLVERS[solver](start(), callback=interrupt)
    assert loss(caught.value.result.x) < loss(start())

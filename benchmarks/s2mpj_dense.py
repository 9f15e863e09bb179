"""S2MPJ's problems, summed in dense arrays. Its own sparse sums take a hundred times as long."""

import inspect
from functools import cache
from typing import Any

import numpy as np
from optiprofiler.problem_libs.s2mpj import s2mpj_load


def load(name: str) -> Any:
    """The problem, once its derivatives at the start agree with those of S2MPJ's own sums."""
    problem = s2mpj_load(name)
    base = _base(problem)
    own, x = vars(base).get("own_sum", base.evalgrsum), np.clip(problem.x0, problem.xl, problem.xu)
    functions = "fun", "grad", "hess", "cub", "jcub", "hcub", "ceq", "jceq", "hceq"
    base.own_sum = base.evalgrsum = own
    expected = [getattr(problem, function)(x) for function in functions]
    base.evalgrsum = _sum_of_groups
    for function, values in zip(functions, expected, strict=True):
        np.testing.assert_allclose(getattr(problem, function)(x), values, 1e-9, 1e-9)
    return problem


def _base(problem: Any) -> Any:
    """The class that sums the groups. optiprofiler holds S2MPJ's problem only in its closures."""
    return type(inspect.getclosurevars(problem._fun).nonlocals["p"]).__base__


def _entry(problem: Any, name: str, index: int, default: Any) -> Any:
    values = getattr(problem, name, ())
    return values[index] if index < len(values) and values[index] is not None else default


@cache
def _linear_part(problem: Any) -> np.ndarray:
    A = problem.A.toarray() if hasattr(problem, "A") else np.zeros((0, 0))
    return np.pad(A, ((0, 1), (0, problem.n - A.shape[1])))


def _group(problem: Any, k: int, x: np.ndarray, count: int) -> list[Any]:
    """The value, gradient and Hessian of a group, of which the first `count` are right."""
    A, n = _linear_part(problem), x.size
    g, H = A[min(k, len(A) - 1)].copy(), np.zeros((n, n) if count > 2 else 0)
    f = g @ x[:, 0] - np.ravel(_entry(problem, "gconst", k, 0.0))[0]
    elements = _entry(problem, "grelt", k, ())
    for element, weight in zip(
        elements, _entry(problem, "grelw", k, [1] * len(elements)), strict=False
    ):
        index = np.array(problem.elvar[element], int)
        found = getattr(problem, problem.elftype[element])(problem, count, x[index], element)
        f += weight * np.ravel(found if count == 1 else found[0])[0]
        if count > 1:
            np.add.at(g, index, weight * np.ravel(found[1]))
        if count > 2:
            np.add.at(H, (index[:, None], index), weight * found[2])
    if (kind := _entry(problem, "grftype", k, "TRIVIAL")) != "TRIVIAL":
        found = getattr(problem, kind)(problem, count, f, k)
        f, slope, curvature, *_ = [np.ravel(v)[0] for v in ([found] if count == 1 else found)] + [
            0,
            0,
        ]
        g, H = slope * g, slope * H + (curvature * np.outer(g, g) if count > 2 else 0)
    scale = np.ravel(_entry(problem, "gscale", k, 1.0))[0]
    return [part / (scale if abs(scale) > 1e-15 else 1.0) for part in (f, g, H)]


def _sum_of_groups(problem: Any, is_objective: bool, groups: Any, x: np.ndarray, count: int) -> Any:
    parts = [_group(problem, int(k), x, count) for k in groups]
    if not is_objective:
        c, J, hessians = zip(*parts, strict=True)
        found = np.array(c)[:, None], np.array(J), list(hessians)
    else:
        if hasattr(problem, "H"):
            Q = problem.H.toarray()
            parts.append([x[:, 0] @ Q @ x[:, 0] / 2, Q @ x[:, 0], Q if count > 2 else 0])
        f, g, H = map(sum, zip(*parts, strict=True))
        found = float(f), g[:, None], H
    return found[0] if count == 1 else found[:count]

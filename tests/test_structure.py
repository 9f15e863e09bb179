"""Imports point one way, and the algorithms stay plain."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from numopt import loops, models, steps

ROOT = Path(__file__).parents[1]
LEVELS = [
    "backend",
    "recording",
    "functions box memo models result listing",
    "scale",
    "derivatives steps",
    "problems state",
    "loops verdict",
    "options driver observers",
    "methods constrained_run",
    "fitting interop",
    "batch",
    "api",
    "comparison plot",
    "__init__",
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_numopt_imports_only_from_below():
    for path in (ROOT / "numopt").rglob("*.py"):
        part = path.relative_to(ROOT / "numopt").parts[0].removesuffix(".py")
        for name in imports(path):
            assert name[0] != "nn", path
            if name[0] == "numopt" and name[1] != part:
                assert LEVEL[name[1]] < LEVEL[part], f"{path} imports {'.'.join(name)}"


def test_nn_uses_only_what_numopt_exports():
    used = [name for path in (ROOT / "nn").rglob("*.py") for name in imports(path)]
    used = [name for name in used if name[0] == "numopt"]
    assert used
    for *module, name in used:
        exported = __import__(".".join(module), fromlist=["__all__"]).__all__
        assert name in exported, f"{'.'.join(module)} does not export {name}"


@pytest.mark.parametrize("package", ["numopt", "nn"])
def test_heavy_libraries_are_imported_on_use(package):
    heavy = "{'numba', 'matplotlib', 'sklearn', 'tqdm', 'torch', 'jax', 'PIL', 'cupy'}"
    code = f"import sys, {package}; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


ALGORITHMS = [
    path for part in ("models", "steps", "loops") for path in (ROOT / "numopt" / part).glob("*.py")
]
LIBRARY_TESTS = {"is_numpy", "is_cupy", "to_numpy", "to_device", "free_bytes", "read", "launch"}
BATCH_TOOLS = {"where", "may_hold", "worth_doing", "rounds", "negated", "every", "for_all"}


def plumbing_in(source):
    """The lines that look at a device, a batch or the size of the problem."""

    def is_size(node):
        return re.fullmatch(r"n|len\([gpsxy]\)|.*\.shape\[.*\]", ast.unparse(node))

    def is_threshold(node):
        return re.fullmatch(r"[2-9]|\d[\d_.e* ]+|[A-Z_]{2,}", ast.unparse(node))

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            found = (LIBRARY_TESTS | BATCH_TOOLS) & {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            found = node.attr in {"ndim", "device", "ndarray", "tobytes", "flags", "strides"}
        elif isinstance(node, ast.Compare):
            sides = node.left, *node.comparators
            found = any(map(is_size, sides)) and any(map(is_threshold, sides))
        else:
            continue
        if found:
            yield ast.unparse(node)


def test_the_algorithms_hold_no_device_batch_or_size_logic():
    assert len(ALGORITHMS) > 40
    found = {path.name: list(plumbing_in(path.read_text(encoding="utf-8"))) for path in ALGORITHMS}
    assert not {name: lines for name, lines in found.items() if lines}


@pytest.mark.parametrize(
    "line",
    ["from numopt.backend import where", "x.ndim == 1", "n <= 1000", "g.shape[0] > DENSE_LIMIT"],
)
def test_plumbing_is_recognised(line):
    assert list(plumbing_in(line))


PARTS = {name: getattr(home, name) for home in (models, steps, loops) for name in home.__all__}
PARTS |= {
    rule.__name__: rule for rule in [steps.forcing.constant, *steps.forcing.SEQUENCES.values()]
}
NOT_ALGORITHMS = {"Dense", "Line", "Model", "Mutation", "QuasiNewton"}
NOT_ALGORITHMS |= {"evolution", "identity_model", "resumable", "strategy_model"}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, part in PARTS.items()  # a named tuple documents each field where it stands
        if (inspect.isfunction(part) or inspect.isclass(part)) and not hasattr(part, "_fields")
    ],
)
def test_each_part_documents_its_parameters_its_result_and_its_source(name):
    part = PARTS[name]
    _, *pieces = re.split(r"\n(\w+)\n-+\n", inspect.getdoc(part))
    sections = dict(zip(pieces[::2], pieces[1::2], strict=True))
    entries = re.findall(r"(?m)^\*?(\w[\w, ]*) : ", sections.get("Parameters", ""))
    documented = [parameter for entry in entries for parameter in entry.split(", ")]
    assert documented == list(inspect.signature(part).parameters)
    assert "Returns" in sections or inspect.isclass(part)
    assert "References" in sections or name in NOT_ALGORITHMS


def writes_in(source):
    """The assignments to anything that is reached through an objective or one of its parts."""
    parts = {"objective", "function", "derivatives", "scale", "box", "known"}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            owner = ast.unparse(node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("setattr", "vars"):
            owner = ast.unparse(node.args[0])
        elif isinstance(node, ast.Attribute) and node.attr in ADAPTING:
            owner = ast.unparse(node.value)
        else:
            continue
        if parts & set(re.findall("[a-z]+", owner)):
            yield ast.unparse(node)


ADAPTING = {"calibrate", "serve_newton", "follow", "lift_caps"}  # These change their object.


def test_the_verdict_only_reads_the_objective():
    paths = list((ROOT / "numopt" / "verdict").glob("*.py"))
    assert len(paths) > 5
    found = {path.name: list(writes_in(path.read_text(encoding="utf-8"))) for path in paths}
    assert not {name: lines for name, lines in found.items() if lines}


@pytest.mark.parametrize(
    "line",
    [
        "objective.precision = 1",
        "self._objective.function.calls += 1",
        "a, objective.x0[0] = 1, 2",
        "setattr(objective.scale, 'start', x)",
        "self.objective.calibrate(x)",
    ],
)
def test_a_write_is_recognised(line):
    assert list(writes_in(line))

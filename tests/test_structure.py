"""Imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LEVELS = [
    "backend",
    "recording",
    "functions box models result listing",
    "derivatives stencils",
    "step_sizes",
    "steps objectives",
    "state",
    "loops verdict",
    "options driver observers",
    "methods",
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

"""What the docs repeat from elsewhere stays in step with it."""

import enum
import importlib
import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path

import jupytext
import pytest

import numopt
from numopt.methods import METHODS

ROOT = Path(__file__).parents[1]
TUTORIALS = sorted((ROOT / "docs" / "tutorials").glob("*.md"))
INPUT = {"inverse": "gradient", "products": "Hessian products", "matrix": "dense Hessian"}
INPUT["lagrangian"] = "[constraints](constraints.md)"


def method_table():
    lines = ["| method | uses | step | loop | bounds | own options |", "|---|---|---|---|---|---|"]
    for row in METHODS:
        cells = [
            ", ".join(f"`{name}`" for name in (row.name, *row.aliases)),
            INPUT.get(row.needs, row.needs),
            row.step.__name__,
            row.loop.__name__,
            "yes" if row.bounds else "",
            ", ".join(sorted(row.option_names)),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def test_the_manual_lists_every_method_and_explains_every_option():
    manual = (ROOT / "docs" / "solvers.md").read_text(encoding="utf-8")
    assert method_table() in manual, f"paste this into docs/solvers.md:\n{method_table()}"
    assert not {name for row in METHODS for name in row.option_names if f"`{name}`" not in manual}


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_each_notebook_is_its_tutorial(page):
    def cells(path):
        return [(cell.cell_type, cell.source) for cell in jupytext.read(path).cells]

    notebook = ROOT / "notebooks" / f"{page.stem}.ipynb"
    assert cells(notebook) == cells(page), "edit the page, then run make sync-notebooks"


def test_every_notebook_has_a_tutorial():
    notebooks = {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")}
    assert notebooks == {page.stem for page in TUTORIALS} != set()


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api" / "numopt.rst").read_text(encoding="utf-8")
    reference += (ROOT / "docs" / "api" / "parts.rst").read_text(encoding="utf-8")
    own = [name for name in numopt.__all__ if callable(getattr(numopt, name))]
    own = [name for name in own if getattr(numopt, name).__module__.startswith("numopt")]
    assert not [name for name in own if not re.search(rf":: (numopt\.)?{name}\b", reference)]


PACKAGES = ["backend", "batch", "derivatives", "fitting", "functions", "interop", "plot"]
PACKAGES += ["problems", "recording", "verdict"]  # test_structure.py checks the algorithms


def public_callables():
    """What the packages export, and the methods of the classes that `numopt` itself exports."""
    for package in ["numopt", "nn", *(f"numopt.{name}" for name in PACKAGES)]:
        module = importlib.import_module(package)
        for name in module.__all__:
            member = getattr(module, name)
            if not (inspect.isfunction(member) or inspect.isclass(member)):
                continue
            if member.__module__.split(".")[0] in ("numopt", "nn"):
                yield member
                if package == "numopt" and inspect.isclass(member):
                    methods = (m for key, m in vars(member).items() if not key.startswith("_"))
                    yield from filter(inspect.isfunction, methods)


def gaps_in_docstring(member):
    """The parameters that it does not list, and "Returns" if it needs that section."""
    if not member.__doc__:
        return ["a docstring"]
    is_record = is_dataclass(member) or hasattr(member, "_fields")  # Its fields have comments.
    has_no_arguments = inspect.isclass(member) and (
        issubclass(member, enum.Enum | Exception | dict) or member is numopt.Recording
    )
    if is_record or has_no_arguments:
        return []
    _, *pieces = re.split(r"\n(\w+)\n-+\n", inspect.getdoc(member))
    sections = dict(zip(pieces[::2], pieces[1::2], strict=True))
    entries = re.findall(r"(?m)^([*\w][*\w, ]*?)(?: :|$)", sections.get("Parameters", ""))
    listed = {"self", *re.findall(r"\w+", " ".join(entries))}
    signature = inspect.signature(member)
    gaps = [name for name in signature.parameters if name not in listed and name[0] != "_"]
    has_result = inspect.isfunction(member) and signature.return_annotation is not None
    return gaps + ["Returns"] * (has_result and not sections.keys() & {"Returns", "Yields"})


def test_every_public_name_documents_its_parameters_and_its_result():
    gaps = {member.__qualname__: gaps_in_docstring(member) for member in public_callables()}
    assert len(gaps) > 150
    assert not {name: missing for name, missing in gaps.items() if missing}


def test_a_gap_in_a_docstring_is_recognised():
    def scaled(x, factor) -> float:
        """The product of x and `factor`.

        Parameters
        ----------
        x : float
            It is multiplied by factor.
        """

    assert gaps_in_docstring(scaled) == ["factor", "Returns"]

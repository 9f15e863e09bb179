"""The methods table in the manual is generated from the real one."""

from pathlib import Path

from numopt.methods import METHODS

INPUT = {"inverse": "gradient", "products": "Hessian products", "matrix": "dense Hessian"}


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
    manual = (Path(__file__).parents[1] / "docs" / "solvers.md").read_text(encoding="utf-8")
    assert method_table() in manual, f"paste this into docs/solvers.md:\n{method_table()}"
    assert not {name for row in METHODS for name in row.option_names if f"`{name}`" not in manual}

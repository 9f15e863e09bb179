"""Time every entry point beside its fastest peer, and write the tables that the docs show."""

import argparse
import os
import warnings
from importlib.metadata import version
from pathlib import Path

import fitting
import growth
import inference
import networks
import solvers
import startup
from contest import HEADER, line
from timing import processor

GROUPS = {
    "small": solvers.small,
    "large": solvers.large,
    "dense": solvers.dense,
    "others": solvers.others,
    "squares": fitting.squares,
    "singles": fitting.singles,
    "inference": inference.rows,
    "batches": fitting.batches,
    "networks": networks.rows,
}
LIBRARIES = "NumPy", "SciPy", "Numba", "torch", "JAX", "Optimistix", "lmfit", "iminuit"
FOLDER = Path(__file__).parents[1] / "docs" / "measured"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, help="print these, and write nothing")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    lines = [f"{processor()}, {os.cpu_count()} cores; {versions}.\n", HEADER]
    print(*lines, sep="\n")
    for row in (row for name in only or GROUPS for row in GROUPS[name]()):
        lines.append(line(row))
        print(lines[-1], flush=True)
    if not only:
        tables = {"speed": "\n".join(lines), "startup": startup.table(), "growth": growth.table()}
        FOLDER.mkdir(exist_ok=True)
        for name, table in tables.items():
            (FOLDER / f"{name}.md").write_text(f"{table}\n", encoding="utf-8")
        print(tables["startup"], tables["growth"], sep="\n\n")


if __name__ == "__main__":
    main()

"""The command line: ``python -m nn train | evaluate | predict``."""

import sys
import warnings
from collections.abc import Sequence

from nn import commands
from nn.notices import DataWarning
from nn.parser import parser
from numopt import OptimizeWarning


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Interrupted|Training diverged", OptimizeWarning)
            warnings.simplefilter("once", DataWarning)
            warnings.showwarning = _show
            return int(getattr(commands, arguments.command)(arguments))
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 1


def _show(message: Warning | str, *place: object, **more: object) -> None:
    print(f"note: {message}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())

"""The real CuPy wheel on a CPU. Import this before cupy, or give pytest `-p tests.cupy_on_cpu`.

All of CuPy's Python and Cython runs, and so does the C++ that it generates, which g++ compiles.
Only the CUDA runtime, the launch, cuBLAS, cuSOLVER and the sort are replaced. That goes through
private interfaces, so the `cupy-on-cpu` extra pins CuPy. See docs/gpu.md for what it can show.
"""

from . import compiler, libraries, runtime
from .runtime import counts, recording, waiting

__all__ = ["counts", "recording", "waiting"]

# CuPy takes the runtime and the libraries as it is imported, so they must come first.
runtime.install()
libraries.install()
compiler.install()

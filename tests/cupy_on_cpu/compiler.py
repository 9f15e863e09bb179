"""NVRTC, replaced: g++ compiles each kernel that CuPy generates into a shared library."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from importlib import metadata, util
from pathlib import Path

from . import runtime

HERE = Path(__file__).parent
INCLUDE = Path(util.find_spec("cupy").origin).parent / "_core" / "include"
GXX = "g++ -std=c++17 -O1 -w -fPIC -fpermissive -fno-strict-aliasing -fwrapv -fvisibility=hidden"
ENTRY = """
extern "C" __attribute__((visibility("default"))) void go(void** arguments, int grid, int block) {{
  run({name}, arguments, grid, block, {needs_fibers:d});
}}"""


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def _folder():
    """The cache of compiled kernels, with the precompiled shim that they all include."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("CUPY_ON_CPU_CACHE") or home / "cupy_on_cpu")
    shim = (HERE / "shim.h").read_text(encoding="utf-8")
    folder = root / _digest(shim + GXX + metadata.version("cupy-cuda13x"))
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "shim.h.gch").exists():
        (folder / "shim.h").write_text(shim, encoding="utf-8")
        _compile(shim, folder / "shim.h.gch", "-x", "c++-header", HERE / "shim.h")
    return folder


def _compile(source, target, *options):
    """Make the target unless it exists; atomically, since processes may share the cache."""
    if target.exists():
        return
    runtime.counts["compiled"] += 1
    draft = target.with_suffix(f".{os.getpid()}")
    command = [*GXX.split(), f"-I{INCLUDE}", f"-I{HERE}", *options, "-o", draft]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    if done.returncode:
        (kept := target.with_suffix(".cu")).write_text(source, encoding="utf-8")
        raise RuntimeError(f"cupy_on_cpu cannot compile {kept}\n{done.stderr[:1500]}")
    draft.replace(target)


def _kernel(source, name):
    """The kernel of this name. The shim stands in for the headers that it asks for."""
    body = re.sub(r'#include [<"](cupy|cuda|cooperative)[^>"]*[>"]', "", source)
    is_reduction = "_REDUCE" in body
    waits = re.search("__syncthreads|__shfl|__syncwarp", body)
    body += ENTRY.format(name=name, needs_fibers=bool(waits) and not is_reduction)
    target = _folder() / f"{name[:40]}-{_digest(body)}.so"
    _compile(body, target, "-include", _folder() / "shim.h", "-shared", "-x", "c++", "-")
    input_index = None
    if is_reduction:
        before = re.search(rf"void\s+{name}\((.*?)\b_in_ind\b", body, re.DOTALL)[1]
        input_index = re.sub("<.*?>", "", before).count(",")
    return runtime.Kernel(name, ctypes.CDLL(str(target)).go, input_index)


def _compile_module(source, *options, **keywords):
    from cupy.cuda import function

    names = re.findall(r'extern "C"\s+__global__\s+void\s+(\w+)', source)
    runtime.modules.append({name: _kernel(source, name) for name in names})
    module = function.Module()
    module.load(str(len(runtime.modules)).encode())
    return module


def install():
    if not shutil.which("g++"):
        raise OSError("running CuPy on the CPU needs g++, which is not on the PATH")
    from cupy.cuda import compiler

    compiler._compile_module_with_cache = _compile_module

"""Runs a program of the CUDA build without a GPU, by compiling each kernel's CUDA source for the CPU.

Each access of burn-gnn's kernels to a buffer is bounds-checked. CUDA_PATH must hold include/; see README.md beside
this file.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dry_run import own_name

SOURCES = Path(__file__).resolve().parent / "emulation"
TOOLKIT = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda")).resolve()
# The precompiled header is used only by a command with the same flags.
CXX = ["g++", "-w", "-fPIC", "-fno-strict-aliasing", f"-I{TOOLKIT}/include", f"-I{SOURCES}"]

REWRITES = {
    # intrinsics.h has these.
    r"(?m)^(#include.*|typedef .* u?int\d+_t;)$": "",
    r"extern __shared__ __align__\(\d+\) char (\w+)\[\];": r"char *\1 = shared_memory;",
    # Burn's kernels have these two instructions as inline PTX.
    r'asm volatile\("atom\.relaxed\.add[^"]*" : "=\w"\((\w+)\) : "l"\((\w+)\), "\w"\((\w+)\) \);':
        r"\1 = atomicAdd(\2, \3);",
    r'asm\("(min|max)\.NaN\.f32[^"]*" : "=f"\((\w+)\) : "f"\((\w+)\), "f"\((\w+)\)\);': r"\2 = \1_or_nan(\3, \4);",
}


def for_the_host(source: str) -> str:
    """The C++ of a shared library that holds the kernel as `emulated_kernel`."""
    for pattern, replacement in REWRITES.items():
        source = re.sub(pattern, replacement, source)
    ((name, parameters),) = re.findall(r"__launch_bounds__\(\d+\)\s+(\w+)\((.*)\) \{", source)
    if own_name(name):
        # The last parameter has the length of each buffer.
        *buffers, sizes = (parameter.split()[-1] for parameter in parameters.split(", "))
        for number, buffer in enumerate(buffers):
            checked = rf"&{buffer}[checked({number}, \1, {sizes}.static_meta[{number}])]"
            source = re.sub(rf"&{buffer}\[(\w+)\]", checked, source)
        if "[checked(" not in source:
            sys.exit(f"no access to a buffer was recognised in {name}, so it would run without bounds checks")
    synchronises = int("_sync" in source or "__activemask" in source)
    fields = f'"{name}", [](void **values) {{ call({name}, values); }}, {synchronises}'
    return f"{source}\nKernel emulated_kernel = {{{fields}}};\n"


def compile_kernel(file: Path) -> int:
    """Replaces a kernel's source with its shared library."""
    source = file.read_text()
    # Burn's autotuning passes over a kernel that does not compile.
    if re.search(r"wmma::|mma\.sync|cp\.async|cuda::barrier", source):
        return 1
    header, driver = file.with_name("intrinsics.h"), file.with_name("libcuda.so")
    command = [*CXX, "-shared", "-include", str(header), "-x", "c++", "-", "-x", "none", str(driver), "-o", str(file)]
    return subprocess.run(command, input=for_the_host(source), text=True, check=False).returncode


def emulate(command: list[str], work: Path) -> int:
    driver = ["cc", "-O2", "-shared", "-fPIC", f"-I{TOOLKIT}/include", f"{SOURCES}/driver.c", f"{SOURCES}/threads.c"]
    subprocess.run([*driver, "-o", str(work / "libcuda.so")], check=True)
    (work / "libnvrtc.so").symlink_to("libcuda.so")
    header = shutil.copy(SOURCES / "intrinsics.h", work)
    subprocess.run([*CXX, "-x", "c++-header", header], check=True)
    settings = {
        "CUDA_PATH": str(TOOLKIT),
        "EMULATION_COMPILER": shlex.join([sys.executable, str(Path(__file__).resolve()), "--compile"]),
        "EMULATION_FOLDER": str(work),
        "LD_LIBRARY_PATH": str(work),
        # Burn's autotuning results from here would mislead a later run on a GPU.
        "XDG_CACHE_HOME": str(work),
    }
    return subprocess.run(command, cwd=work, env=os.environ | settings, check=False).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a program built with the feature cuda, such as the test suite")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="its arguments; it runs in a temporary folder")
    parser.add_argument("--compile", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.compile:
        return compile_kernel(args.program)
    for program in args.program.resolve(), "cc", CXX[0]:
        if not shutil.which(program):
            parser.error(f"cannot run {program}")
    if not (TOOLKIT / "include/cuda.h").is_file():
        parser.error(f"{TOOLKIT} has no include/cuda.h; set CUDA_PATH to the CUDA toolkit's folder")
    with tempfile.TemporaryDirectory() as work:
        return emulate([str(args.program.resolve()), *args.arguments], Path(work))


if __name__ == "__main__":
    sys.exit(main())

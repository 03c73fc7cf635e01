"""Runs the benchmark's CUDA build without a GPU, and checks what a steady step asks of the driver.

Kernels are compiled by NVRTC and ptxas, but never run. So the times are the host's share alone.
CUDA_PATH must hold include/, lib/libnvrtc.so and bin/ptxas; see README.md beside this file.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNEL_SOURCES = HERE.parents[1] / "kernels/src/cube"

MOST_LAUNCHES = {
    "gcn": 10, "sage": 12, "gat": 20, "gatv2": 20, "transformer": 24, "rgcn": 24, "rgcn_many": 30,
    "rgat_large": 120, "schnet": 200, "edgeconv": 300, "fagcn": 300, "molecules": 200,
}
# Every other workload uploads nothing.
MOST_UPLOADS = {"molecules": 4}
# With these, the default run meets every kernel.
WITHOUT_LIMIT = ["pna", "spmm", "spmm_bf16", "spmm_max", "sddmm", "cgconv", "temporal", "gatv2_edges", "cora_size"]
# Sizes that change from step to step bring new variants of Burn's kernels for a while.
WARM_UPS = {"molecules": 100}


@dataclass
class Step:
    """The least time of the timed steps, and their mean counts.

    Those are rounded down, since a variant of one of Burn's kernels can come late, and uploads its sizes once.
    """

    host_ms: float
    counts: dict[str, int]
    launches: dict[Path, float]


class RunFailed(Exception):
    pass


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="burn-gnn-benches, built with the feature cuda")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, enough to meet every kernel")
    parser.add_argument("--other-binary", help="a second build to time in the same run, which is not checked")
    parser.add_argument("--kernels", action="store_true", help="also list each workload's kernels")
    args = parser.parse_args()
    args.toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda")).resolve()
    for program in filter(None, [args.binary, args.other_binary, "cc", args.toolkit / "bin/ptxas"]):
        if not shutil.which(program):
            parser.error(f"cannot run {program}")
    return args


def record_step(binary: str, workload: str, toolkit: Path, work: Path) -> Step:
    """`work` holds the driver, and CubeCL's caches, so that no earlier run is used."""
    folder = Path(tempfile.mkdtemp(dir=work))
    libraries = os.pathsep.join(map(str, [work, toolkit / "lib", toolkit / "lib64"]))
    settings = {"RECORDING_FOLDER": str(folder), "LD_LIBRARY_PATH": libraries, "XDG_CACHE_HOME": str(work)}
    command = [os.path.abspath(binary), workload, "--device", "cuda", "--variant", "burn-gnn", "--json"]
    command += ["--warm-ups", str(WARM_UPS.get(workload, 5))]
    environment = os.environ | settings | {"CUDA_PATH": str(toolkit)}
    done = subprocess.run(command, cwd=work, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise RunFailed(f"`{workload}` failed: {done.stdout.strip()}")
    figures = json.loads(done.stdout)
    (start, end), steps = figures["span"], figures["steps"]
    lines = (line.split() for log in folder.glob("*.log") for line in log.read_text().splitlines())
    events = [(event, subject) for time, event, subject in lines if start <= float(time) <= end]
    counts = Counter(event for event, _ in events)
    launches = Counter(folder / f"{subject}.ptx" for event, subject in events if event == "launch")
    return Step(
        figures["min_ms"],
        {event: counts[event] // steps for event in ("launch", "upload", "read-back")},
        {ptx: count / steps for ptx, count in launches.items()},
    )


@cache
def assemble(ptx: str, toolkit: Path) -> tuple[int, int]:
    """A kernel's registers, and the bytes of its stack, which hold spills and arrays that left the registers."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [str(toolkit / "bin/ptxas"), "--verbose", "--gpu-name=sm_90a", "-o", os.devnull, file.name]
        report = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    registers, stack = (re.search(pattern, report) for pattern in (r"Used (\d+) registers", r"(\d+) bytes stack"))
    if not registers or not stack:
        raise RunFailed(f"ptxas refused a kernel: {report}")
    return int(registers[1]), int(stack[1])


@cache
def own_kernels() -> frozenset[str]:
    sources = (path.read_text() for path in KERNEL_SOURCES.rglob("*.rs"))
    return frozenset(name for source in sources for name in re.findall(r"#\[cube\(launch\)\]\s+(?:pub\(super\) )?fn (\w+)", source))


def own_name(kernel: str) -> str | None:
    """CubeCL names a kernel after its function, and then its types, from `f` on."""
    return next((name for name in own_kernels() if kernel.startswith(f"{name}_f_")), None)


def faults(workload: str, step: Step, toolkit: Path) -> list[str]:
    limits = {"launch": MOST_LAUNCHES.get(workload), "upload": MOST_UPLOADS.get(workload, 0), "read-back": 0}
    found = [
        f"`{workload}`: {step.counts[event]} of `{event}` in a step, where the limit is {most}"
        for event, most in limits.items()
        if most is not None and step.counts[event] > most
    ]
    for ptx in step.launches:
        if (stack := assemble(ptx.read_text(), toolkit)[1]) and own_name(ptx.name):
            found.append(f"`{workload}`: {ptx.stem} has {stack} bytes outside its registers")
    return found


def print_row(workload: str, steps: list[Step]) -> None:
    cells = [f"`{workload}`"]
    for step in steps:
        cells += [str(count) for count in step.counts.values()] + [f"{step.host_ms:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_kernels(step: Step, toolkit: Path) -> None:
    for ptx, count in step.launches.items():
        registers, stack = assemble(ptx.read_text(), toolkit)
        print(f"  {count:6.1f} x {ptx.stem}: {registers} registers, {stack} bytes of stack", file=sys.stderr)


def check(args: argparse.Namespace, work: Path) -> list[str]:
    driver = ["cc", "-O1", "-shared", "-fPIC", f"-I{args.toolkit}/include", str(HERE / "recording_driver.c")]
    subprocess.run([*driver, "-o", str(work / "libcuda.so")], check=True)
    binaries = list(filter(None, [args.binary, args.other_binary]))
    titles = ["Launches", "Uploads", "Read-backs", "Host ms"]
    titles += [f"{title}, other" for title in titles if args.other_binary]
    print(f"| Workload | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    found, met = [], set[str | None]()
    for workload in args.workloads or [*MOST_LAUNCHES, *WITHOUT_LIMIT]:
        try:
            steps = [record_step(binary, workload, args.toolkit, work) for binary in binaries]
            print_row(workload, steps)
            found += faults(workload, steps[0], args.toolkit)
        except RunFailed as failure:
            found.append(str(failure))
            continue
        met.update(own_name(ptx.name) for ptx in steps[0].launches)
        if args.kernels:
            print_kernels(steps[0], args.toolkit)
    if not args.workloads:
        found += [f"no workload launched the kernel `{name}`" for name in sorted(own_kernels() - met)]
    return found


def main() -> None:
    args = parse_args()
    with tempfile.TemporaryDirectory() as work:
        if found := check(args, Path(work)):
            sys.exit("\n".join(found))


if __name__ == "__main__":
    main()

"""Builds burn-gnn's benchmark, and runs it and the baselines in turn."""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import workloads
from .results import ONE_THREAD, OTHER, OURS, SYSTEM, Figures, Limits, Outcome, Work

BENCHES = Path(__file__).resolve().parent.parent
PEER = BENCHES / "peer"


def build(features: list[str], copy: Path) -> str:
    """Builds the benchmark and copies it, since a build with other features takes the same path."""
    command = ["cargo", "build", "--release", "--locked", "--package", "burn-gnn-benches"]
    command += [*(f"--features={name}" for name in features), "--message-format=json-render-diagnostics"]
    done = subprocess.run(command, cwd=BENCHES, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit("cargo could not build the benchmark")
    executables = (json.loads(line).get("executable") for line in done.stdout.splitlines())
    shutil.copy([path for path in executables if path][-1], copy)
    return str(copy)


def hardware(device: str, threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    vectors = [name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2"), ("asimd", "NEON")) if flag in cpuinfo]
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    parts = [model[1] if model else platform.machine(), *vectors[:1], f"{os.cpu_count()} logical cores"]
    return f"{', '.join(parts)}, {gib:.0f} GiB; `--device {device} --threads {threads}`"


def run(command: list[str], timeout: float | None) -> dict[str, Any]:
    """The last row that a command prints, or one whose status says why there is none."""
    # Each side times in a child of its own, which must not outlive it and slow the next run.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            return {"status": "timed out"}
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return dict(json.loads(output.splitlines()[-1])) if output else {"status": f"FAILED: exit {process.returncode}"}


def measure_limits(args: argparse.Namespace) -> Limits:
    row = run([args.binary, "--limits", "--threads", str(args.threads), "--json"], args.timeout)
    if "status" in row:
        sys.exit(f"`{args.binary} --limits`: {row['status']}")
    return Limits(**row)


def commands(args: argparse.Namespace, workload: str) -> dict[str, list[str]]:
    """The command of each variant, with burn-gnn's first."""
    data = ["--data", str(args.data)] if args.data else []
    threads, device = ["--threads", str(args.threads)], ["--device", args.device]

    def ours(binary: str, variant: str = OURS, threads: list[str] = threads) -> list[str]:
        return [binary, workload, *threads, *device, *data, "--json", "--variant", variant]

    def pyg(variant: str) -> list[str]:
        script, flags = ("pyg_bench.py", ["--json"]) if workload in workloads.HEADLINE else ("pyg_further.py", data)
        return [args.pyg_python, str(PEER / script), workload, *threads, *device, *flags, "--variant", variant]

    found = {OURS: ours(args.binary)}
    has_peer = workload not in workloads.OURS_ALONE
    if has_peer:
        found["best"] = pyg("best")
    if args.dgl_python and workload in workloads.IN_DGL:
        found["dgl"] = [args.dgl_python, str(PEER / "dgl_bench.py"), workload, *threads]
    for variant, binary in (SYSTEM, args.system_binary), (OTHER, args.other_binary):
        if binary:
            found[variant] = ours(binary)
    if args.device == "cpu" and args.threads > 1 and workload in workloads.LARGE:
        found[ONE_THREAD] = ours(args.binary, threads=["--threads", "1"])
    if args.stock and has_peer and workload not in workloads.STEPS:
        found |= {"burn-stock": ours(args.binary, "burn-stock"), "default": pyg("default")}
    return found


def measure(args: argparse.Namespace, workload: str) -> Outcome:
    """Alternates the variants, so that a slow spell of the machine does not fall on one of them."""
    outcome = Outcome()
    for _ in range(args.rounds):
        for variant, command in commands(args, workload).items():
            row = run(command, args.timeout)
            if row["status"] != "ok":
                outcome.statuses[variant] = row["status"]
                if outcome.is_skipped:
                    return outcome
                continue
            figures = Figures(row["min_ms"], row["peak_mib"], row["checksum"])
            outcome.variants[variant] = figures.best_of(outcome.variants.get(variant, figures))
            if variant == OURS and "work" in row:
                outcome.work = Work(**row["work"])
    checksums = {variant: figures.checksum for variant, figures in outcome.variants.items()}
    if len(set(checksums.values())) > 1:
        return Outcome(statuses={OURS: f"FAILED: the variants ran on different graphs: {checksums}"})
    return outcome

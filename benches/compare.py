"""Builds burn-gnn's benchmark, runs it and the baselines in turn on each workload, and prints a Markdown report."""

import argparse
import importlib.util
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from comparison import report, running, workloads
from comparison.results import OURS, Outcome, Results


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" ".join(workloads.ALL))
    parser.add_argument("--out", type=Path, metavar="DIR", help="write results.md, results.json and speed.svg here")
    parser.add_argument("--redraw", type=Path, metavar="FILE", help="report on a results.json, and run nothing")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder that holds web-NotreDame and FB15k-237")
    parser.add_argument("--binary", help="a build of ours; without it cargo makes one")
    system = parser.add_mutually_exclusive_group()
    system.add_argument("--system-allocator", action="store_true", help="also build and time ours on that allocator")
    system.add_argument("--system-binary", help="the same, from a build with the feature system-allocator")
    parser.add_argument("--other-binary", help="any second build of ours to time in the same run")
    parser.add_argument("--pyg-python", default=sys.executable, help="a Python with PyTorch Geometric")
    parser.add_argument("--dgl-python", help="a Python with DGL; without it the only baseline is hand-tuned PyTorch")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1, help="runs of each variant, of which the least counts")
    parser.add_argument("--timeout", type=float, help="seconds after which one run is given up")
    parser.add_argument("--stock", action="store_true", help="also run stock PyG and stock Burn")
    args = parser.parse_args()

    if unknown := [name for name in args.workloads if name not in workloads.ALL]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(workloads.ALL)}")
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if args.redraw and not args.redraw.is_file():
        parser.error(f"{args.redraw} is not a file")
    if args.out and not importlib.util.find_spec("matplotlib"):
        parser.error("the chart of --out needs matplotlib")
    builds = not args.redraw and (not args.binary or args.system_allocator)
    programs = [args.binary, args.system_binary, args.other_binary, args.pyg_python, args.dgl_python]
    programs += ["cargo"] if builds else []
    if absent := [program for program in programs if program and not shutil.which(program)]:
        parser.error(f"cannot run {absent[0]}")
    args.workloads = args.workloads or (workloads.ON_CPU if args.device == "cpu" else workloads.ON_GPU)
    return args


def interrupt(*_: object) -> None:
    # `timeout` signals both the process and its group.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def measure_all(args: argparse.Namespace, builds: Path) -> Results:
    """Keeps what has finished if it is interrupted."""
    features = [] if args.device == "cpu" else ["cuda"]
    if args.system_allocator:
        args.system_binary = running.build([*features, "system-allocator"], builds / "system-allocator")
    args.binary = args.binary or running.build(features, builds / "burn-gnn-benches")

    results = Results(running.hardware(args.device, args.threads))
    results.outcomes = {name: Outcome(statuses={OURS: "not reached"}) for name in args.workloads}
    signal.signal(signal.SIGTERM, interrupt)
    try:
        if args.device == "cpu":
            results.limits = running.measure_limits(args)
        for name in results.outcomes:
            outcome = results.outcomes[name] = running.measure(args, name)
            times = {variant: f"{report.milliseconds(figures.ms)} ms" for variant, figures in outcome.variants.items()}
            cells = (f"{variant} {text}" for variant, text in (outcome.statuses | times).items())
            print(f"{name}: {', '.join(cells)}", file=sys.stderr)
            if args.out:
                results.save(args.out / "results.json")
        # Again, since limits from a slow spell would flatter every share.
        if results.limits:
            results.limits = results.limits.best_of(running.measure_limits(args))
    except KeyboardInterrupt:
        print("interrupted; the report has what was finished", file=sys.stderr)
    return results


def is_incomplete(name: str, outcome: Outcome) -> bool:
    lacks_peer = name in workloads.NEEDS_PEER and not outcome.peer
    return not outcome.is_skipped and (OURS not in outcome.variants or lacks_peer)


def write(results: Results, folder: Path) -> None:
    # Here, so that a run without --out needs no matplotlib.
    from comparison import chart

    results.save(folder / "results.json")
    picture = "\n![Speed against the baseline](speed.svg)\n" if chart.draw(results, folder / "speed.svg") else ""
    (folder / "results.md").write_text(report.markdown(results) + picture)


def main() -> None:
    args = parse_args()
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as builds:
        results = Results.load(args.redraw) if args.redraw else measure_all(args, Path(builds))
    print(report.markdown(results), end="", flush=True)
    if args.out:
        write(results, args.out)
    if incomplete := [name for name, outcome in results.outcomes.items() if is_incomplete(name, outcome)]:
        sys.exit(f"no result for burn-gnn or for the baseline: {', '.join(incomplete)}")


if __name__ == "__main__":
    main()

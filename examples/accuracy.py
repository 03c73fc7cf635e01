"""Runs the examples and the command on public data sets over seeds, and prints their accuracy as a Markdown table."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NODES, GRAPHS, LINKS = "node_classification", "graph_classification", "link_prediction"
COMMAND = "burn-gnn train"
LASTFM = "--node-types user,artist --weight 3"


@dataclass
class Run:
    example: str
    data: str
    flags: str
    seeds: int
    figure: str = "test_accuracy"


RUNS = {
    "cora-gcn": Run(NODES, "cora", "--model gcn", 10),
    "cora-gat": Run(NODES, "cora", "--model gat", 10),
    "citeseer-gcn": Run(NODES, "citeseer", "--model gcn", 10),
    "citeseer-gat": Run(NODES, "citeseer", "--model gat", 10),
    "aifb": Run(NODES, "aifb", "--model rgcn", 10),
    "facebook-whole": Run(NODES, "facebook-page-page", "--label page_type --model sage", 3),
    "facebook-sampled": Run(NODES, "facebook-page-page", "--label page_type --fanout 10,10 --epochs 15", 3),
    "minesweeper-gcn": Run(NODES, "minesweeper", "--model gcn", 2, "test_roc_auc"),
    "minesweeper-sage": Run(NODES, "minesweeper", "--model sage", 2, "test_roc_auc"),
    "mutag": Run(GRAPHS, "MUTAG", "--model gin --folds 10", 3, "best_epoch_accuracy"),
    "proteins": Run(GRAPHS, "PROTEINS", "--model gin --codes-only --folds 10 --epochs 30", 1, "best_epoch_accuracy"),
    "fb15k-237": Run(LINKS, "FB15k-237", "--epochs 6", 2, "test_mrr"),
    "molhiv": Run(GRAPHS, "ogbg_molhiv", "--hidden 64 --batch-size 128 --learning-rate 0.002", 3, "test_roc_auc"),
    "f1": Run(COMMAND, "f1", "--schema ROOT/examples/f1.toml --labels f1-labels/driver-top3.csv", 5, "test_roc_auc"),
    "lastfm": Run(COMMAND, "lastfm/data1.txt.gz", f"--test lastfm/test1.txt.gz {LASTFM}", 3, "test_ndcg_at_20"),
    "college-messages": Run(COMMAND, "college-messages", "--time 3", 3, "test_average_precision"),
}


def measure(run: Run, args: argparse.Namespace, seed: int) -> float:
    examples = args.examples.resolve()
    flags = ["--data", run.data, *(flag.replace("ROOT", str(ROOT)) for flag in run.flags.split()), "--seed", str(seed)]
    with tempfile.TemporaryDirectory() as scratch:
        train = [examples.parent / "burn-gnn", "train", "--save", Path(scratch) / "model.bpk"]
        command = [*(train if run.example == COMMAND else [examples / run.example]), *flags, "--json"]
        done = subprocess.run(list(map(str, command)), cwd=args.data, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    last = done.stdout.splitlines()[-1]
    print(f"{run.data} {run.flags} --seed {seed}: {last}", file=sys.stderr)
    return float(json.loads(last)[run.figure])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The runs are {', '.join(RUNS)}.")
    parser.add_argument("data", type=Path, help="a folder with a folder for each data set")
    parser.add_argument("runs", nargs="*", metavar="RUN", default=list(RUNS))
    parser.add_argument("--seeds", type=int, help="how many seeds, from 0, in place of each run's own number")
    parser.add_argument("--examples", type=Path, default=ROOT / "target/release/examples", help="the built examples")
    args = parser.parse_args()
    if unknown := set(args.runs) - set(RUNS):
        parser.error(f"there is no run named {', '.join(sorted(unknown))}")

    print("| Command | Seeds | Figure | Percent |\n|---|--:|---|--:|")
    for run in (RUNS[name] for name in args.runs):
        values = [100 * measure(run, args, seed) for seed in range(args.seeds or run.seeds)]
        result = f"{statistics.mean(values):.1f} ± {statistics.pstdev(values):.1f}"
        print(f"| `{run.example} --data {run.data} {run.flags}` | {len(values)} | {run.figure} | {result} |", flush=True)


if __name__ == "__main__":
    main()

"""Runs the examples of long and large runs at full size, and prints their figures as a Markdown table."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ("sgc", "gat", "cgconv")
COMMANDS = [
    *(f"changing_batches --layer {layer}" for layer in LAYERS),
    *(f"changing_batches --layer {layer} --mode inference" for layer in LAYERS),
    "changing_batches --layer cgconv --mode input-gradient",
    "rgcn_link_prediction",
    "temporal_convolution",
    "relational_attention --precision f32",
    "relational_attention --precision f16",
    "pairwise_similarity",
]
COLUMNS = {
    "first_loss": ("First loss", 3),
    "last_loss": ("Last loss", 3),
    "peak_mib": ("Peak MiB", 1),
    "reserved_mib": ("Reserved MiB", 1),
    "live_growth_mib": ("Live growth MiB", 2),
    "step_ms": ("Step ms", 1),
    "step_time_ratio": ("Step time ratio", 2),
}


def measure(command: str, folder: Path, flags: list[str]) -> dict[str, float]:
    name, *own_flags = command.split()
    done = subprocess.run([folder / name, *own_flags, *flags, "--json"], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    for line in done.stderr.splitlines():
        if line.startswith("warning:"):
            print(f"{command}: {line}", file=sys.stderr)
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as --device, go to each example.")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the commands that contain this")
    parser.add_argument("--examples", type=Path, default=ROOT / "target/release/examples", help="the built examples")
    args, flags = parser.parse_known_args()
    commands = [command for command in COMMANDS if args.only in command]
    if not commands:
        parser.error(f"no command contains {args.only!r}")
    if missing := [name for name in {command.split()[0] for command in commands} if not (args.examples / name).exists()]:
        parser.error(f"{args.examples} has no {min(missing)}; run `cargo build --release --examples`")

    print(f"| Command | {' | '.join(title for title, _ in COLUMNS.values())} |\n|---|{'--:|' * len(COLUMNS)}")
    for command in commands:
        figures = measure(command, args.examples, flags)
        cells = (f"{figures[key]:.{digits}f}" for key, (_, digits) in COLUMNS.items())
        print(f"| `{command}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

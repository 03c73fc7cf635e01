"""PyTorch Geometric on the further workloads of ../README.md, by the method of pyg_bench.py. Prints JSON."""

import argparse
import gzip
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyg_bench
import pyg_workloads
import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from pyg_steps import STEPS
from pyg_workloads import ARXIV, Case, Graph, checksum, layer, op, rgcn
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Listed(Graph):
    """A graph with given edges, which shrinks by keeping the first."""

    edges: Tensor

    def build(self, shrink: int) -> tuple[int, Tensor]:
        return self.nodes, self.edges[:, : self.drawn // shrink]


def listed(nodes: int, edges: Tensor) -> Listed:
    return Listed(nodes, edges.size(1), edges=edges.contiguous())


def symmetrised(edges: Tensor) -> Tensor:
    return torch.cat([edges, edges.flip(0)], 1)


def gcn_notredame(data: Path, shrink: int) -> Case:
    rows = np.loadtxt(data / "web-NotreDame/web-NotreDame.txt.gz", dtype=np.int64)
    return layer(gnn.GCNConv, listed(int(rows.max()) + 1, torch.as_tensor(rows).t()), 128, shrink)


def read_triples(folder: Path, split: str) -> list[list[str]]:
    plain = folder / f"{split}.txt"
    content = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{split}.txt.gz").read_bytes())
    return [line.split() for line in content.decode().splitlines()]


def rgcn_fb15k(data: Path, shrink: int) -> Case:
    train, valid, test = (read_triples(data / "FB15k-237", split) for split in ("train", "valid", "test"))
    # Numbered as burn-gnn's reader does: entities as they first appear, and relations by name.
    triples = train + valid + test
    ends = dict.fromkeys(end for head, _, tail in triples for end in (head, tail))
    entities = {name: number for number, name in enumerate(ends)}
    relations = {name: number for number, name in enumerate(sorted({name for _, name, _ in triples}))}
    edges = torch.tensor([(entities[head], entities[tail]) for head, _, tail in train]).t()
    types = torch.tensor([relations[name] for _, name, _ in train])
    # `rgcn` would draw the types.
    with patch.object(pyg_workloads, "edge_types", lambda count, *_, **__: types[:count]):
        return rgcn(listed(len(entities), edges), len(relations), 100, 30, shrink)


def star(shrink: int) -> Case:
    leaves = torch.arange(1, 1_000_000 // shrink + 1)
    edges = symmetrised(torch.stack([leaves, torch.zeros_like(leaves)]))
    return op("sum", listed(len(leaves) + 1, edges), 32, 1)


def gin_molecule(shrink: int) -> Case:
    atoms, widths = 25, [9, 64, 64, 64]
    bonds = [*pairwise(range(atoms)), (0, 5), (9, 14), (18, 23)]
    x, edges = torch.randn(atoms, widths[0]), symmetrised(torch.tensor(bonds).t())
    maps = [(torch.nn.Linear(i, o), torch.nn.Linear(o, o)) for i, o in pairwise(widths)]
    convs = [gnn.GINConv(torch.nn.Sequential(first, torch.nn.ReLU(), second)) for first, second in maps]
    head, one = torch.nn.Linear(widths[-1], 12), torch.ones(())
    parameters = [[(linear.weight, linear.bias) for linear in pair] for pair in maps]

    def default() -> Tensor:
        with torch.no_grad():
            h = x
            for conv in convs:
                h = conv(h, edges).relu()
            return head(gnn.global_add_pool(h, None))

    def best() -> Tensor:
        with torch.inference_mode():
            h, adjacency = x, torch.eye(atoms).index_put_((edges[1], edges[0]), one, accumulate=True)
            for pair in parameters:
                h = adjacency @ h
                for weight, bias in pair:
                    h = F.linear(h, weight, bias).relu_()
            return F.linear(h.sum(0, keepdim=True), head.weight, head.bias)

    return Case(default, best, [], (), checksum(edges))


ON_DATA = {"gcn_notredame": gcn_notredame, "rgcn_fb15k": rgcn_fb15k}
GENERATED: dict[str, Callable[[int], Case]] = {
    **{f"spmm_{width}": partial(op, "sum", ARXIV, width) for width in (1, 7, 16, 40, 100)},
    "spmm_512": partial(op, "sum", Graph(ARXIV.nodes // 4, ARXIV.drawn // 4, symmetric=True), 512),
    "star": star,
    "gin_molecule": gin_molecule,
    **STEPS,
}


def spawn(name: str, variant: str) -> pyg_bench.Result:
    huge_pages = {"THP_MEM_ALLOC_ENABLE": "1"} if variant == "best" else {}
    command = [sys.executable, __file__, *sys.argv[1:], "--child", name, variant]
    done = subprocess.run(command, env=huge_pages | os.environ, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        return {"status": f"FAILED: exit {done.returncode}"}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def main() -> int:
    names = [*ON_DATA, *GENERATED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" ".join(names))
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder that holds web-NotreDame and FB15k-237")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=5, help="least number of timed steps")
    parser.add_argument("--variant", choices=["default", "best"], help="run only this variant")
    parser.add_argument("--cap-gib", type=float, default=12, help="memory limit of a CPU run")
    parser.add_argument("--check", action="store_true", help="compare best with default, untimed")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    parser.set_defaults(compile=False)
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in names]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(names)}")
    if args.child:
        pyg_workloads.WORKLOADS.update(GENERATED)
        pyg_workloads.WORKLOADS.update({name: partial(build, args.data) for name, build in ON_DATA.items()})
        print(json.dumps(pyg_bench.child(args.child[0], args.child[1], args)))
        return 0

    failed = False
    variants = ["check"] if args.check else [args.variant] if args.variant else ["default", "best"]
    for name in args.workloads or names:
        for variant in variants:
            result: pyg_bench.Result
            if name in ON_DATA and not args.data:
                result = {"status": "skipped: needs `--data DIR`"}
            elif name in STEPS and args.check:
                result = {"status": "skipped: `best` is `default`"}
            else:
                result = spawn(name, variant)
            failed |= result["status"].startswith("FAILED")
            print(json.dumps({"workload": name, "variant": variant} | result), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""Cases for what builds or changes a graph: neighbour search, random-walk encodings and edge dropout.

`AddRandomWalkPE` and `dropout_edge` are PyG's own. Its `knn_graph` and `radius_graph` need the compiled pyg-lib
0.6, which is not on PyPI, so those cases come from SciPy's `cKDTree` under PyG's conventions: row 0 is the
neighbour and row 1 the centre, and with `loop` a node is one of its own `k`. `neighbor_list` is ASE's, for periodic
cells. The edges of all three are sorted by centre, neighbour and shift.
"""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch_geometric as pyg
from ase.neighborlist import primitive_neighbor_list
from generate import Edges, Json, Tensors, as_index, messy_edges, uniform
from scipy.spatial import cKDTree
from torch import Tensor

DENSE_NODES = 2000  # Up to here AddRandomWalkPE counts a duplicate edge once, but twice in the degree.
BATCH = [40, 0, 3, 1, 30]

# The tensors, the arguments, the kind of graph, and the number of nodes.
Drawn = tuple[Tensors, Json, str, int]


def random_walk(rng: random.Random, graph: str, steps: int, weighted: bool = False) -> Drawn:
    n = rng.randint(12, 30)
    edges = [] if graph == "empty" else messy_edges(rng, n, repeat_loop=True)
    if graph == "undirected":
        edges += [(b, a) for a, b in edges]
    if graph != "messy":
        edges = list(dict.fromkeys(edges))
    inputs = {"edge_index": as_index(edges)}
    if weighted:
        inputs["edge_weight"] = uniform((len(edges),), 0.25, 1.5)
    # Isolated nodes send a graph with duplicates down the sparse path, which counts them all.
    data = pyg.data.Data(**inputs, num_nodes=DENSE_NODES + 1 if graph == "messy" else n)
    out = pyg.transforms.AddRandomWalkPE(steps)(data).random_walk_pe[:n]
    return {f"in.{name}": value for name, value in inputs.items()} | {"out": out}, {"walk_length": steps}, graph, n


def point_cloud(_: random.Random, counts: list[int], dims: int, **config: Any) -> Drawn:
    """A k-nearest-neighbour graph if `config` has `k`, and a radius graph if it has `r`."""
    pos = uniform((sum(counts), dims))
    edges: Edges = []
    start = 0
    for part in torch.split(pos.double(), counts):
        tree = cKDTree(part.numpy())
        for centre, point in enumerate(part.numpy()):
            if "k" in config:
                k = min(config["k"] + (not config["loop"]), len(part))
                found = tree.query(point, list(range(1, k + 1)))[1]
            else:
                found = tree.query_ball_point(point, config["r"])
            edges += [(start + int(j), start + centre) for j in sorted(found) if config["loop"] or j != centre]
        start += len(part)
    edge_index = as_index(edges)
    vectors = pos.double()[edge_index[0]] - pos.double()[edge_index[1]]
    tensors = {"in.pos": pos, "out.edge_index": edge_index, "out": vectors.norm(dim=1)}
    if len(counts) > 1:
        tensors["in.batch"] = torch.repeat_interleave(torch.tensor(counts))
    return tensors, config, "batch" if len(counts) > 1 else "none", len(pos)


def crystal(_: random.Random, n: int, cutoff: float, pbc: list[bool]) -> Drawn:
    """A triclinic cell about 2 wide, with positions up to two cells outside it."""
    cell, pos = 2 * torch.eye(3) + uniform((3, 3), -0.6, 0.6), uniform((n, 3), -4.0, 4.0)
    search: Callable[..., Any] = primitive_neighbor_list  # ASE has no annotations.
    found = search("ijSDd", pbc, cell.double().numpy(), pos.double().numpy(), cutoff)
    centres, neighbours, shifts, vectors, distances = (torch.from_numpy(part) for part in found)
    keys = torch.column_stack([centres, neighbours, shifts]).tolist()
    order = torch.tensor(sorted(range(len(keys)), key=keys.__getitem__))
    tensors = {
        "in.pos": pos,
        "in.cell": cell,
        "in.pbc": torch.tensor(pbc).long(),
        "out.edge_index": torch.stack([neighbours, centres]).long()[:, order],
        "out.shifts": shifts.long()[order],
        "out.vectors": vectors[order],
        "out": distances[order],
    }
    return tensors, {"cutoff": cutoff}, "none", n


def dropout(rng: random.Random, undirected: bool, training: bool = True) -> Drawn:
    """So few edges that another generator soon draws the same mask. Undirected, it is set only where source < target."""
    n = 6
    edges = rng.sample([(a, b) for a in range(n) for b in range(a)], 4)
    edges += [(b, a) for a, b in edges] if undirected else [(2, 2)]
    edge_index = as_index(rng.sample(edges, len(edges)))
    config = {"p": 0.5, "force_undirected": undirected, "training": training}
    while True:
        out, kept = pyg.utils.dropout_edge(edge_index, **config)
        if not training or 0 < out.size(1) < len(edges):
            break
    mask: Tensor = torch.zeros(len(edges), dtype=torch.int64)
    mask[kept] = 1
    return {"in.edge_index": edge_index, "out.mask": mask, "out.edge_index": out}, config, "small", n


TABLE: dict[str, dict[str, Callable[[random.Random], Drawn]]] = {
    "AddRandomWalkPE": {
        "directed": partial(random_walk, graph="directed", steps=7),
        "undirected": partial(random_walk, graph="undirected", steps=16),
        "weighted": partial(random_walk, graph="undirected", steps=6, weighted=True),
        "duplicates": partial(random_walk, graph="messy", steps=5),
        "empty": partial(random_walk, graph="empty", steps=3),
    },
    "knn_graph": {
        "default": partial(point_cloud, counts=[90], dims=3, k=5, loop=False),
        "batch_loop": partial(point_cloud, counts=BATCH, dims=2, k=4, loop=True),
        "wide": partial(point_cloud, counts=BATCH, dims=64, k=3, loop=False),
    },
    "radius_graph": {
        "default": partial(point_cloud, counts=[90], dims=3, r=0.5, loop=False),
        "batch_loop": partial(point_cloud, counts=BATCH, dims=2, r=0.375, loop=True),
    },
    "neighbor_list": {
        "bulk": partial(crystal, n=30, cutoff=0.75, pbc=[True, True, True]),
        "beyond_the_cell": partial(crystal, n=2, cutoff=4.0, pbc=[True, True, True]),
        "slab": partial(crystal, n=8, cutoff=2.75, pbc=[True, False, True]),
    },
    "dropout_edge": {
        "directed": partial(dropout, undirected=False),
        "undirected": partial(dropout, undirected=True),
        "evaluation": partial(dropout, undirected=False, training=False),
    },
}


def draw_cases(seed: int) -> Iterator[tuple[str, str, Tensors, dict[str, str]]]:
    """The layer, name, tensors and metadata of each case."""
    for layer, cases in TABLE.items():
        for name, draw in cases.items():
            rng = random.Random(f"{seed}/{layer}/{name}")
            torch.manual_seed(rng.getrandbits(63))
            tensors, config, graph, num_nodes = draw(rng)
            metadata = {
                "layer": layer,
                "config": json.dumps(config),
                "call": "{}",
                "graph": graph,
                "num_nodes": str(num_nodes),
                "quirk": "",
                "seed": str(seed),
                "pyg": pyg.__version__,
                "torch": torch.__version__.split("+")[0],
            }
            yield layer, name, tensors, metadata

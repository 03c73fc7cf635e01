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


def two_sets(rng: random.Random, **config: float) -> Drawn:
    """The neighbours of each target among the sources of its graph, sorted by target and then by source."""
    counts = {"": [30, 0, 2, 25], "_dst": [6, 3, 4, 0]}
    tensors = {f"in.pos{end}": torch.rand(sum(sizes), 3) for end, sizes in counts.items()}
    tensors |= {f"in.batch{end}": torch.repeat_interleave(torch.tensor(sizes)) for end, sizes in counts.items()}
    distances = torch.cdist(tensors["in.pos_dst"].double(), tensors["in.pos"].double())
    distances[tensors["in.batch_dst"][:, None] != tensors["in.batch"]] = torch.inf
    if "k" in config:
        is_near = (distances.argsort(1).argsort(1) < config["k"]) & distances.isfinite()
    else:
        is_near = distances < config["r"]
    return tensors | {"out.edge_index": is_near.nonzero().T.flip(0), "out": distances[is_near]}, config, "points", 57


def farthest(rng: random.Random, ratio: float) -> Drawn:
    """Farthest-point sampling by its definition, from each graph's first point."""
    counts = [21, 0, 1, 14]
    positions, picked = torch.rand(sum(counts), 3), []
    for graph, points in enumerate(positions.double().split(counts)):
        own = [0] if len(points) else []
        while len(own) < ratio * len(points):
            own.append(int(torch.cdist(points, points[own]).amin(1).argmax()))
        picked += [sum(counts[:graph]) + point for point in own]
    batch = torch.repeat_interleave(torch.tensor(counts))
    return {"in.pos": positions, "in.batch": batch, "out": torch.tensor(picked)}, {"ratio": ratio}, "points", sum(counts)


def metapath(rng: random.Random, path: list[str]) -> Drawn:
    """A path through the node types a and b, whose relations are named after their ends."""
    data, counts = pyg.data.HeteroData(), {"a": 9, "b": 6}
    for kind, count in counts.items():
        data[kind].num_nodes = count
    tensors = {}
    for name in ("aa", "ab", "ba"):
        pairs = rng.sample([(i, j) for i in range(counts[name[0]]) for j in range(counts[name[1]])], 12)
        data[name[0], name, name[1]].edge_index = tensors[f"in.edge_index.{name}"] = as_index(pairs).contiguous()
    added = pyg.transforms.AddMetaPaths([[(name[0], name, name[1]) for name in path]], weighted=True)(data)["metapath_0"]
    edge_index, paths = pyg.utils.sort_edge_index(added.edge_index, added.edge_weight)
    tensors |= {"out.edge_index": edge_index, "out": paths}
    return tensors, {"path": path, "counts": counts}, "hetero", sum(counts.values())


def linear_probe(rng: random.Random) -> Drawn:
    """The test loss of a logistic regression with C=1, fitted to convergence on the first half of the rows."""
    rows, width, classes = 120, 6, 3
    labels = torch.randint(classes, (rows,))
    x = 40 * (torch.randn(rows, width) + torch.randn(classes, width)[labels] / 2) + 100
    train, test = slice(rows // 2), slice(rows // 2, None)
    centered = x.double() - x[train].double().mean(0)
    scaled = centered / centered[train].square().mean().sqrt()
    linear = torch.nn.Linear(width, classes).double()
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=500, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(linear(scaled[train]), labels[train], reduction="sum")
        loss = loss + linear.weight.square().sum() / 2
        loss.backward()
        return loss

    optimizer.step(objective)
    loss = torch.nn.functional.cross_entropy(linear(scaled[test]), labels[test])
    return {"in.x": x, "in.y": labels, "out": loss[None]}, {"classes": classes}, "none", rows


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
    "two_sets": {"knn": partial(two_sets, k=3), "radius": partial(two_sets, r=0.5)},
    "fps": {"third": partial(farthest, ratio=0.3), "all": partial(farthest, ratio=1.0)},
    "AddMetaPaths": {"two": partial(metapath, path=["ab", "ba"]), "three": partial(metapath, path=["ba", "aa", "aa"])},
    "linear_probe": {"default": linear_probe},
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

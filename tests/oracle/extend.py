"""Write the second set of conformance cases: more layers, whole models, training mode and graph builders.

Usage: extend.py OUT_DIR [--seed N]. README.md describes the file format.
"""

from collections.abc import Iterator
from typing import Any

import forces
import objectives
import structure
import torch_geometric as pyg
from generate import (
    BI,
    IO,
    NUM_RELATIONS,
    PAIR,
    A,
    E,
    Json,
    M,
    N,
    R,
    Shapes,
    Table,
    W,
    Written,
    X,
    case,
    draw_table,
    main,
    nn,
)
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ReLU, Sequential
from torch_geometric.nn.models import schnet


def mlp(*channels: int, plain_last: bool = True) -> Json:
    return {"module": "MLP", "channels": channels, "plain_last": plain_last}


def normed(*channels: int) -> Json:
    return {"module": "Sequential(Linear, BatchNorm1d, ReLU, Linear)", "channels": channels}


POS: Shapes = {"pos": (N, 3)}
X6: Shapes = {"x": (N, 6)}
NARROWING: Json = {"in_channels": 5, "out_channels": 3}
PER_NODE: Json = {"norm": "layer_norm", "norm_kwargs": {"mode": "node"}}
SAGE: Json = {"layer": "SAGEConv", "config": {"in_channels": 6, "out_channels": 6}}
GINE: Json = {"layer": "GINEConv", "config": {"nn": nn(6, 9, 6), "edge_dim": 3}}
FILTER = [case("default", X | W), case("empty", X | W, "empty")]  # The weights are the distances.
STACK = [
    case("plain", X, out_channels=4),
    case("one_layer", X, num_layers=1),
    case("batch_norm_cat", X, norm="batch_norm", jk="cat", out_channels=4),
    case("training", X, num_layers=2, norm="batch_norm", jk="last", training=True),
    case("layer_norm_max", X, **PER_NODE, jk="max", act="tanh"),
    case("lstm", X, jk="lstm", out_channels=4),
    case("empty", X, "empty"),
    case("gelu_first", X, act="gelu", act_first=True, norm="batch_norm", norm_kwargs={"eps": 0.01}),
    case("silu_instance_norm", X, "batch", act="silu", norm="instance_norm", norm_kwargs={"eps": 0.1}),
    case("softplus_graph_norm", X, "batch", act="softplus", norm="graph_norm", norm_kwargs={"eps": 0.1}),
    case("plain_batch_norm", X, num_layers=2, norm="batch_norm", norm_kwargs={"affine": False}, training=True),
    case("plain_layer_norm", X, norm="layer_norm", norm_kwargs={"mode": "node", "affine": False, "eps": 0.01}),
]
# PyG's GIN shares one PReLU with its MLPs, and its MLPs get no `batch`, without which LayerNorm has another formula.
WITHOUT_MLPS = [
    case("prelu", X, act="prelu"),
    case("graph_layer_norm", X, "batch", norm="layer_norm", act="prelu", act_first=True),
]
BY_GRAPH = ("InstanceNorm", "LayerNorm", "MultiAggregation")
AGGREGATORS = ["mean", "max", "std", "sum", "min", "var"]
SIZES: Json = {"in_channels": 5, "hidden_channels": 6, "num_layers": 3}

TABLE: Table = {
    "ARMAConv": (IO, [
        case("default", X),
        case("stacks_weighted", X | W, num_stacks=2, num_layers=3),
        case("shared", X, num_stacks=3, num_layers=3, shared_weights=True, act=None, bias=False),
        case("empty", X, "empty", num_layers=2),
    ]),
    "FiLMConv": (IO, [
        case("default", X),
        case("relations", X | R, num_relations=NUM_RELATIONS),
        case("network_max", X, nn=nn(5, 9, 14), aggr="max", act=None),
        case("bipartite", PAIR | R, **BI, num_relations=NUM_RELATIONS, aggr="sum"),
        case("empty", X | R, "empty", num_relations=NUM_RELATIONS),
    ]),
    "GMMConv": (IO | {"dim": 3, "kernel_size": 4}, [
        case("default", X | A),
        case("separate", X | A, separate_gaussians=True, aggr="sum", bias=False),
        case("max", X | A, aggr="max"),
        case("bipartite", PAIR | A, **BI),
        case("empty", X | A, "empty"),
    ]),
    "PointNetConv": ({"local_nn": nn(8, 9, 7)}, [
        case("default", X | POS),
        case("positions_only", POS, local_nn=nn(3, 9, 7), global_nn=nn(7, 4), aggr="mean"),
        case("mlp", X | POS, local_nn=mlp(8, 9, 7), global_nn=mlp(7, 6, 4, plain_last=False)),
        case("training", X | POS, local_nn=mlp(8, 9, 7, plain_last=False), training=True),
        case("bipartite", X | POS | {"pos_dst": (M, 3)}, "bipartite", add_self_loops=False),
        case("empty", X | POS, "empty", add_self_loops=False),
    ]),
    "CFConv": (IO | {"num_filters": 9, "num_gaussians": 6, "cutoff": 2.0}, FILTER),
    "InteractionBlock": ({"hidden_channels": 5, "num_filters": 9, "num_gaussians": 6, "cutoff": 2.0}, FILTER),
    "GPSConv": ({"channels": 6, "conv": SAGE, "heads": 2}, [
        case("batch", X6, "batch"),
        case("training", X6, "batch", training=True),
        case("edge_features", X6 | A, "batch", conv=GINE, heads=3, **PER_NODE),
        case("single", X6, heads=1, norm=None),
        case("empty", X6, "empty"),
    ]),
    "JumpingKnowledge": ({"channels": 5, "num_layers": 3}, [
        case(mode, {"xs": (3, N, 5)}, "none", mode=mode) for mode in ("cat", "max", "lstm")
    ]),
    "GCN": (SIZES, [*STACK, *WITHOUT_MLPS, case("weighted", X | W)]),
    "GraphSAGE": (SIZES, [*STACK, *WITHOUT_MLPS]),
    "GIN": (SIZES, STACK),
    "GAT": (SIZES | {"heads": 2}, STACK),
    "MLP": ({"channel_list": [5, 9, 6, 4]}, [
        case("prelu_first", X, "none", act="prelu", act_first=True, plain_last=False),
        case("instance_norm", X, "none", act="gelu", norm="instance_norm", norm_kwargs={"affine": True}),
    ]),
    "InstanceNorm": ({"in_channels": 5}, [case("batch", X, "batch"), case("affine", X, "batch", affine=True, eps=0.1)]),
    "LayerNorm": ({"in_channels": 5}, [case("batch", X, "batch"), case("plain", X, "batch", affine=False, eps=0.1)]),
    "MultiAggregation": ({"aggrs": AGGREGATORS}, [case("batch", X, "batch")]),
    "SAGEConv": (IO | {"aggr": AGGREGATORS}, [
        case("several", X),
        case("several_bipartite", PAIR, **BI, aggr=["std", "mean"], project=True),
        case("several_empty", X, "empty"),
    ]),
    "ChebConv": (NARROWING, [
        case("narrowing", X | W, K=5),
        case("narrowing_rw", X, K=2, normalization="rw"),
        case("narrowing_unnormalized", X, K=3, normalization=None),
    ]),
    "TAGConv": (NARROWING, [case("narrowing", X | W)]),
    "GENConv": (IO | {"norm": None}, [
        case("power", X, aggr="powermean", p=2.0),
        case("power_one", X, aggr="powermean"),
        case("learn_p", X | A, aggr="powermean", learn_p=True, edge_dim=3),
        case("max", X | {"edge_attr": (E, 7)}, aggr="max", edge_dim=7, num_layers=1),
    ]),
    "CGConv": ({"channels": 5}, [case("batch_norm", X, batch_norm=True)]),
    "EdgeConv": ({}, [case("training", X, nn=normed(10, 9, 7), training=True)]),
    "NNConv": (IO, [case("training", X | A, nn=normed(3, 9, 35), training=True)]),
    "AttentionalAggregation": ({}, [case("mlp", X, "batch", gate_nn=mlp(5, 9, 1), nn=mlp(5, 3, 7))]),
}  # fmt: skip


def network(spec: Json) -> Module:
    a, b, *rest = spec["channels"]
    if spec["module"] == "MLP":
        made: Module = pyg.nn.MLP([a, b, *rest], plain_last=spec["plain_last"])
        return made
    norms = [BatchNorm1d(b)] if "BatchNorm1d" in spec["module"] else []
    return Sequential(Linear(a, b), *norms, ReLU(), Linear(b, rest[0])) if rest else Linear(a, b)


class Adapted(Module):
    """A layer whose `forward` takes a case's inputs by name, with the same state dict."""

    def __init__(self, layer: Module, kind: str, config: Json) -> None:
        super().__init__()
        self._modules, self._parameters = layer._modules, layer._parameters
        self.layer, self.kind, self.config = [layer], kind, config

    def forward(self, **inputs: Tensor) -> Any:
        [layer], x, edge_index = self.layer, inputs.get("x"), inputs.get("edge_index")
        if self.kind == "JumpingKnowledge":
            return layer(list(inputs["xs"]))
        if self.kind == "PointNetConv":
            return layer(x, (inputs["pos"], inputs.get("pos_dst", inputs["pos"])), edge_index)
        if self.kind in BY_GRAPH:
            return layer(x, inputs["batch"])
        distances = inputs["edge_weight"]
        expansion = schnet.GaussianSmearing(0.0, self.config["cutoff"], self.config["num_gaussians"])
        return layer(x, edge_index, distances, expansion(distances))


def build(layer: str, config: Json) -> Module:
    kwargs = {key: network(value) if key.endswith("nn") else value for key, value in config.items()}
    if layer == "GPSConv":
        kwargs["conv"] = build(config["conv"]["layer"], config["conv"]["config"])
    if layer == "CFConv":
        width = config["num_filters"]
        kwargs["nn"] = schnet.InteractionBlock(width, kwargs.pop("num_gaussians"), width, config["cutoff"]).mlp
    module: Module = getattr(schnet if layer in ("CFConv", "InteractionBlock") else pyg.nn, layer)(**kwargs)
    is_adapted = layer in ("CFConv", "InteractionBlock", "JumpingKnowledge", "PointNetConv", *BY_GRAPH)
    return Adapted(module, layer, config) if is_adapted else module


def draw(seed: int) -> Iterator[Written]:
    yield from draw_table(TABLE, build, seed)
    yield from structure.draw_cases(seed)
    yield from objectives.draw_cases(seed)
    yield from forces.draw_cases(seed)


if __name__ == "__main__":
    main(__doc__, draw)

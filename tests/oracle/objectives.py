"""Cases of dense batches and their pooling, and of models that learn without labels."""

from collections.abc import Iterator

import torch
import torch_geometric as pyg
from generate import IO, Json, N, Table, W, Written, X, case, draw_table
from torch import Tensor
from torch.nn import Module
from torch_geometric.utils import to_dense_adj, to_dense_batch

CLUSTERS = X | W | {"s": (N, 3)}
# MinCut gives NaN for a graph without edges, so its cases merge the batch's graphs by this table.
MERGED: Json = {"merged": [0, 0, 1, 1, 2]}

TABLE: Table = {
    "to_dense": ({}, [case("batch", X | W, "batch"), case("single", X | W)]),
    "DenseGCNConv": (IO, [case("batch", X | W, "batch"), case("no_loops", X | W, bias=False, call={"add_loop": False})]),
    "DenseSAGEConv": (IO, [case("batch", X | W, "batch"), case("normalize", X, "batch", normalize=True)]),
    "DenseGraphConv": (IO, [case("batch", X | W, "batch"), case("empty", X, "empty")]),
    "dense_diff_pool": ({}, [case("batch", CLUSTERS, "batch"), case("single", CLUSTERS)]),
    "dense_mincut_pool": ({}, [case("batch", CLUSTERS, "batch", **MERGED), case("single", CLUSTERS)]),
    "GAE": ({"in_channels": 5, "out_channels": 4}, [case("default", X)]),
    "VGAE": ({"in_channels": 5, "out_channels": 6}, [case("default", X)]),
    "DeepGraphInfomax": ({"in_channels": 5, "out_channels": 4}, [case("default", X | {"corrupted": (N, 5)})]),
}  # fmt: skip


class Dense(Module):
    """A dense layer or function on a sparse batch. Several results are flattened and concatenated."""

    def __init__(self, kind: str, config: Json) -> None:
        super().__init__()
        self.kind, self.config = kind, config
        self.layer = [getattr(pyg.nn, kind)(**config)] if kind.endswith("Conv") else []
        for layer in self.layer:
            self._modules, self._parameters = layer._modules, layer._parameters

    def forward(self, x: Tensor, edge_index: Tensor, add_loop: bool | None = None, **inputs: Tensor) -> Tensor:
        batch = inputs.get("batch", torch.zeros(len(x), dtype=torch.int64))
        if "merged" in self.config:
            batch = torch.tensor(self.config["merged"])[batch]
        adjacency = to_dense_adj(edge_index, batch, inputs.get("edge_weight")).to(x.dtype)
        padded, mask = to_dense_batch(x, batch)
        if self.layer:
            options = {} if add_loop is None else {"add_loop": add_loop}
            output: Tensor = self.layer[0](padded, adjacency, mask, **options)
            return output
        if self.kind == "to_dense":
            results = (padded, adjacency, mask.to(x.dtype))
        else:
            results = getattr(pyg.nn, self.kind)(padded, adjacency, to_dense_batch(inputs["s"], batch)[0], mask)
        return torch.cat([result.flatten() for result in results])


class Halves(pyg.nn.GCNConv):
    """A variational encoder: the first half of its output is the mean, and the second the log deviation."""

    def forward(self, x: Tensor, edge_index: Tensor) -> tuple[Tensor, ...]:
        return tuple(super().forward(x, edge_index).chunk(2, dim=1))


class Objective(Module):
    """A model's loss in evaluation mode. The negative sample of an edge has the next node as its source."""

    def __init__(self, kind: str, config: Json) -> None:
        super().__init__()
        encoder = (Halves if kind == "VGAE" else pyg.nn.GCNConv)(**config)
        if kind == "DeepGraphInfomax":
            model = pyg.nn.DeepGraphInfomax(config["out_channels"], encoder, summary=None, corruption=None)
        else:
            model = getattr(pyg.nn, kind)(encoder)
        self._modules, self._parameters = model._modules, model._parameters
        self.kind, self.model = kind, [model.eval()]

    def forward(self, x: Tensor, edge_index: Tensor, corrupted: Tensor | None = None) -> Tensor:
        [model] = self.model
        if self.kind == "DeepGraphInfomax":
            real = model.encoder(x, edge_index)
            loss: Tensor = model.loss(real, model.encoder(corrupted, edge_index), real.mean(0).sigmoid())
            return loss[None]
        negatives = torch.stack([(edge_index[0] + 1) % len(x), edge_index[1]])
        loss = model.recon_loss(model.encode(x, edge_index), edge_index, negatives)
        if self.kind == "VGAE":
            loss = loss + model.kl_loss() / len(x)
        return loss[None]


def build(layer: str, config: Json) -> Module:
    return Dense(layer, config) if "dense" in layer.lower() else Objective(layer, config)


def draw_cases(seed: int) -> Iterator[Written]:
    return draw_table(TABLE, build, seed)

"""PyTorch Geometric on closures, batches, a large model and bf16, which pyg_further.py runs.

These are written as PyG's users write them, so `best` is the same code as `default`.
"""

from collections.abc import Callable
from itertools import cycle, pairwise

import torch
import torch.nn.functional as F
import torch_geometric.nn as gnn
from pyg_kernels import operator
from pyg_workloads import ARXIV, Case, Graph, checksum, draws, leaf
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock

PRODUCTS = Graph(2_449_029, 61_859_140, symmetric=True)


def band(nodes: int, degree: int) -> Tensor:
    """Each node receives from the `degree` nodes after it."""
    targets, steps = torch.cartesian_prod(torch.arange(nodes), torch.arange(1, degree + 1)).t()
    return torch.stack([(targets + steps) % nodes, targets])


def on_nodes(module: nn.Module, x: Tensor, edges: Tensor, forward: Callable[[], Tensor]) -> Case:
    return Case(forward, forward, [x, *module.parameters()], tuple(x.shape), checksum(edges))


def trained(model: nn.Module, edges: Tensor, loss: Callable[[], Tensor]) -> Case:
    return Case(loss, loss, list(model.parameters()), (), checksum(edges), adam=True)


def edgeconv(shrink: int) -> Case:
    nodes, edges = ARXIV.build(shrink)
    x, conv = leaf(nodes, 64), gnn.EdgeConv(gnn.MLP([128, 64, 64], norm=None))
    return on_nodes(conv, x, edges, lambda: conv(x, edges))


def fagcn(shrink: int) -> Case:
    nodes, edges = ARXIV.build(shrink)
    x, gate, (sources, targets) = leaf(nodes, 64), nn.Linear(128, 1), edges
    scales = targets.bincount(minlength=nodes).clamp(min=1).rsqrt().unsqueeze(1)

    def forward() -> Tensor:
        sent, own = x.index_select(0, sources), x.index_select(0, targets)
        weights = gate(torch.cat([own, sent], 1)).tanh() * scales[sources] * scales[targets]
        return torch.zeros_like(x).index_add_(0, targets, sent * weights)

    return on_nodes(gate, x, edges, forward)


def pna(shrink: int) -> Case:
    nodes, edges = ARXIV.build(shrink)
    aggregators, scalers = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
    x, conv = leaf(nodes, 64), gnn.PNAConv(64, 64, aggregators, scalers, deg=torch.ones(30))
    return on_nodes(conv, x, edges, lambda: conv(x, edges))


def schnet(shrink: int) -> Case:
    nodes, cutoff = 20_000 // shrink, 5.0
    x, edges = leaf(nodes, 128), band(nodes, 30)
    lengths = torch.empty(edges.size(1)).uniform_(0.5, cutoff)
    block, gaussians = InteractionBlock(128, 50, 128, cutoff), GaussianSmearing(0, cutoff, 50)
    return on_nodes(block, x, edges, lambda: block(x, edges, lengths, gaussians(lengths)))


def molecules(shrink: int) -> Case:
    device, size = torch.get_default_device(), 256 // shrink
    # Joined beforehand on the host, as a loader's workers would.
    with torch.device("cpu"):
        sizes = [15 + number % 21 for number in range(4096)]
        pool = [Data(edge_index=band(atoms, 2), num_nodes=atoms) for atoms in sizes]
        picks = (draws(7, 65 * size) * len(pool)).astype(int).reshape(65, size)[1:]
        batches = cycle([Batch.from_data_list([pool[number] for number in pick]) for pick in picks])
        first_edges = Batch.from_data_list(pool[:size]).edge_index
    convs = nn.ModuleList(gnn.GINEConv(gnn.MLP([128, 256, 128]), edge_dim=8) for _ in range(5))
    head = nn.Linear(128, 1)

    def loss() -> Tensor:
        batch = next(batches)
        edges, membership = batch.edge_index.to(device), batch.batch.to(device)
        x, bonds = torch.randn(batch.num_nodes, 128), torch.randn(batch.num_edges, 8)
        for conv in convs:
            x = conv(x, edges, bonds).relu()
        return head(gnn.global_mean_pool(x, membership, size)).square().mean()

    return trained(nn.ModuleList([convs, head]), first_edges, loss)


def products(shrink: int) -> Case:
    """On a sparse matrix, since the messages of an edge list would take 127 GB."""
    nodes, edges = PRODUCTS.build(shrink)
    (sources, targets), widths = edges, [100, 256, 256, 47]
    mean = operator(targets, sources, 1 / targets.bincount()[targets], (nodes, nodes))
    x, labels = torch.randn(nodes, widths[0]), torch.randint(widths[-1], (nodes,))
    neighbors, roots = (nn.ModuleList(nn.Linear(*pair, bias) for pair in pairwise(widths)) for bias in (True, False))

    def loss() -> Tensor:
        h = x
        for depth in range(2):
            h = (neighbors[depth](mean(h)) + roots[depth](h)).relu()
        # The last map narrows, so it goes before the mean.
        return F.cross_entropy(mean(neighbors[2](h)) + roots[2](h), labels)

    return trained(nn.ModuleList([neighbors, roots]), edges, loss)


def spmm_bf16(shrink: int) -> Case:
    nodes, edges = ARXIV.build(shrink)
    x = torch.randn(nodes, 128, dtype=torch.bfloat16, requires_grad=True)
    adjacency = operator(edges[1], edges[0], torch.ones(edges.size(1), dtype=x.dtype), (nodes, nodes))
    return on_nodes(nn.Identity(), x, edges, lambda: adjacency(x))


def gatv2_edges(shrink: int) -> Case:
    nodes, edges = ARXIV.build(shrink)
    x, features, conv = leaf(nodes, 128), torch.rand(edges.size(1), 8), gnn.GATv2Conv(128, 32, 4, edge_dim=8)
    return on_nodes(conv, x, edges, lambda: conv(x, edges, features))


STEPS = {step.__name__: step for step in (edgeconv, fagcn, pna, schnet, molecules, products, spmm_bf16, gatv2_edges)}

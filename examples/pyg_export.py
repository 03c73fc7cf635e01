"""Writes PyTorch Geometric's data to a safetensors file that burn-gnn reads whole.

    python pyg_export.py graph.pt graph.safetensors    # a file of torch.save that you trust

or, from your own code, with a Data, a HeteroData, a TemporalData, or a data set or a list of them:

    from pyg_export import export
    export(Planetoid("data", "Cora"), "cora.safetensors")
"""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch_geometric.data import Batch, Data, HeteroData, TemporalData
from torch_geometric.transforms import FaceToEdge
from torch_geometric.utils import to_edge_index

EdgeType = tuple[str, str, str]
Store = Mapping[str, Any]
PLAIN: EdgeType = ("node", "edge", "node")
GRAPH = "graph"
COUNTS = ("num_nodes", "num_edges", "batch", "ptr")


def stores(graph: Data | HeteroData) -> tuple[dict[str, Store], dict[EdgeType, Store]]:
    if isinstance(graph, HeteroData):
        return dict(graph.node_items()), dict(graph.edge_items())
    return {"node": graph._store}, {PLAIN: graph._store}


def attribute_names(graph: Data | HeteroData) -> set[str]:
    return {key if store._key is None else f"{key} of {store._key}" for store in graph.stores for key in store if key not in COUNTS}


def with_edge_index(graph: Any) -> Data | HeteroData:
    if isinstance(graph, TemporalData):
        names = {"t": "edge_time", "msg": "edge_attr"}
        rest = {names.get(key, f"edge_{key}"): value for key, value in graph.to_dict().items() if key not in ("src", "dst", "edge_index")}
        return Data(edge_index=torch.stack([graph.src, graph.dst]), num_nodes=graph.num_nodes, **rest)
    graph = graph.clone()
    if isinstance(graph, Data) and "face" in graph and "edge_index" not in graph:
        return FaceToEdge()(graph)
    for store in graph.edge_stores:
        if "adj_t" in store and "edge_index" not in store:
            transposed, store.edge_weight = to_edge_index(store.pop("adj_t"))
            store.edge_index = transposed.flip(0)
    return graph


def with_graph_node(graph: HeteroData) -> HeteroData:
    """Moves the attributes of the whole graph, such as its label, to one more node, to which all others send an edge."""
    attributes = {key: graph._global_store.pop(key) for key in list(graph._global_store) if key not in COUNTS}
    if not attributes:
        return graph
    if GRAPH in graph.node_types:
        raise ValueError(f"the attributes of whole graphs go to a new node type `{GRAPH}`; rename the one that exists")
    for name, store in graph.node_items():
        nodes = torch.arange(store.num_nodes or 0)
        graph[name, "in", GRAPH].edge_index = torch.stack([nodes, torch.zeros_like(nodes)])
    for key, value in attributes.items():
        is_one_row = not isinstance(value, torch.Tensor) or value.shape[:1] == (1,)
        graph[GRAPH][key] = value if is_one_row else value[None]
    graph[GRAPH].num_nodes = 1
    if "x" not in attributes:
        graph[GRAPH].x = torch.ones(1, 1)
    return graph


def owner(key: str, graphs: Sequence[Data]) -> str:
    """A homogeneous graph keeps all attributes together, so their names and lengths must tell."""

    def rows(graph: Data) -> int | None:
        value = graph[key]
        return len(value) if isinstance(value, list) or getattr(value, "ndim", 0) > 0 else None

    edges = f"edges/{'__'.join(PLAIN)}/"
    if "edge" in key:
        return edges
    if len(graphs) == 1 and key.endswith(("_idx", "_y")):
        return "nodes/node/"
    if all(rows(graph) == graph.num_nodes for graph in graphs):
        return "nodes/node/"
    if all(rows(graph) == 1 for graph in graphs):
        return "graphs/"
    return edges if all(rows(graph) == graph.num_edges for graph in graphs) else "graphs/"


def flat_texts(value: Any) -> list[str] | None:
    if isinstance(value, str):
        return [value]
    if not isinstance(value, (list, tuple, np.ndarray)) or len(value) == 0:
        return None
    parts = [flat_texts(item) for item in value]
    return None if None in parts else [text for part in parts for text in part or []]


def as_tensor(value: Any) -> torch.Tensor | None:
    """In one of the four types that the format has."""
    try:
        if isinstance(value, list) and value and isinstance(value[0], (list, np.ndarray)):
            value = np.concatenate(value)
        tensor = torch.as_tensor(value).detach().cpu().to_dense()
    except (TypeError, ValueError, RuntimeError):
        return None
    if tensor.dtype not in (torch.bool, torch.float64):
        tensor = tensor.float() if tensor.is_floating_point() else tensor.long()
    return tensor.contiguous().clone()


def export(data: Data | HeteroData | TemporalData | Iterable[Data | HeteroData], path: str | Path) -> None:
    """Names on standard error any attribute that is neither numbers nor text."""
    graphs = [with_edge_index(graph) for graph in ([data] if isinstance(data, (Data, HeteroData, TemporalData)) else data)]
    if isinstance(data, Batch):
        graphs = [with_edge_index(graph) for graph in data.to_data_list()]
    # PyG would batch the attributes of the first graph, and silently drop any that only later ones have.
    for number, graph in enumerate(graphs):
        if unshared := attribute_names(graph) ^ attribute_names(graphs[0]):
            raise ValueError(f"only one of the graphs 0 and {number} has {', '.join(sorted(unshared))}; give all the same attributes")
    if len(graphs) > 1 and isinstance(graphs[0], HeteroData):
        graphs = [with_graph_node(graph) for graph in graphs]
    joined = graphs[0] if len(graphs) == 1 else Batch.from_data_list(graphs)
    (node_stores, edge_stores), each = stores(joined), [stores(graph) for graph in graphs]
    prefixes = {f"nodes/{name}/": store for name, store in node_stores.items()}
    prefixes |= {f"edges/{'__'.join(names)}/": store for names, store in edge_stores.items()}
    if isinstance(joined, HeteroData):
        prefixes["graphs/"] = joined._global_store
        values = {prefix + key: value for prefix, store in prefixes.items() for key, value in store.items() if key not in COUNTS}
    else:
        values = {owner(key, graphs) + key: value for key, value in joined if key not in COUNTS}
    for name in node_stores:
        values[f"nodes/{name}/num_nodes"] = [getattr(nodes[name], "num_nodes", 0) or 0 for nodes, _ in each]
    for names in edge_stores:
        values[f"edges/{'__'.join(names)}/num_edges"] = [len(edges[names].get("edge_index", [[]])[0]) for _, edges in each]

    tensors, texts = {}, {}
    for name, value in values.items():
        if (own := flat_texts(value)) is not None:
            texts[name] = own
        elif (tensor := as_tensor(value)) is not None:
            tensors[name] = tensor
        else:
            print(f"not written, since it is neither numbers nor text: {name}", file=sys.stderr)
    description = {"version": 1, "node_types": list(node_stores), "edge_types": list(edge_stores), "texts": texts}
    save_file(tensors, str(path), metadata={"burn-gnn.graph": json.dumps(description)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a file of torch.save; loading it runs its code")
    parser.add_argument("target", type=Path, help="the safetensors file to write")
    args = parser.parse_args()
    if args.target.resolve() == args.source.resolve():
        parser.error("the target is the source")
    export(torch.load(args.source, map_location="cpu", weights_only=False), args.target)


if __name__ == "__main__":
    main()

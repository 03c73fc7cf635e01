"""Trains PyG's LightGCN with the settings of `burn-gnn train --model lightgcn`, and prints Recall@20 and NDCG@20."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.metrics import LinkPredNDCG, LinkPredRecall
from torch_geometric.nn import LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

WIDTH, LAYERS, TOP = 64, 3, 20
BATCHES_PER_EPOCH, VALIDATION_INTERVAL, HELD_OUT = 16, 5, 0.05


def adjacency(links: Tensor, nodes: int) -> Tensor:
    """The normalised adjacency matrix, with both directions of each link. It is computed once, to save time."""
    edges, weights = gcn_norm(torch.cat([links, links.flip(0)], 1), num_nodes=nodes, add_self_loops=False)
    matrix: Tensor = to_torch_csr_tensor(edges, weights, nodes)
    return matrix


def unseen_items(users: Tensor, is_known: Tensor) -> Tensor:
    """A random item for each user, among those that the user has no link to."""
    items = torch.randint(is_known.shape[1], users.shape)
    while (again := is_known[users, items]).any():
        items[again] = torch.randint(is_known.shape[1], (int(again.sum()),))
    return items


def evaluate(embeddings: Tensor, users: int, links: Tensor, known: Tensor) -> dict[str, float]:
    scores = (embeddings[:users] @ embeddings[users:].T).detach()
    scores[known[0], known[1] - users] = -torch.inf
    top, truth = scores.topk(TOP).indices, (links[0], links[1] - users)
    figures = {}
    for name, metric in [("recall_at_20", LinkPredRecall(TOP)), ("ndcg_at_20", LinkPredNDCG(TOP))]:
        metric.update(top, truth)
        figures[name] = float(metric.compute())
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="rows of a user and an item, as integers")
    parser.add_argument("test", type=Path)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--learning-rate", type=float, default=0.02)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    parts = [torch.from_numpy(np.loadtxt(path, dtype=np.int64, usecols=(0, 1))) for path in (args.train, args.test)]
    ends = [column.unique(return_inverse=True)[1] for column in torch.cat(parts).T]
    users, items = (int(end.max()) + 1 for end in ends)
    known, test = torch.stack([ends[0], ends[1] + users]).split([len(part) for part in parts], 1)
    shuffled = known[:, torch.randperm(known.shape[1])]
    valid, train = shuffled.tensor_split([round(HELD_OUT * known.shape[1])], 1)
    is_known = torch.zeros(users, items, dtype=torch.bool)
    is_known[train[0], train[1] - users] = True

    model = LightGCN(users + items, WIDTH, LAYERS, normalize=False)
    torch.nn.init.normal_(model.embedding.weight, std=0.1)
    optimizer = torch.optim.Adam(model.parameters(), args.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * BATCHES_PER_EPOCH)
    of_training, of_testing = adjacency(train, users + items), adjacency(known, users + items)
    best, figures = -1.0, {}
    for epoch in range(1, args.epochs + 1):
        for links in train[:, torch.randperm(train.shape[1])].chunk(BATCHES_PER_EPOCH, 1):
            negatives = torch.stack([links[0], unseen_items(links[0], is_known) + users])
            scores = model(of_training, torch.cat([links, negatives], 1)).chunk(2)
            optimizer.zero_grad()
            model.recommendation_loss(*scores, lambda_reg=0).backward()
            optimizer.step()
            schedule.step()
        if epoch % VALIDATION_INTERVAL == 0:
            score = evaluate(model.get_embedding(of_training), users, valid, torch.cat([train, test], 1))["ndcg_at_20"]
            if score > best:
                best, figures = score, evaluate(model.get_embedding(of_testing), users, test, known)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

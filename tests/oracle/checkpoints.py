"""Write a model that mixes PyG's layers with PyTorch's, as people save it, for tests/suite/store.

Usage: checkpoints.py OUT_DIR, or checkpoints.py --check FILE to load a state dict into the model strictly.
"""

import argparse
from pathlib import Path

import torch
import torch_geometric.nn as gnn
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

EDGES = torch.tensor([[0, 2, 0, 3, 1, 3, 2, 3, 1], [1, 1, 1, 3, 0, 2, 0, 3, 3]])


class Mixed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(5, 4)
        self.convs = nn.ModuleList([gnn.GCNConv(4, 4), gnn.GATv2Conv(4, 2, heads=2, share_weights=True)])
        self.norm = gnn.BatchNorm(4)
        self.gin = gnn.GINConv(nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(), nn.Linear(6, 4)))
        self.act = nn.PReLU()
        self.gru = nn.GRUCell(4, 4)
        self.lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.filter = nn.Conv1d(4, 4, 1)
        self.final_norm = nn.LayerNorm(4)
        self.head = gnn.MLP([4, 4, 3])

    def forward(self) -> Tensor:
        first = x = self.embedding(torch.arange(5))
        for conv in self.convs:
            x = conv(x, EDGES)
        x = self.gru(self.act(self.gin(self.norm(x), EDGES)), first)[None]
        x = x + self.lstm(x)[0]
        x = x + self.attention(x, x, x)[0]
        out: Tensor = self.head(self.final_norm(self.filter(x.mT).mT[0]))
        return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    model = Mixed()
    if args.check:
        model.load_state_dict(load_file(args.path))
        print(model.eval()().flatten().tolist())
        return
    # A few steps make every parameter and statistic differ from its start.
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(5):
        optimizer.zero_grad()
        (model() * torch.randn(5, 3)).sum().backward()
        optimizer.step()
    state = model.eval().state_dict()
    save_file({"out": model().detach()}, args.path / "mixed_output.safetensors")
    save_file({key: value.clone() for key, value in state.items()}, args.path / "mixed.safetensors")
    torch.save(state, args.path / "mixed.pt")
    doubled = {f"module.{key}": value.double() if value.is_floating_point() else value for key, value in state.items()}
    doubled["module.gru.weight_ih"] = doubled["module.gru.weight_ih"].T.contiguous().T
    rest = {"epoch": 5, "loss": torch.tensor(0.5), "optimizer": torch.optim.SGD(model.parameters()).state_dict()}
    torch.save({"model": doubled} | rest, args.path / "mixed_training.pth")
    torch.save(model, args.path / "whole_model.pt")


if __name__ == "__main__":
    main()

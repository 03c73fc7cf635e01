"""The PyTorch Geometric side of pyg_checkpoint.rs: the same GAT, with the same flags.

python examples/pyg_checkpoint.py --data cora --save gat.pt --classes pyg.txt
python examples/pyg_checkpoint.py --data cora --load gat.safetensors --classes pyg.txt
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor
from torch_geometric.io import read_planetoid_data
from torch_geometric.nn import GATConv


class Net(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.conv1 = GATConv(features, 8, heads=8, dropout=0.6)
        self.conv2 = GATConv(64, classes, dropout=0.6)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.dropout(x, 0.6, self.training)
        x = F.dropout(F.elu(self.conv1(x, edge_index)), 0.6, self.training)
        logits: Tensor = self.conv2(x, edge_index)
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the files ind.cora.*")
    model_file = parser.add_mutually_exclusive_group(required=True)
    model_file.add_argument("--load", type=Path, help="predict with this .safetensors file")
    model_file.add_argument("--save", type=Path, help="train, and write this .pt file")
    parser.add_argument("--classes", type=Path, required=True, help="write each node's class to this file")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = read_planetoid_data(str(args.data), "cora")
    model = Net(data.num_features, int(data.y.max()) + 1)
    if args.load:
        model.load_state_dict(load_file(args.load))
    else:
        optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
        for _ in range(100):
            optimizer.zero_grad()
            F.cross_entropy(model(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask]).backward()
            optimizer.step()
        torch.save(model.state_dict(), args.save)

    classes = model.eval()(data.x, data.edge_index).argmax(1)
    args.classes.write_text("".join(f"{own}\n" for own in classes.tolist()))
    print(f"test accuracy {(classes == data.y)[data.test_mask].float().mean():.3f}")


if __name__ == "__main__":
    main()

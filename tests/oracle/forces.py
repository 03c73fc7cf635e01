"""Cases of force fields: energies, forces, stresses, and the gradient of a loss on them by double backward."""

import json
import random
from collections.abc import Iterator

import numpy as np
import torch
import torch_geometric as pyg
from ase import Atoms
from ase.neighborlist import neighbor_list
from generate import Tensors, Written, randomise, uniform
from torch import Tensor
from torch.nn import Linear, Module, ModuleList, Parameter, Sequential, SiLU
from torch_geometric.nn.models import schnet

WIDTH, DEPTH, RADIAL, CUTOFF, EPSILON = 6, 2, 5, 3.0, 1e-3
ENERGY_WEIGHT, FORCE_WEIGHT, STRESS_WEIGHT = 10.0, 1.0, 100.0
# The number of atoms, and whether the structure is periodic. The crystal's cell is smaller than the cutoff.
STRUCTURES = [(5, False), (3, True), (4, False)]


def network(*widths: int) -> Sequential:
    return Sequential(Linear(widths[0], widths[1]), SiLU(), Linear(widths[1], widths[2]))


class Painn(Module):
    """Figure 2 of Schütt et al., 2021. PyG has no PaiNN."""

    def __init__(self) -> None:
        super().__init__()
        self.context, self.gates = network(WIDTH, WIDTH, 3 * WIDTH), network(2 * WIDTH, WIDTH, 3 * WIDTH)
        self.filters = ModuleList(Linear(RADIAL + 1, WIDTH, bias=False) for _ in range(3))
        self.mixes = ModuleList(Linear(WIDTH, WIDTH, bias=False) for _ in range(2))

    def forward(self, s: Tensor, v: Tensor, edge_index: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        (source, target), d = edge_index, vectors.norm(dim=1, keepdim=True)
        waves = torch.sin(torch.arange(1, RADIAL + 1, dtype=d.dtype) * torch.pi * d / CUTOFF) / d
        basis = torch.cat([torch.ones_like(d), waves], 1) * (torch.cos(torch.pi * d / CUTOFF) + 1) / 2
        a, b, c = (self.context(s)[source] * torch.cat([linear(basis) for linear in self.filters], 1)).chunk(3, 1)
        s = s.index_add(0, target, a)
        v = v.index_add(0, target, b[:, None] * v[source] + c[:, None] * (vectors / d)[:, :, None])
        first, second = (mix(v) for mix in self.mixes)
        a, b, c = self.gates(torch.cat([s, (second.square().sum(1) + EPSILON).sqrt()], 1)).chunk(3, 1)
        return s + a + b * (first * second).sum(1), v + c[:, None] * first


class ForceField(Module):
    def __init__(self, architecture: str) -> None:
        super().__init__()
        self.embedding = Parameter(torch.empty(119, WIDTH))
        self.layers = ModuleList(
            Painn() if architecture == "painn" else schnet.InteractionBlock(WIDTH, RADIAL, WIDTH, CUTOFF)
            for _ in range(DEPTH)
        )
        self.readout = network(WIDTH, WIDTH // 2, 1)

    def forward(self, numbers: Tensor, edge_index: Tensor, vectors: Tensor) -> Tensor:
        s, d = self.embedding[numbers], vectors.norm(dim=1)
        v = s.new_zeros(len(s), 3, WIDTH)
        for layer in self.layers:
            if isinstance(layer, Painn):
                s, v = layer(s, v, edge_index, vectors)
            else:
                s = s + layer(s, edge_index, d, schnet.GaussianSmearing(0.0, CUTOFF, RADIAL).double()(d))
        energy: Tensor = self.readout(s).sum()
        return energy


def draw_structure(atoms: int, is_periodic: bool) -> Tensors:
    """Atoms near the points of a grid, so that no two are very close."""
    grid = torch.cartesian_prod(*[torch.arange(2.0)] * 3)[torch.randperm(8)[:atoms]]
    stress = uniform((3, 3)) / 10
    structure = {
        "z": torch.tensor([1, 6, 8])[torch.randint(3, (atoms,))],
        "pos": 1.3 * grid + uniform((atoms, 3)) / 5,
        "energy": uniform((1,)),
        "forces": uniform((atoms, 3)),
    }
    return structure | ({"cell": 2.7 * torch.eye(3) + uniform((3, 3)) / 5, "stress": stress + stress.T} if is_periodic else {})


def predict(model: ForceField, structure: Tensors) -> Tensors:
    """The positions and the cell are strained, as in the definition of the stress."""
    positions, cell = structure["pos"].double().requires_grad_(), structure.get("cell", torch.eye(3)).double()
    atoms = Atoms(structure["z"].numpy(), positions.detach().numpy(), cell=cell.numpy(), pbc="cell" in structure)
    target, source, shifts = (torch.from_numpy(np.array(part)) for part in neighbor_list("ijS", atoms, CUTOFF))
    strain = torch.zeros(3, 3, dtype=torch.float64, requires_grad=True)
    deformation = torch.eye(3) + (strain + strain.T) / 2
    moved = positions @ deformation
    vectors = moved[source] - moved[target] + shifts.double() @ cell @ deformation
    energy = model(structure["z"], torch.stack([source, target]), vectors)
    gradient, virial = torch.autograd.grad(energy, [positions, strain], create_graph=True)
    predicted = {"energy": energy[None], "forces": -gradient}
    return predicted | ({"stress": virial / cell.det().abs()} if "cell" in structure else {})


def draw_case(architecture: str) -> Tensors:
    model = ForceField(architecture)
    randomise(model)
    model.double()
    tensors: Tensors = {f"param.{key}": value for key, value in model.state_dict().items()}
    loss = torch.zeros((), dtype=torch.float64)
    for number, (atoms, is_periodic) in enumerate(STRUCTURES):
        structure = draw_structure(atoms, is_periodic)
        if number == len(STRUCTURES) - 1:
            del structure["energy"]
        predicted = predict(model, structure)
        weights = {"energy": ENERGY_WEIGHT / atoms**2, "forces": FORCE_WEIGHT, "stress": STRESS_WEIGHT}
        for name in sorted(weights.keys() & structure.keys()):
            loss = loss + weights[name] * (predicted[name] - structure[name]).square().mean() / len(STRUCTURES)
        tensors |= {f"in.{number}.{name}": value for name, value in structure.items()}
        tensors |= {f"out.{number}.{name}": value for name, value in predicted.items()}
    loss.backward()
    gradients = {key: value.grad for key, value in model.named_parameters(remove_duplicate=False)}
    return tensors | {"out": loss[None]} | {f"grad.param.{key}": value for key, value in gradients.items() if value is not None}


def draw_cases(seed: int) -> Iterator[Written]:
    for architecture in ("painn", "sch_net"):
        torch.manual_seed(random.Random(f"{seed}/ForceField/{architecture}").getrandbits(63))
        config = {"architecture": architecture, "cutoff": CUTOFF, "width": WIDTH, "depth": DEPTH, "radial_functions": RADIAL}
        metadata = {
            "layer": "ForceField",
            "config": json.dumps(config),
            "call": json.dumps({"structures": len(STRUCTURES)}),
            "graph": "none",
            "num_nodes": str(sum(atoms for atoms, _ in STRUCTURES)),
            "quirk": "",
            "seed": str(seed),
            "pyg": pyg.__version__,
            "torch": torch.__version__.split("+")[0],
        }
        yield "ForceField", architecture, draw_case(architecture), metadata

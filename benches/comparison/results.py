"""What a run measured, as results.json holds it."""

import json
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path

OURS, SYSTEM, OTHER, ONE_THREAD = "burn-gnn", "system allocator", "other", "one thread"
PEERS = ("best", "dgl")


@dataclass
class Figures:
    ms: float
    mib: float
    checksum: str

    def best_of(self, other: "Figures") -> "Figures":
        return Figures(min(self.ms, other.ms), min(self.mib, other.mib), self.checksum)


@dataclass
class Work:
    """The least work of a step; see src/workloads/least_work.rs."""

    streamed_bytes: int
    gathered_bytes: int
    table_bytes: int
    flops: int


@dataclass
class Limits:
    """The machine's best rates; see src/limits.rs."""

    threads: int
    stream_gb_s: float
    gather_gb_s: float
    cached_gather_gb_s: float
    gflop_s: float

    def best_of(self, other: "Limits") -> "Limits":
        return Limits(**{name: max(rate, getattr(other, name)) for name, rate in asdict(self).items()})


@dataclass
class Outcome:
    """The measurements of one workload."""

    variants: dict[str, Figures] = field(default_factory=dict)
    work: Work | None = None
    # Why a variant has no figures.
    statuses: dict[str, str] = field(default_factory=dict)

    @property
    def is_skipped(self) -> bool:
        return self.statuses.get(OURS, "").startswith("skipped")

    @property
    def peer(self) -> Figures | None:
        """The baseline: the least time and the least peak of hand-tuned PyTorch and DGL."""
        peers = [self.variants[name] for name in PEERS if name in self.variants]
        return reduce(Figures.best_of, peers) if peers else None

    def speed(self, variant: str = OURS) -> float | None:
        own, peer = self.variants.get(variant), self.peer
        return peer.ms / own.ms if own and peer else None


@dataclass
class Results:
    hardware: str
    limits: Limits | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def among(self, names: list[str]) -> dict[str, Outcome]:
        """Those of these workloads that ran."""
        return {name: self.outcomes[name] for name in names if name in self.outcomes and self.outcomes[name].variants}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        outcomes = {
            name: Outcome(
                {variant: Figures(**figures) for variant, figures in outcome["variants"].items()},
                outcome["work"] and Work(**outcome["work"]),
                outcome["statuses"],
            )
            for name, outcome in saved["outcomes"].items()
        }
        return Results(saved["hardware"], saved["limits"] and Limits(**saved["limits"]), outcomes)

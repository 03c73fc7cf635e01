"""The results as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean

from . import workloads
from .results import ONE_THREAD, OTHER, OURS, PEERS, SYSTEM, Limits, Outcome, Results, Work

COLUMNS = (OURS, SYSTEM, OTHER, *PEERS, "burn-stock", "default")
# Tables up to this size are held to the rate from cache, which is the harder one to reach.
CACHED_TABLE_BYTES = 32 * 2**20


def number(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def milliseconds(value: float) -> str:
    return number(value, 1 if value >= 1 else 3)


def table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(titles) - 1), *lines[1:]])


def speeds(outcomes: dict[str, Outcome], variant: str = OURS) -> dict[str, float]:
    return {name: speed for name, outcome in outcomes.items() if (speed := outcome.speed(variant))}


def bound(work: Work, limits: Limits) -> tuple[float, str]:
    """The least milliseconds of a step, and the limit that sets them."""
    is_cached = work.table_bytes <= CACHED_TABLE_BYTES
    gather, gather_gb_s = ("cached gather", limits.cached_gather_gb_s) if is_cached else ("gather", limits.gather_gb_s)
    return max(
        (work.streamed_bytes / limits.stream_gb_s / 1e6, "stream"),
        (work.gathered_bytes / gather_gb_s / 1e6, gather),
        (work.flops / limits.gflop_s / 1e6, "multiply-add"),
    )


def peak_ratio(outcome: Outcome) -> float | None:
    ours, peer = outcome.variants.get(OURS), outcome.peer
    return ours.mib / max(peer.mib, 0.1) if ours and peer else None


def takes_more_memory(outcome: Outcome) -> bool:
    ours, peer = outcome.variants.get(OURS), outcome.peer
    return bool(ours and peer and ours.mib > 1.05 * peer.mib + 4)


def against_peer(title: str, outcomes: dict[str, Outcome]) -> Iterator[str]:
    if not outcomes:
        return
    variants = [variant for variant in COLUMNS if any(variant in outcome.variants for outcome in outcomes.values())]
    builds = [variant for variant in (SYSTEM, OTHER) if variant in variants]
    titles = [cell for variant in variants for cell in (f"{variant} ms", "MiB")]

    def row(name: str, outcome: Outcome) -> list[str]:
        cells = [f"`{name}`"]
        for figures in map(outcome.variants.get, variants):
            cells += [milliseconds(figures.ms), number(figures.mib, 1)] if figures else ["-", "-"]
        return cells + [number(ratio) for ratio in (outcome.speed(), peak_ratio(outcome), *map(outcome.speed, builds))]

    yield f"## {title}"
    yield table(
        ["Workload", *titles, "Speed", "Peak", *(f"Speed, {build}" for build in builds)],
        (row(name, outcome) for name, outcome in outcomes.items()),
    )
    summary = []
    for variant in OURS, *builds:
        if found := speeds(outcomes, variant):
            slowest = min(found, key=found.__getitem__)
            summary.append(
                f"- Speed{'' if variant == OURS else f', {variant}'}: geometric mean "
                f"**{geometric_mean(found.values()):.2f}** over {len(found)}, least {found[slowest]:.2f} (`{slowest}`)."
            )
    if summary:
        above = ", ".join(f"`{name}`" for name, outcome in outcomes.items() if takes_more_memory(outcome))
        yield "\n".join([*summary, f"- Above the baseline's peak + 5% + 4 MiB: {above or 'none'}."])


def sweep(results: Results) -> Iterator[str]:
    rows = [
        [str(millions), milliseconds(ours.ms), milliseconds(ours.ms / millions), number(ours.mib, 1)]
        for name, millions in workloads.SWEEP.items()
        if (ours := results.outcomes.get(name, Outcome()).variants.get(OURS))
    ]
    if rows:
        yield "## More edges on the same nodes"
        yield table(["Million edges", "GAT ms", "ms per million edges", "Peak MiB"], rows)


def threads(results: Results) -> Iterator[str]:
    times = {
        name: (outcome.variants[ONE_THREAD].ms, outcome.variants[OURS].ms)
        for name, outcome in results.among(workloads.ALL).items()
        if {ONE_THREAD, OURS} <= outcome.variants.keys()
    }
    if not times or not results.limits:
        return
    gains = {name: one / several for name, (one, several) in times.items()}
    least = min(gains, key=gains.__getitem__)
    yield "## Threads"
    yield table(
        ["Workload", "1 thread ms", f"{results.limits.threads} threads ms", "Speed-up"],
        ([f"`{name}`", *map(milliseconds, times[name]), number(gain)] for name, gain in gains.items()),
    )
    yield f"Speed-up: geometric mean **{geometric_mean(gains.values()):.2f}**, least {gains[least]:.2f} (`{least}`)."


def distance_from_limits(results: Results) -> Iterator[str]:
    if not (limits := results.limits):
        return
    rates = [limits.stream_gb_s, limits.gather_gb_s, limits.cached_gather_gb_s, limits.gflop_s]
    rows = []
    for name, outcome in results.among(workloads.ALL).items():
        if outcome.work:
            (least, limit), taken = bound(outcome.work, limits), outcome.variants[OURS].ms
            rows.append([f"`{name}`", limit, milliseconds(least), milliseconds(taken), f"{least / taken:.0%}"])
    yield "## Distance from the limit"
    yield table(
        ["Threads", "Stream GB/s", "Gather GB/s", "Cached gather GB/s", "Multiply-add GFLOP/s"],
        [[str(limits.threads), *(number(rate, 1) for rate in rates)]],
    )
    if rows:
        yield "*Share* is the bound divided by burn-gnn's time. It can exceed 100%, as the bound ignores caching."
        yield table(["Workload", "Limit", "Bound ms", "burn-gnn ms", "Share"], rows)


def gaps(results: Results) -> Iterator[str]:
    lines = [
        f"- `{name}`, {variant}: {status}"
        for name, outcome in results.outcomes.items()
        for variant, status in outcome.statuses.items()
    ]
    if lines:
        yield "## Not measured"
        yield "\n".join(lines)


def markdown(results: Results) -> str:
    paragraphs = [
        "# Benchmark results",
        f"{results.hardware}.",
        "The baseline is the better of hand-tuned PyTorch (`best`) and DGL, where DGL was run.",
        "*Speed* is the baseline's time divided by burn-gnn's. *Peak* is burn-gnn's memory divided by the baseline's.",
        *against_peer("Headline workloads", results.among(workloads.HEADLINE)),
        *against_peer("Further workloads", results.among(workloads.FURTHER)),
        *against_peer("Closures, batches, a large model and bf16", results.among(workloads.STEPS)),
        *sweep(results),
        *threads(results),
        *distance_from_limits(results),
        *gaps(results),
    ]
    return "\n\n".join(paragraphs) + "\n"

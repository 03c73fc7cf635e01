"""The workloads by the table that they go in, and by who can run them."""

SUMS = ["spmm", "dense_spmm", "spmm_max", "sddmm", "gcn", "sage", "gcn3", "cora_size", "sgc_batches"]
ATTENTION = ["gat", "gatv2", "transformer", "dense_gat", "dense_gatv2"]
OTHERS = ["cgconv", "rgcn", "rgcn_many", "temporal", "rgat", "rgat_large", "trilinear", "sample"]
HEADLINE = SUMS + ATTENTION + OTHERS

WIDTHS = [f"spmm_{width}" for width in (1, 7, 16, 40, 100, 512)]
FURTHER = ["gcn_notredame", "rgcn_fb15k", *WIDTHS, "star", "gin_molecule", "sage_epoch"]
# Closures, batches, a large model and bf16. Their baseline is stock PyG.
STEPS = ["edgeconv", "fagcn", "pna", "schnet", "molecules", "products", "spmm_bf16", "gatv2_edges"]
# Each with its millions of edges.
SWEEP = {f"gat_{millions}m": millions for millions in (1, 2, 5, 10)}
ALL = [*HEADLINE, *FURTHER, *STEPS, *SWEEP]
# `products` needs more memory than the limit of a CPU run, and `sample` runs on the host.
ON_CPU = [name for name in ALL if name != "products"]
ON_GPU = [name for name in (*HEADLINE, *STEPS) if name != "sample"]

IN_DGL = {*SUMS[:6], "gat", "gatv2", "dense_gat", "dense_gatv2", "rgcn", "sample"}
OURS_ALONE = {"sage_epoch", *SWEEP}
# `sample` has a baseline only where DGL or pyg-lib is installed.
NEEDS_PEER = set(ALL) - OURS_ALONE - {"sample"}
# A layer or a model on at least half a million edges and 32 features. These also run on one thread.
LARGE = {*SUMS[:7], *ATTENTION, *WIDTHS[3:], "rgcn", "rgcn_many", "rgat_large", "gcn_notredame", "star"}

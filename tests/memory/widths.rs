//! Ten times the edges adds nothing that scales with the width.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use burn::prelude::*;
use burn_gnn::{message::MessageInputs, prelude::*};

use super::{Counter, FEW_EDGES, NODES, device, graph, random};

const WIDTHS: [usize; 2] = [16, 64];
/// One f32 for each feature of an edge would be 192. The pieces of hubs take about one.
const BYTES_PER_EDGE: f64 = 6.0;
const HEADS: usize = 2;
const D_EDGE: usize = 3;
/// So many that the pairs of a relation and a node grow with the edges.
const RELATIONS: usize = 200;

/// What a step adds per edge beyond `forward`'s own inputs, which `prepare` makes.
fn growth<F: FnOnce(Tensor<2>) -> Tensor<2>>(
    counter: &Counter,
    width: usize,
    prepare: impl Fn(Graph, usize) -> F,
) -> f64 {
    let peak = |edges| {
        let (x, forward) = (random([NODES, width]).require_grad(), prepare(graph(NODES, edges), width));
        counter.peak_of(|| drop(forward(x).sum().backward())) as f64
    };
    // Threads are set up on first use.
    peak(100);
    (peak(10 * FEW_EDGES) - peak(FEW_EDGES)) / (9 * FEW_EDGES) as f64
}

/// Beyond this many tensors of edges by features, which the caller gives or gets.
fn assert_flat_beyond<F: FnOnce(Tensor<2>) -> Tensor<2>>(
    tensors: usize,
    what: &str,
    prepare: impl Fn(Graph, usize) -> F,
) -> f64 {
    let counter = Counter::exclusive();
    let [narrow, wide] = WIDTHS.map(|width| growth(&counter, width, &prepare) - (4 * tensors * width) as f64);
    println!("{what}: {narrow:.1} and {wide:.1} bytes per edge");
    assert!(wide - narrow <= BYTES_PER_EDGE, "{what} adds {narrow:.1} bytes per edge, and {wide:.1} when it is wider");
    wide
}

fn masked(graph: &Graph) -> Edges {
    graph.weighted(random([graph.num_edges()]).require_grad())
}

fn featured(edges: Edges, width: Option<usize>) -> Edges {
    let count = edges.graph().num_edges();
    width
        .into_iter()
        .fold(edges, |edges, width| edges.with_features(random([count, width]).require_grad()))
}

fn typed(edges: Edges) -> Edges {
    let ids = (0..edges.graph().num_edges()).map(|edge| edge * 7919 / 13 % RELATIONS);
    edges.with_relations(&Index::new(RELATIONS, ids, &device()).unwrap())
}

/// Plain, and then with a mask and edge features. The plain form keeps nothing but the graph.
fn check<L: GraphLayer>(what: &str, make: impl Fn(usize, Option<usize>) -> L) {
    let step = |edges: Edges, width, d_edge| {
        let layer = make(width, d_edge);
        move |x| layer.forward(x, edges)
    };
    let plain = assert_flat_beyond(0, what, |graph, width| step(graph.into(), width, None));
    assert!(plain <= 20.0, "{what} adds {plain:.1} bytes per edge");
    assert_flat_beyond(0, &format!("{what} with edge values"), |graph, width| {
        step(featured(masked(&graph), Some(D_EDGE)), width, Some(D_EDGE))
    });
}

#[test]
fn attention() {
    check("Gat", |width, d_edge| {
        GatConfig::new(width, width / HEADS)
            .with_heads(HEADS)
            .with_d_edge(d_edge)
            .with_attention_dropout(0.5)
            .init(&device())
    });
    check("GatV2", |width, d_edge| {
        GatV2Config::new(width, width / HEADS)
            .with_heads(HEADS)
            .with_d_edge(d_edge)
            .init(&device())
    });
    check("GraphTransformer", |width, d_edge| {
        GraphTransformerConfig::new(width, width / HEADS)
            .with_heads(HEADS)
            .with_d_edge(d_edge)
            .init(&device())
    });
}

#[test]
fn gates() {
    check("CgConv", |width, d_edge| CgConvConfig::new(width).with_d_edge(d_edge).init(&device()));
    check("ResGated", |width, d_edge| ResGatedConfig::new(width, width).with_d_edge(d_edge).init(&device()));
    for (d_edge, gradients) in [(Some(D_EDGE), 0), (None, 1)] {
        assert_flat_beyond(gradients, "Gine", |graph, width| {
            let layer = GineConfig::new(width)
                .with_d_edge(d_edge)
                .init(MlpConfig::new(vec![width; 2]).init(&device()), &device());
            let edges = featured(masked(&graph), d_edge.or(Some(width)));
            move |x| layer.forward(x, edges)
        });
    }
}

#[test]
fn relations() {
    for decomposition in [Decomposition::Full, Decomposition::Bases(3), Decomposition::Blocks(2)] {
        assert_flat_beyond(0, &format!("Rgcn {decomposition:?}"), |graph, width| {
            let layer = RgcnConfig::new(width, width, RELATIONS).with_decomposition(decomposition).init(&device());
            let edges = typed(masked(&graph));
            move |x| layer.forward(x, edges)
        });
    }
    for decomposition in [Decomposition::Full, Decomposition::Bases(3)] {
        assert_flat_beyond(0, &format!("featureless Rgcn {decomposition:?}"), |graph, width| {
            let layer = RgcnConfig::new(NODES, width, RELATIONS).with_decomposition(decomposition).init(&device());
            let edges = typed(masked(&graph));
            move |_| layer.forward_featureless(edges)
        });
    }
    assert_flat_beyond(0, "Rgat", |graph, width| {
        let config = RgatConfig::new(width, width / HEADS, RELATIONS)
            .with_heads(HEADS)
            .with_d_edge(Some(D_EDGE));
        let (layer, edges) = (
            config.with_cardinality(Some(Cardinality::Additive)).init(&device()),
            featured(typed(masked(&graph)), Some(D_EDGE)),
        );
        move |x| layer.forward(x, edges)
    });
}

#[test]
fn heterogeneous_layers() {
    let split = |graph: Graph, relations: usize| {
        let add = |all: HeteroGraph, number: usize| {
            let edges = graph.topology().edges().skip(number).step_by(relations);
            all.with_edges(("node", number.to_string().as_str(), "node"), edges).unwrap()
        };
        (0..relations).fold(HeteroGraph::new([("node", NODES)], &device()).unwrap(), add)
    };
    assert_flat_beyond(0, "Hgt", |graph, width| {
        let graph = split(graph, RELATIONS);
        let layer = HgtConfig::for_graph(&graph, |_| width, width).with_heads(HEADS).init(&device());
        move |x| layer.forward([("node", x)], &graph)["node"].clone()
    });
    assert_flat_beyond(0, "Hetero", |graph, width| {
        let graph = split(graph, 3);
        let layer = HeteroConfig::new().init(
            graph
                .relations()
                .map(|(relation, _)| (relation, GatV2Config::new(width, width).init(&device()))),
        );
        move |x| layer.forward([("node", x)], &graph)["node"].clone()
    });
}

#[test]
fn users_own_messages() {
    assert_flat_beyond(0, "MeshBlock", |graph, width| {
        let (block, edges) = (
            MeshBlockConfig::new(width, D_EDGE).with_hidden(Some(vec![width])).init(&device()),
            featured(masked(&graph), Some(D_EDGE)),
        );
        move |x| block.forward(x, edges).0
    });
    assert_flat_beyond(0, "relu(x + embed(bond))", |graph, width| {
        let bonds = nn::EmbeddingConfig::new(4, width).init(&device());
        let codes = (random([graph.num_edges(), 1]) * 3.9).int();
        // The default budget would hold all of the fewer edges at the narrow width.
        let inputs = move |x| MessageInputs::from(x).with_edge_codes(codes).with_budget(1 << 21);
        move |x| {
            graph.propagate(&bonds, inputs(x), Reduce::Sum, |bonds, e| {
                burn::tensor::activation::relu(e.source() + bonds.forward(e.edge_codes(0)).squeeze_dim(1))
            })
        }
    });
}

#[test]
fn small_graphs_are_not_recomputed_until_the_budget_is_used_up() {
    let (counter, graph, calls) = (Counter::exclusive(), graph(NODES, 2000), Arc::new(AtomicUsize::new(0)));
    let step = |layers: usize| {
        let layer = |x: Tensor<2>, _| {
            let calls = calls.clone();
            graph.propagate(&None::<Mlp>, x, Reduce::Mean, move |_, e| {
                calls.fetch_add(1, Relaxed);
                (e.source() * e.target()).tanh()
            })
        };
        let y = (0..layers).fold(random([NODES, 32]).require_grad(), layer);
        calls.store(0, Relaxed);
        y.sum().backward();
        calls.load(Relaxed)
    };
    assert_eq!(step(2), 0);
    // Each layer would keep three tensors of 256,000 bytes, and 46 MB in all.
    let peak = counter.peak_of(|| assert!((1..60).contains(&step(60))));
    assert!(peak < 20 << 20, "{peak} bytes");
    assert_eq!(step(2), 0);
}

/// Neither the inputs nor the messages show how wide the outer product is.
#[test]
fn a_chunk_follows_what_its_closure_allocates() {
    let counter = Counter::exclusive();
    let (graph, x) = (graph(NODES, 10_000), random([NODES, 64]).require_grad());
    graph.prepare();
    for budget in [4 << 20, 16 << 20] {
        let peak = counter.peak_of(|| {
            let inputs = MessageInputs::from(x.clone()).with_budget(budget);
            let y = graph.propagate(&None::<Mlp>, inputs, Reduce::Sum, |_, e| {
                let outer = e.source().unsqueeze_dim::<3>(2) * e.target().unsqueeze_dim(1);
                outer.tanh().sum_dim(2).squeeze_dim(2)
            });
            y.sum().backward();
        });
        assert!(peak <= budget, "{peak} bytes under a budget of {budget}");
    }
}

/// The weights' gradient is all that grows: they are not copied, in either layout.
#[test]
fn sums_over_time() {
    const STEPS: usize = 12;
    for (is_transposed, own_steps) in [(false, 1), (true, 1), (true, STEPS)] {
        let counter = Counter::exclusive();
        let bytes = growth(&counter, 8 * own_steps, |graph, _| {
            let count = graph.num_edges();
            let weights = if is_transposed {
                random([STEPS, count]).require_grad().transpose()
            } else {
                random([count, STEPS]).require_grad()
            };
            move |x: Tensor<2>| {
                ops::aggregate(x.reshape([NODES, own_steps, 8]), graph.weighted(weights), Reduce::Sum).flatten(1, 2)
            }
        });
        assert!(bytes <= (4 * STEPS + 20) as f64, "{bytes:.1} bytes per edge");
    }
}

#[test]
fn the_similarity_of_all_pairs_stays_near_its_output() {
    let (counter, module) = (Counter::exclusive(), TrilinearConfig::new(200).init(&device()));
    let [h, u] = [200, 100].map(|rows| random([6, rows, 200]).require_grad());
    let peak = counter.peak_of(|| drop(module.forward(h.clone(), u.clone()).sum().backward()));
    // A tenth of the batch that must fit in 64 MiB. The concatenation alone would take 288 MB.
    assert!(peak < (64 << 20) / 10, "{peak} bytes");
}

#[test]
fn relations_without_edges_cost_only_their_own_parameters() {
    let counter = Counter::exclusive();
    let peak = |relations: usize| {
        let layer = RgcnConfig::new(64, 64, relations)
            .with_decomposition(Decomposition::Bases(4))
            .init(&device())
            .valid()
            .train();
        let edges = graph(NODES, 3000)
            .with_relations(&Index::new(relations, (0..3000).map(|edge| edge % 3), &device()).unwrap());
        let x = random([NODES, 64]).require_grad();
        counter.peak_of(|| drop(layer.forward(x, edges).sum().backward()))
    };
    let (few, many) = (peak(3), peak(1003));
    // A matrix for each would be 16 KiB.
    assert!(many < few + 1000 * 128, "{few} bytes grew to {many}");
}

//! Under a split by time, changing or deleting what comes after the cut changes nothing that is trained.

use burn::prelude::*;
use burn_gnn::{
    data::{EdgeSplit, Field, Labels, RandomWalks, Role, TimeBound, TimeSplit},
    graph::Topology,
    prelude::*,
};
use burn_gnn_tests::values;
use proptest::{collection::vec, prelude::*};

const CUT: f64 = 10.0;
const EARLY_NODES: usize = 8;

/// Each node's time, amount and class, and each edge's ends and time.
type Rows = (Vec<(f64, f64, u32)>, Vec<(usize, usize, f64)>);

fn rows(
    nodes: std::ops::Range<usize>,
    edges: std::ops::Range<usize>,
    times: std::ops::Range<u8>,
) -> impl Strategy<Value = Rows> {
    let time = || times.clone().prop_map(f64::from);
    (vec((time(), -9.0..9.0, 0..2u32), nodes), vec((0..99usize, 0..99usize, time()), edges))
}

/// A later edge may join any nodes, and may even claim an early time if one of its ends is late.
fn joined(past: &Rows, future: &Rows) -> NodeDataset {
    let nodes = [&past.0[..], &future.0].concat();
    let early = past
        .1
        .iter()
        .map(|&(source, target, time)| (source % EARLY_NODES, target % EARLY_NODES, time));
    let late = future.1.iter().map(|&(source, target, time)| {
        let (source, target) = (source % nodes.len(), target % nodes.len());
        (source, target, if source >= EARLY_NODES { 0.0 } else { time })
    });
    let edges = Vec::from_iter(early.chain(late));
    let graph = GraphData::new(Topology::from_edges(nodes.len(), edges.iter().map(|edge| (edge.0, edge.1))).unwrap())
        .and_then(|graph| graph.with_edge_field(Role::Times, Field::numbers(edges.iter().map(|edge| edge.2).collect())))
        .and_then(|graph| graph.with_node_field(Role::Times, Field::numbers(nodes.iter().map(|node| node.0).collect())))
        .and_then(|graph| graph.with_node_field("amount", Field::numbers(nodes.iter().map(|node| node.1).collect())))
        .and_then(|graph| graph.with_inputs(["amount"]));
    NodeDataset::new(graph.unwrap(), Labels::classes(2, nodes.iter().map(|node| node.2)).unwrap()).unwrap()
}

/// It has degrees and a batch norm, through which any further node or edge would show.
fn model(device: &Device) -> Stack<Gcn> {
    StackConfig::new(1, 2, 2)
        .with_norm(Some(Norm::Batch))
        .with_activation(Activation::Tanh)
        .init_gcn(device)
}

fn weights(model: &Stack<Gcn>) -> Vec<f64> {
    model.layers.iter().flat_map(|layer| values(layer.linear.weight.val())).collect()
}

fn samplings() -> [Option<Neighbors>; 3] {
    [None, Some(Neighbors::new([2, 2])), Some(Neighbors::new([2, 2]).with_time_bound(TimeBound::Before))]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(6) })]

    #[test]
    fn the_future_changes_nothing_that_is_trained(past in rows(EARLY_NODES..EARLY_NODES + 1, 12..30, 0..10), future in rows(1..6, 1..20, 10..20)) {
        let (device, split) = (&Device::flex().autodiff(), TimeSplit::at(CUT, CUT));
        let start = model(device);
        let trained = |future: &Rows| {
            let (dataset, adam) = (joined(&past, future), || FusedAdamConfig::new().init());
            let links = LinkTask::new(EdgeSplit::by_time(split).apply(dataset.graph()).unwrap(), device).with_epochs(1).with_batch_size(8).with_progress(false);
            let nodes = NodeTask::new(dataset.with_time_split(split).unwrap(), device).with_epochs(2).with_progress(false);
            assert!(links.warnings().is_empty() && nodes.warnings().is_empty());
            let mut found = vec![weights(&nodes.clone().with_random_walks(RandomWalks::new(3, 2)).fit(start.clone(), adam(), 0.1).unwrap())];
            for neighbors in samplings() {
                let nodes = neighbors.iter().cloned().fold(nodes.clone(), NodeTask::with_neighbors);
                found.push(weights(&nodes.fit(start.clone(), adam(), 0.1).unwrap()));
                let links = neighbors.into_iter().fold(links.clone(), LinkTask::with_neighbors);
                found.push(weights(&links.fit(LinkModel::new(start.clone(), DotProduct::new()), adam(), 0.1).unwrap().encoder));
            }
            found
        };
        let without = trained(&Rows::default());
        prop_assert_ne!(&without[1], &weights(&start));
        prop_assert_eq!(trained(&future), without);
    }

    #[test]
    fn the_test_period_changes_no_validation(past in rows(EARLY_NODES..EARLY_NODES + 1, 12..30, 0..10), future in rows(1..6, 1..20, 10..20)) {
        let (device, mut past) = (&Device::flex(), past);
        // Something to train on, and something to validate.
        (past.0[0].0, past.0[1].0, past.1[0], past.1[1]) = (0.0, 0.0, (0, 1, 1.0), (2, 3, 9.0));
        let model = LinkModel::new(model(device), DotProduct::new());
        let validated = |future: &Rows| {
            let dataset = EdgeSplit::by_time(TimeSplit::at(8.0, CUT)).apply(joined(&past, future).graph()).unwrap();
            samplings().map(|neighbors| {
                let task = neighbors.into_iter().fold(LinkTask::new(dataset.clone(), device), LinkTask::with_neighbors);
                task.evaluate(&model, Split::Valid).unwrap().all()
            })
        };
        prop_assert_eq!(validated(&future), validated(&Rows::default()));
    }
}

#[test]
fn a_task_that_ignores_times_says_so() {
    let past = (vec![(1.0, 0.0, 0); EARLY_NODES], vec![(0, 1, 1.0), (1, 2, 2.0), (2, 3, 3.0)]);
    let (device, dataset) = (&Device::flex(), joined(&past, &Rows::default()));
    let links = EdgeSplit::new(0.0, 0.3).apply(dataset.graph()).unwrap();
    assert!(LinkTask::new(links, device).warnings()[0].contains("`EdgeSplit::by_time`"));
    assert!(NodeTask::new(dataset, device).warnings()[0].contains("`NodeDataset::with_time_split`"));
}

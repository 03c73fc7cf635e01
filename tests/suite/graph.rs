//! Constructors and transforms.

use std::collections::{BTreeSet, HashMap};

use burn::prelude::*;
use burn_gnn::{graph::Subgraph, prelude::*};
use burn_gnn_check::strategies::{GraphCase, bipartite_graphs, square_graphs};
use burn_gnn_tests::{assert_close, column, devices, tangle, values};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::properties::graph_of;

fn pairs(graph: &Graph) -> Vec<(usize, usize)> {
    graph
        .topology()
        .edges()
        .map(|(source, target)| (source as usize, target as usize))
        .collect()
}

fn picked<T: Copy>(values: &[T], index: &Index) -> Vec<T> {
    index.as_slice().iter().map(|&id| values[id as usize]).collect()
}

#[test]
fn every_constructor_gives_the_same_graph() {
    for device in &devices() {
        let nodes = Nodes::Bipartite { sources: 3, targets: 4 };
        let dense = Tensor::<2>::from_floats([[0., 2., 0., -1.], [0.; 4], [5., 0., 0., 0.]], device).require_grad();
        let (from_dense, weights) = Graph::from_dense(nodes, dense.clone()).unwrap();
        let graphs = [
            from_dense,
            Graph::from_lists(nodes, &[0, 0, 2], &[1, 3, 0], device).unwrap(),
            Graph::from_csr(nodes, &[0, 2, 2, 3], &[1, 3, 0], device).unwrap(),
            Graph::from_tensor(nodes, Tensor::from_data([[0, 0, 2], [1, 3, 0]], device)).unwrap(),
        ];
        for graph in &graphs {
            assert_eq!((graph.nodes(), pairs(graph)), (nodes, vec![(0, 1), (0, 3), (2, 0)]));
            assert_close(graph.in_degrees().float(), &[1., 1., 0., 1.]);
            assert_close(graph.out_degrees().float(), &[2., 0., 1.]);
        }
        assert_close(weights.clone(), &[2., -1., 5.]);
        assert_close(dense.grad(&weights.sum().backward()).unwrap(), &[0., 1., 0., 1., 0., 0., 0., 0., 1., 0., 0., 0.]);
        assert_eq!(Graph::from_dense(2, Tensor::zeros([2, 2], device)).unwrap().1.dims(), [0]);
        assert_eq!(Graph::from_tensor(2, Tensor::zeros([2, 0], device)).unwrap().num_edges(), 0);
    }
}

#[test]
fn complete_graphs() {
    let complete = |nodes: Nodes, self_loops| pairs(&Graph::complete(nodes, self_loops, &Device::flex()).unwrap());
    assert_eq!(complete(2.into(), true), [(0, 0), (0, 1), (1, 0), (1, 1)]);
    assert_eq!(complete(2.into(), false), [(0, 1), (1, 0)]);
    assert_eq!(complete(0.into(), false), []);
    assert_eq!(complete(Nodes::Bipartite { sources: 1, targets: 2 }, false), [(0, 0), (0, 1)]);
}

#[test]
fn malformed_arguments_are_errors() {
    let device = Device::flex();
    let square = Graph::complete(3, false, &device).unwrap();
    let block = Graph::complete(Nodes::Block { sources: 3, targets: 1 }, false, &device).unwrap();
    let attempts = [
        (Graph::from_lists(3, &[0, 1], &[1], &device).err(), "the list of targets has shape [1], expected [2]"),
        (Graph::from_csr(3, &[0, 1], &[1], &device).err(), "the list of offsets has shape [2], expected [4]"),
        (Graph::from_csr(2, &[0, 2, 1], &[1, 0], &device).err(), "CSR offset 2 is 1"),
        (Graph::from_csr(2, &[1, 1, 2], &[1, 0], &device).err(), "CSR offset 0 is 1"),
        (Graph::from_csr(2, &[0, 9, 2], &[1, 0], &device).err(), "CSR offset 1 is 9"),
        (Graph::from_csr(0, &[0], &[1], &device).err(), "CSR offset 0 is 0"),
        (Graph::from_dense(3, Tensor::zeros([3, 2], &device)).err(), "the adjacency matrix has shape [3, 2]"),
        (Graph::complete(Nodes::Block { sources: 1, targets: 2 }, true, &device).err(), "a block needs at least"),
        (Graph::batch([]).err(), "a batch needs at least one graph"),
        (Graph::batch([&square, &block]).err(), "batch needs only homogeneous or only bipartite"),
        (square.subgraph([0, 2, 0]).err(), "node 0 is listed again at position 2"),
        (square.k_hop_subgraph([3], 1).err(), "the id at position 0 is 3"),
        (square.edge_subgraph([6]).err(), "the id at position 0 is 6"),
        (block.subgraph([0]).err(), "subgraph needs a graph on one set of nodes"),
        (block.with_parent_degrees(&[1.0]).err(), "the list of degrees has shape [1], expected [3]"),
        (block.with_parent_degrees(&[1.0, f32::NAN, 0.0]).err(), "the parent degree of node 1 is NaN"),
    ];
    for (error, expected) in attempts {
        let error = error.unwrap_or_else(|| panic!("no error: {expected}")).to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_block_with_its_parents_degrees_gives_the_parents_rows() {
    for device in &devices() {
        let edges = [(1, 0), (2, 0), (0, 0), (3, 1), (0, 1), (3, 2), (1, 3), (2, 3)];
        let parent = Graph::from_edges(4, edges, device).unwrap();
        let block = Graph::from_edges(Nodes::Block { sources: 3, targets: 1 }, edges[..3].to_vec(), device).unwrap();
        let block = block.with_parent_degrees(&[2., 2., 1.]).unwrap();
        let x = column(&[1., 2., 4., 8.], device);
        for loops in [Some(1.0), None] {
            let expected = values(ops::aggregate_normalized(x.clone(), &parent, loops));
            for edges in [Edges::from(&block), block.weighted(column(&[1.; 3], device))] {
                assert_close(ops::aggregate_normalized(x.clone().slice(0..3), edges, loops), &expected[..1]);
            }
        }
    }
}

#[test]
fn a_layer_on_reordered_nodes_gives_the_same_output_and_gradient() {
    for device in &devices() {
        let graph = Graph::from_edges(40, tangle(40, 40, 90), device).unwrap();
        let reordered = graph.reorder_nodes().unwrap();
        // An order that is its own inverse would hide a mix-up of the two indices.
        assert_ne!(reordered.old_ids().as_slice(), reordered.new_ids().as_slice());

        let gcn = GcnConfig::new(1, 3).init(device);
        let ramp = |len: u32| {
            let steps: Vec<f64> = (1..=len).map(|at| f64::from(at) / f64::from(len)).collect();
            column(&steps, device)
        };
        let with_gradient = |x: Tensor<2>, y: Tensor<2>| {
            let grads = ops::backward_from(y.clone(), y.clone());
            [y, x.grad(&grads).unwrap()]
        };

        let x = ramp(40);
        let y = gcn.forward(x.clone(), graph.weighted(ramp(90)));
        let expected = with_gradient(x, y);

        let x = ramp(40);
        let y = gcn.forward(ops::gather(x.clone(), reordered.old_ids()), reordered.graph().weighted(ramp(90)));
        let actual = with_gradient(x, ops::gather(y, reordered.new_ids()));
        for (actual, expected) in actual.into_iter().zip(expected) {
            assert_close(actual, &values(expected));
        }
    }
}

/// Each edge of the part is the edge of the whole that it claims to be.
fn assert_maps_back(part: &Subgraph, whole: &GraphCase) {
    let (sources, targets) =
        (picked(part.nodes.as_slice(), part.graph.sources()), picked(part.targets.as_slice(), part.graph.targets()));
    let original = sources
        .into_iter()
        .zip(targets)
        .map(|(source, target)| (source as usize, target as usize));
    assert_eq!(original.collect::<Vec<_>>(), picked(&whole.edges, &part.edges));
}

fn multiplicities(edges: Vec<(usize, usize)>) -> HashMap<(usize, usize), usize> {
    let mut counts = HashMap::new();
    edges.into_iter().for_each(|edge| *counts.entry(edge).or_default() += 1);
    counts
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn symmetrizing_adds_only_what_is_missing(case in square_graphs()) {
        let (symmetric, origins) = graph_of(&case, &Device::flex()).symmetrize().unwrap();
        let (before, after) = (multiplicities(case.edges.clone()), multiplicities(pairs(&symmetric)));
        for (&(source, target), &count) in &after {
            assert_eq!(Some(&count), before.get(&(source, target)).max(before.get(&(target, source))));
            assert_eq!(count, after[&(target, source)]);
        }
        for (position, (edge, origin)) in pairs(&symmetric).into_iter().zip(picked(&case.edges, &origins)).enumerate() {
            assert_eq!(edge, if position < case.edges.len() { origin } else { (origin.1, origin.0) });
        }
    }

    #[test]
    fn merging_keeps_the_first_of_each_edge(case in square_graphs()) {
        let (merged, index) = graph_of(&case, &Device::flex()).merge_duplicates();
        let mut seen = BTreeSet::new();
        assert!(case.edges.iter().filter(|&&edge| seen.insert(edge)).eq(&pairs(&merged)));
        assert_eq!(picked(&pairs(&merged), &index), case.edges);
    }

    #[test]
    fn k_hops_reach_what_sends_to_the_seed(case in square_graphs(), hops in 0..4usize) {
        let seeds: Vec<usize> = (0..case.sources).rev().take(2).collect();
        let part = graph_of(&case, &Device::flex()).k_hop_subgraph(&seeds, hops).unwrap();
        let mut reached = BTreeSet::from_iter(seeds.clone());
        for _ in 0..hops {
            let senders: Vec<_> = case.edges.iter().filter(|edge| reached.contains(&edge.1)).map(|edge| edge.0).collect();
            reached.extend(senders);
        }
        let kept: Vec<usize> = part.nodes.as_slice().iter().map(|&node| node as usize).collect();
        assert!(kept.starts_with(&seeds) && kept.len() == reached.len() && kept.iter().all(|node| reached.contains(node)));
        assert_eq!(part.edges.len(), case.edges.iter().filter(|(s, t)| reached.contains(s) && reached.contains(t)).count());
        assert_maps_back(&part, &case);
    }

    #[test]
    fn parts_map_back_to_the_whole(case in prop_oneof![square_graphs(), bipartite_graphs()]) {
        let graph = graph_of(&case, &Device::flex());
        let by_edges = graph.edge_subgraph((0..case.edges.len()).rev().step_by(3)).unwrap();
        assert_eq!(by_edges.graph.num_edges(), case.edges.len().div_ceil(3));
        assert_maps_back(&by_edges, &case);
        let by_nodes = graph.bipartite_subgraph((0..case.sources).step_by(2), (0..case.targets).rev()).unwrap();
        assert_eq!(by_nodes.graph.num_edges(), case.edges.iter().filter(|edge| edge.0 % 2 == 0).count());
        assert_maps_back(&by_nodes, &case);
    }

    /// A batch derives its sorted edges from its members, and a copy of it sorts them afresh.
    #[test]
    fn a_batch_computes_what_its_edges_do(cases in prop_oneof![vec(square_graphs(), 1..5), vec(bipartite_graphs(), 1..5)]) {
        let device = Device::flex().autodiff();
        let members: Vec<Graph> = cases.iter().map(|case| graph_of(case, &device)).collect();
        let batch = Graph::batch(&members).unwrap();
        let (copy, _) = batch.select_edges(0..batch.num_edges()).unwrap();
        assert!(copy.unbatch().iter().map(Graph::topology).eq(members.iter().map(Graph::topology)));

        let ramp = |len: usize| column(&(0..len).map(|at| 1.0 + (at % 7) as f64).collect::<Vec<_>>(), &device);
        let [derived, sorted] = [batch, copy].map(|graph| {
            let (x, w) = (ramp(graph.num_sources()), ramp(graph.num_edges()));
            let y = match graph.nodes().is_bipartite() {
                true => ops::aggregate(x.clone(), graph.weighted(w.clone()), Reduce::Mean),
                false => ops::aggregate_normalized(x.clone(), graph.weighted(w.clone()), Some(1.0)),
            };
            let grads = ops::backward_from(y.clone(), y.clone());
            [y, x.grad(&grads).unwrap(), w.grad(&grads).unwrap()].map(values)
        });
        assert_eq!(derived, sorted);
    }
}

#[test]
fn a_membership_may_be_unsorted_but_no_edge_may_join_two_graphs() {
    let device = Device::flex();
    let graph = Graph::from_edges(4, [(0, 2), (3, 1)], &device).unwrap();
    let with = |graphs: &[u32]| graph.with_membership(&Index::new(3, graphs, &device).unwrap());
    let batch = with(&[2, 0, 2, 0]).unwrap();
    let parts = Vec::from_iter(batch.unbatch().iter().map(|part| Vec::from_iter(part.topology().edges())));
    assert_eq!(parts, [vec![(1, 0)], vec![], vec![(0, 1)]]);
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0], [4.0]], &device);
    assert_eq!(Padding::new(&batch).pad(x).try_into_vec_as::<f32>().unwrap(), [2.0, 4.0, 0.0, 0.0, 1.0, 3.0]);
    assert_eq!(with(&[2, 0, 2, 1]).unwrap_err().to_string(), "edge 1 joins two graphs of the batch");
    assert!(with(&[0, 0, 0]).is_err());
}

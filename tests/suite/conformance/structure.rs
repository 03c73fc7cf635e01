//! What builds or changes a graph. `oracle/structure.py` says where each reference comes from.

use burn::prelude::*;
use burn_gnn::{
    data::{EdgeSet, NodeSet},
    graph::Topology,
    prelude::*,
    spatial::{FarthestPoints, NeighborSearch, PeriodicCell},
};
use burn_gnn_tests::values;

use super::case::Case;

pub fn random_walk(case: &Case) {
    let (graph, steps) = (case.graph(), case.size("walk_length").unwrap());
    let encoding = if case.has("in.edge_weight") {
        let edges = graph.weighted(case.leaf::<1>("in.edge_weight"));
        edges.random_walk_encoding(steps)
    } else {
        graph.random_walk_encoding(steps)
    };
    assert_eq!(encoding.dims().to_vec(), case.dims("out"));
    case.compare("out", &values(encoding));
}

pub fn knn_graph(case: &Case) {
    compare_search(case, NeighborSearch::nearest(case.size("k").unwrap()));
}

pub fn radius_graph(case: &Case) {
    compare_search(case, NeighborSearch::within(case.number("r").unwrap()));
}

pub fn neighbor_list(case: &Case) {
    let numbers = case.numbers("in.cell");
    let vectors: Vec<&[f64]> = numbers.chunks(3).collect();
    let periodic: Vec<bool> = case.ids("in.pbc").iter().map(|&flag| flag != 0).collect();
    let cell = PeriodicCell::new(&vectors[..], &periodic).unwrap();
    let search = NeighborSearch::within(case.number("cutoff").unwrap());
    compare_search(case, search.with_cells([cell]));
}

/// Draws until the mask is PyG's, which takes 32 tries on average, and compares what is left.
pub fn dropout_edge(case: &Case) {
    let undirected = case.flag("force_undirected", false);
    let mut dropout = EdgeDropoutConfig::new(case.number("p").unwrap()).with_undirected(undirected).init();
    if !case.flag("training", true) {
        dropout = dropout.valid();
    }
    let (graph, pairs) = (case.graph(), case.pairs());
    // PyG draws for one direction, and appends the other.
    let mask_of = |left: &[(usize, usize)]| -> Vec<usize> {
        let is_set = |pair: &(usize, usize)| left.contains(pair) && (!undirected || pair.0 < pair.1);
        pairs.iter().map(|pair| usize::from(is_set(pair))).collect()
    };
    let mut actual = (0..2000)
        .map(|_| pairs_of(dropout.forward(&Tensor::ones([1, 1], &case.device), &graph).graph()))
        .find(|left| mask_of(left) == case.ids("out.mask"))
        .expect("PyG's mask was never drawn");
    let mut expected = case.pairs_in("out.edge_index");
    if undirected {
        actual.sort_unstable();
        expected.sort_unstable();
    }
    assert_eq!(actual, expected);
}

fn pairs_of(graph: &Graph) -> Vec<(usize, usize)> {
    let edges = graph.topology().edges();
    edges.map(|(a, b)| (a as usize, b as usize)).collect()
}

fn compare_search(case: &Case, search: NeighborSearch) {
    let search = search.with_self_loops(case.flag("loop", false));
    let positions = case.leaf::<2>("in.pos");
    let found =
        if case.has("in.batch") { search.connect_batch(&positions, &case.graph()) } else { search.connect(&positions) };
    let found = found.unwrap();

    let (pairs, dims) = (pairs_of(found.graph()), positions.dims()[1]);
    let shifts: Vec<i32> = found.shifts().into_data().iter().collect();
    let mut order: Vec<usize> = (0..pairs.len()).collect();
    order.sort_by_key(|&edge| (pairs[edge].1, pairs[edge].0, &shifts[edge * dims..][..dims]));
    let sorted: Vec<_> = order.iter().map(|&edge| pairs[edge]).collect();
    assert_eq!(sorted, case.pairs_in("out.edge_index"));

    let compare = |name: &str, rows: Vec<f64>, width: usize| {
        let rows = order.iter().flat_map(|&edge| &rows[edge * width..][..width]);
        case.compare(name, &rows.copied().collect::<Vec<_>>());
    };
    compare("out", values(found.distances(positions.clone())), 1);
    if case.has("out.shifts") {
        let shifts = shifts.iter().map(|&shift| f64::from(shift)).collect();
        compare("out.shifts", shifts, dims);
        compare("out.vectors", values(found.vectors(positions)), dims);
    }
}

pub fn two_sets(case: &Case) {
    let search = case
        .size("k")
        .map_or_else(|| NeighborSearch::within(case.number("r").unwrap()), NeighborSearch::nearest);
    let [(sources, of_sources), (targets, of_targets)] = ["", "_dst"].map(|end| {
        let members = Index::new(4, case.ids(&format!("in.batch{end}")), &case.device).unwrap();
        let points = Graph::from_edges::<u32>(members.len(), [], &case.device).unwrap();
        (case.leaf::<2>(&format!("in.pos{end}")), points.with_membership(&members).unwrap())
    });
    let found = search.connect_batch_between((&sources, &of_sources), (&targets, &of_targets)).unwrap();
    assert_eq!(found.graph().membership().as_slice(), of_targets.membership().as_slice());

    let mut edges =
        Vec::from_iter(pairs_of(found.graph()).into_iter().zip(values(found.distances_between(sources, targets))));
    edges.sort_by_key(|&((source, target), _)| (target, source));
    let (pairs, distances): (Vec<_>, Vec<_>) = edges.into_iter().unzip();
    assert_eq!(pairs, case.pairs_in("out.edge_index"));
    case.compare("out", &distances);
}

pub fn farthest_points(case: &Case) {
    let picked = FarthestPoints::ratio(case.number("ratio").unwrap()).sample_batch(&case.leaf("in.pos"), &case.graph());
    assert!(picked.unwrap().as_slice().iter().map(|&id| id as usize).eq(case.ids("out")));
}

pub fn metapath(case: &Case) {
    let count = |kind: &str| case.config["counts"][kind].as_u64().unwrap() as usize;
    let topology = |name: &str| {
        let (sources, targets) = (count(&name[..1]), count(&name[1..]));
        let nodes = if name == "aa" { Nodes::Square(sources) } else { Nodes::Bipartite { sources, targets } };
        Topology::from_edges(nodes, case.pairs_in(&format!("in.edge_index.{name}"))).unwrap()
    };
    let edges = ["aa", "ab", "ba"].map(|name| EdgeSet::new((&name[..1], name, &name[1..]), topology(name)));
    let data = GraphData::from_sets(["a", "b"].map(|kind| NodeSet::new(kind, count(kind))), edges).unwrap();
    let path = Vec::from_iter(case.config["path"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()));
    let data = data.with_metapath("added", &path).unwrap();
    let added = &data.edge_sets()[3];
    assert_eq!(pairs_of(&Graph::new(added.topology().clone(), &case.device)), case.pairs_in("out.edge_index"));
    case.compare("out", added.fields().get("paths").unwrap().as_numbers().unwrap());

    if let [first, second] = path[..] {
        let [first, second] = [first, second].map(|name| Graph::new(topology(name), &case.device));
        let (composed, paths) = first.compose(&second).unwrap();
        assert_eq!(pairs_of(&composed), case.pairs_in("out.edge_index"));
        case.compare("out", &values(paths));
    }
}

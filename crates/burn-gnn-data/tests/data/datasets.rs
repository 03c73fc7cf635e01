//! Fields, splits and batches of graphs.

use burn_gnn_data::{
    Field, GraphDataset, GraphSampler, Labels, NodeDataset, Role, Sampler, Split, generate_rings_and_trees,
};

use crate::{column, floats, listing, pairs, plain};

fn three_nodes() -> NodeDataset {
    let graph = plain(3, [(0, 1)])
        .with_node_field(Role::Features, Field::floats(2, vec![1.0, -3.0, 0.0, 0.0, 2.0, 0.0]).unwrap());
    NodeDataset::new(graph.unwrap(), Labels::classes(2, [Some(0), Some(1), None]).unwrap()).unwrap()
}

#[test]
fn rows_of_zeros_survive_normalisation() {
    assert_eq!(
        floats(three_nodes().normalize_rows().nodes().fields(), Role::Features),
        [0.25, -0.75, 0.0, 0.0, 1.0, 0.0]
    );
}

#[test]
fn splits_are_labelled_and_disjoint() {
    let trained = three_nodes().with_split(Split::Train, [0]).unwrap();
    let error = |nodes: &[i32]| trained.clone().with_split(Split::Test, nodes).unwrap_err().to_string();
    assert_eq!(error(&[0]), "test node 0 is already a training node");
    assert_eq!(error(&[1, 1]), "test node 1 is already a test node");
    assert_eq!(error(&[2]), "test node 2 has no label");
    assert_eq!(error(&[3]), "the id at position 0 is 3, but ids must be in 0..3");
}

#[test]
fn bad_parts_are_named() {
    let error = |role, field| plain(2, []).with_node_field(role, field).unwrap_err().to_string();
    assert_eq!(error(Role::Features, column(&[0.0, f32::NAN])), "`Role::Features` must be finite, but row 1 has NaN");
    assert_eq!(error("age".into(), column(&[0.0])), "the field `age` has 1 rows, but 2 are needed");
    assert_eq!(
        error(Role::Codes, column(&[0.0, 1.0])),
        "`Role::Codes` takes category indices or lists of them, not Floats[2, 1]"
    );
    assert_eq!(
        Field::codes([2, 3], vec![1, 2, 2, 0]).unwrap_err().to_string(),
        "row 1 has the category index 2, but indices must be in 0..2"
    );
    assert_eq!(Labels::classes(2, [0, 2]).unwrap_err().to_string(), "row 1 has class 2, but classes must be in 0..2");
    assert!(three_nodes().with_random_split(0.5, 0.5, 0).is_err());
}

#[test]
fn random_splits_and_folds_are_stratified() {
    let dataset = generate_rings_and_trees(100, 0).unwrap();
    let rings = |graphs: &[u32]| (graphs.len(), graphs.iter().filter(|graph| *graph % 2 == 1).count());
    assert_eq!(Split::ALL.map(|split| rings(dataset.split(split))), [(80, 40), (10, 5), (10, 5)]);
    let mut held_out = Vec::new();
    for fold in 0..10 {
        let folded = dataset.clone().with_fold(fold, 10, 3).unwrap();
        assert_eq!(Split::ALL.map(|split| rings(folded.split(split))), [(90, 45), (10, 5), (0, 0)]);
        held_out.extend_from_slice(folded.split(Split::Valid));
    }
    held_out.sort_unstable();
    assert_eq!(held_out, Vec::from_iter(0..100));
}

#[test]
fn a_fields_role_is_not_guessed_from_its_length() {
    let graph = plain(3, [(0, 1), (1, 2), (2, 0)])
        .with_node_field("x", column(&[10.0, 20.0, 30.0]))
        .unwrap()
        .with_edge_field("x", column(&[7.0, 8.0, 9.0]))
        .unwrap();
    let part = graph.subgraph([0, 1]).unwrap();
    assert_eq!((floats(part.nodes().fields(), "x"), floats(part.edges().fields(), "x")), (vec![10.0, 20.0], vec![7.0]));
    assert_eq!(listing(&graph.subgraph([2, 1]).unwrap()), "1>2");
}

#[test]
fn reverses_take_their_edges_fields() {
    let graph = plain(3, [(0, 1), (1, 2)]).with_edge_field(Role::Weights, column(&[2.0, 3.0])).unwrap();
    assert_eq!(listing(&graph.clone().symmetrize().unwrap()), "0>1*2 1>2*3 1>0*2 2>1*3");
    let typed = graph
        .with_edge_field(Role::Relations, Field::categories(["b", "a"]).unwrap())
        .unwrap()
        .add_reverse_relations()
        .unwrap();
    assert_eq!(listing(&typed), "0>1:b*2 1>2:a*3 1>0:rev_b*2 2>1:rev_a*3");
    assert_eq!([0, 1, 2, 3].map(|relation| typed.reverse_of(relation).unwrap()), [2, 3, 0, 1]);
    assert_eq!(typed.clone().add_reverse_relations().unwrap(), typed);
}

#[test]
fn only_node_ids_shift_in_a_batch() {
    let graph = |nodes: usize| {
        plain(nodes, [(0, 1)])
            .with_node_field("node_index", column(&vec![1.0; nodes]))
            .unwrap()
            .with_edge_field("edge_index", column(&[nodes as f32]))
            .unwrap()
    };
    let dataset = GraphDataset::new(&[3, 2, 2].map(graph), Labels::classes(8, [7; 3]).unwrap())
        .unwrap()
        .with_field("index", column(&[4.0, 5.0, 6.0]))
        .unwrap();
    let sample = GraphSampler::new(&dataset, Split::Train).sample(&[1, 0, 2], 0).unwrap();
    let batch = sample.graph();
    assert_eq!(pairs(batch), [(0, 1), (2, 3), (5, 6)]);
    assert_eq!(sample.seeds.labels.as_ref().unwrap().as_floats(), [7.0; 3]);
    assert_eq!(
        (floats(batch.nodes().fields(), "node_index"), floats(batch.edges().fields(), "edge_index")),
        (vec![1.0; 7], vec![2.0, 3.0, 2.0])
    );
    assert_eq!(floats(&sample.seeds.fields, "index"), [5.0, 4.0, 6.0]);
    assert_eq!(
        (sample.node_ids()[0].as_slice(), sample.edge_ids()[0].as_slice()),
        (&[3, 4, 0, 1, 2, 5, 6][..], &[1, 0, 2][..])
    );
    assert!(
        GraphDataset::new(&[graph(2), plain(2, [])], Labels::classes(1, [0; 2]).unwrap())
            .unwrap_err()
            .to_string()
            .contains("`node_index`")
    );
}

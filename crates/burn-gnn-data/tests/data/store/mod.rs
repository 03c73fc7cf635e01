//! Graphs on disk.

mod conversion;
mod faults;

use std::{fs, path::Path};

use burn_gnn_data::{
    Contents, EdgeSet, Field, Format, GraphData, Names, Neighbors, NodeSampler, NodeSet, Precision, Role, Sampler,
    StoreWriter, TimeBound, read, read_npy, read_store,
};
use burn_gnn_graph::{Nodes, Topology};
use proptest::{collection::vec, prelude::*};

use crate::{floats, plain, seeded};

fn stored(graph: &GraphData, folder: &Path) -> GraphData {
    StoreWriter::create(folder).unwrap().finish(graph).unwrap();
    read_store(folder).unwrap()
}

fn ramp(rows: usize, width: usize) -> Field {
    let values = (0..rows * width).map(|at| (at * 37 % 101) as f32 / 8.0);
    Field::floats(width, values.collect()).unwrap()
}

/// Every kind of set, id and field. `fixtures/store_1` holds it, so it must stay as it is.
fn shop() -> GraphData {
    let users = NodeSet::new("user", 3)
        .with_ids(Names::new(["ann", "=b\"o\nb", "../\u{e9}"]).unwrap())
        .and_then(|set| set.with_field(Role::Features, ramp(3, 2)))
        .and_then(|set| set.with_field(Role::Times, Field::numbers(vec![1.5, 2e9, -3.0])))
        .and_then(|set| set.with_field("../town", Field::categories(["oslo", "", "bonn"])?));
    let items = NodeSet::new("item", 2)
        .with_field(Role::Codes, Field::lists(5, [vec![], vec![4, 4, 0]]).unwrap())
        .and_then(|set| set.with_field("shelf", Field::codes([2, 7], vec![1, 6, 0, 0])?))
        .and_then(|set| set.with_field("size", ramp(2, 3)));
    let between = Nodes::Bipartite { sources: 3, targets: 2 };
    let buys = Topology::from_edges(between, [(2, 1), (0, 0), (2, 1), (1, 0)]).unwrap();
    let buys = EdgeSet::new(("user", "buys", "item"), buys)
        .with_field(Role::Weights, ramp(4, 1))
        .and_then(|set| set.with_field(Role::Features, ramp(4, 2)));
    let none = Topology::from_edges(3, [(0u32, 0); 0]).unwrap();
    let edges = [buys.unwrap(), EdgeSet::new(("user", "knows", "user"), none)];
    let nodes = [users.unwrap(), items.unwrap(), NodeSet::new("shop", 0)];
    let graph = GraphData::from_sets(nodes, edges).unwrap();
    graph.add_reverse_relations().unwrap()
}

#[test]
fn a_store_gives_back_every_kind_of_graph() {
    let folder = tempfile::tempdir().unwrap();
    let typed = plain(3, [(0, 1), (2, 2)]).add_reverse_relations().unwrap();
    for graph in [shop(), typed, plain(0, []), plain(5, [])] {
        let found = stored(&graph, folder.path());
        assert_eq!(found, graph);
        // Over itself, while it is open.
        assert_eq!(stored(&found, folder.path()), graph);
        assert_eq!(found, graph);
    }
    assert!(matches!(read(folder.path()), Ok((Format::Store, Contents::Graph(_)))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store_1");

/// The features of `shop` are exact in each.
const PRECISIONS: [(Precision, &str); 3] =
    [(Precision::F32, "f32"), (Precision::F16, "f16"), (Precision::Bf16, "bf16")];

#[test]
fn stores_of_format_1_open_whole() {
    let widened = |graph: GraphData| {
        let all = |field: &Field| field.select(&Vec::from_iter(0..field.rows() as u32));
        let nodes = graph.node_sets().iter().map(|set| match set.fields().get(Role::Features) {
            Some(field) => set.clone().with_field(Role::Features, all(field)).unwrap(),
            None => set.clone(),
        });
        let edges = graph.edge_sets().iter().map(|set| match set.fields().get(Role::Features) {
            Some(field) => set.clone().with_field(Role::Features, all(field)).unwrap(),
            None => set.clone(),
        });
        let reverses = Vec::from_iter((0..4).map(|relation| graph.reverse_of(relation)));
        (GraphData::from_sets(nodes, edges).unwrap(), reverses)
    };
    for (_, name) in PRECISIONS {
        let found = read_store(Path::new(FIXTURE).join(name)).unwrap();
        assert_eq!(widened(found), widened(shop()), "{name}");
    }
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_a_fixture() {
    assert!(!Path::new(FIXTURE).exists(), "a format's fixture is never written again");
    for (precision, name) in PRECISIONS {
        let folder = Path::new(FIXTURE).join(name);
        let store = StoreWriter::create(&folder).unwrap();
        store.with_precision(precision).finish(&shop()).unwrap();
        fs::remove_file(folder.join("graph-store.lock")).unwrap();
    }
}

#[test]
fn the_arrays_are_plain_npy_files() {
    let folder = tempfile::tempdir().unwrap();
    stored(&shop(), folder.path());
    let array = |name: &str| read_npy(folder.path().join("graph-store-1").join(name)).unwrap();
    assert_eq!(array("nodes-0-features.npy").to_floats().unwrap(), ramp(3, 2));
    for (name, expected) in
        [("offsets", &[0.0, 2.0, 4.0][..]), ("columns", &[0.0, 1.0, 2.0, 2.0]), ("positions", &[1.0, 3.0, 0.0, 2.0])]
    {
        assert_eq!(Vec::from_iter(array(&format!("edges-0-{name}.npy")).values()), expected);
    }
}

#[test]
fn half_precision_rounds_and_refuses_what_it_cannot_hold() {
    let folder = tempfile::tempdir().unwrap();
    let write = |precision, values: [f32; 2]| {
        let features = Field::floats(1, values.into()).unwrap();
        let graph = plain(2, [(0, 1)]).with_node_field(Role::Features, features).unwrap();
        let store = StoreWriter::create(folder.path()).unwrap();
        store.with_precision(precision).finish(&graph)?;
        read_store(folder.path()).map(|graph| floats(graph.nodes().fields(), Role::Features))
    };
    assert_eq!(write(Precision::F16, [2049.0, -0.5]).unwrap(), [2048.0, -0.5]);
    assert_eq!(write(Precision::Bf16, [257.0, 131_072.0]).unwrap(), [256.0, 131_072.0]);
    let error = write(Precision::F16, [1.0, 70_000.0]).unwrap_err().to_string();
    assert!(error.contains("row 1 has 70000") && error.contains("bf16"), "{error}");
}

#[test]
fn parts_that_are_made_on_disk_are_checked() {
    let folder = tempfile::tempdir().unwrap();
    let store = StoreWriter::create(folder.path()).unwrap();
    let edges = [(0, 1), (2, -1)];
    assert_eq!(store.edges(3, edges).unwrap_err().to_string(), Topology::from_edges(3, edges).unwrap_err().to_string());
    assert!(store.features(0).is_err());
    let mut features = store.features(2).unwrap();
    assert!(features.push(&[1.0]).is_err() && features.push(&[1.0, f32::NAN]).is_err());
    features.push(&[1.0, 2.0]).unwrap();
    assert_eq!(features.finish().unwrap(), Field::floats(2, vec![1.0, 2.0]).unwrap());
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Small buffers cut the rows of hubs between passes.
    #[test]
    fn a_store_gives_the_batches_of_the_graph_in_memory(
        edges in vec((0..30u32, prop_oneof![Just(7), 0..30u32]), 0..400),
        buffer in 0..600usize,
        seed: u64,
    ) {
        let count = edges.len();
        let with_fields = |topology| {
            GraphData::new(topology).unwrap()
                .with_node_field(Role::Features, ramp(30, 3)).unwrap()
                .with_node_field(Role::Times, ramp(30, 1)).unwrap()
                .with_edge_field(Role::Weights, ramp(count, 1)).unwrap()
        };
        let folder = tempfile::tempdir().unwrap();
        let store = StoreWriter::create(folder.path()).unwrap().with_buffer(buffer);
        let on_disk = with_fields(store.edges(30, edges.iter().copied()).unwrap());
        store.finish(&on_disk).unwrap();
        let graphs = [with_fields(Topology::from_edges(30, edges).unwrap()), read_store(folder.path()).unwrap()];
        for neighbors in [
            Neighbors::new([3, 2]).with_blocks(true),
            Neighbors::all(2),
            Neighbors::new([3]).with_weights(Role::Weights),
            Neighbors::new([4, 4]).with_time_bound(TimeBound::UpTo),
        ] {
            let [expected, found] = graphs.each_ref().map(|graph| {
                let sampler = NodeSampler::of_type(graph, "node").unwrap().with_neighbors(&neighbors).unwrap();
                let batch = sampler.sample(&[7, 0, 29], seed).unwrap();
                let ids = [&batch.node_ids()[0], &batch.edge_ids()[0]].map(|ids| ids.as_slice().to_vec());
                let degrees = batch.graph().edges().topology().parent_degrees().map(<[f32]>::to_vec);
                let blocks = Vec::from_iter(batch.blocks().iter().map(|block| block.edges.clone()));
                (batch.graph().clone(), ids, degrees, blocks)
            });
            prop_assert_eq!(found, expected);
        }
    }
}

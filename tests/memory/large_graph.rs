//! A graph on disk: its conversion, sampling and inference take no memory for its edges or features.

#[path = "../../examples/large_graph/main.rs"]
#[allow(dead_code, reason = "its `main` is not called")]
mod example;

use std::{fmt::Write, fs};

use burn::prelude::*;
use burn_gnn::{
    data::{GraphReader, NodeSampler, Role, Sampler, StoreWriter, read_store},
    prelude::*,
    train::Layerwise,
};
use burn_gnn_tests::{scattered, tangle};
use clap::Parser;

use crate::Counter;

const MIB: usize = 1 << 20;

#[test]
fn the_example_learns_and_leaves_two_stores() {
    let (_alone, folder) = (Counter::exclusive(), tempfile::tempdir().unwrap());
    for precision in ["f32", "bf16"] {
        let flags = "example --nodes 3000 --edges 30000 --features 64 --epochs 15 --precision";
        let line = flags.split(' ').chain([precision, "--dir", folder.path().to_str().unwrap()]);
        let report = example::run(&example::Args::parse_from(line)).unwrap();
        assert!(report.get("test_accuracy").unwrap() > 0.5, "{report:?}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_eq!(read_store(folder.path().join("graph")).unwrap().num_edges(), 30_000);
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn converting_and_sampling_take_no_memory_for_edges() {
    let (counter, folder) = (Counter::exclusive(), tempfile::tempdir().unwrap());
    let (table, store) = (folder.path().join("edges.csv"), folder.path().join("store"));
    // Both are longer than the start of a file that is held to tell its layout.
    let [few, many] = [300_000, 1_200_000].map(|edges| {
        let mut text = String::from("source,target,weight,relation\n");
        for (source, target) in tangle(2000, 2000, edges) {
            writeln!(text, "{source},{target},0.25,kind{}", source % 3).unwrap();
        }
        fs::write(&table, text).unwrap();
        let converting = counter.peak_of(|| {
            let writer = StoreWriter::create(&store).unwrap().with_buffer(MIB);
            let graph = writer.read(&GraphReader::new().with_edges(&table)).unwrap();
            writer.finish(&graph).unwrap();
        });
        let sampling = counter.peak_of(|| {
            let graph = read_store(&store).unwrap();
            assert_eq!(graph.num_edges(), edges);
            let sampler = NodeSampler::of_type(&graph, "node").unwrap();
            let sampler = sampler.with_neighbors(&Neighbors::new([5, 5])).unwrap();
            sampler.sample(&[1, 2, 3], 0).unwrap();
        });
        [converting, sampling]
    });
    println!("{few:?} and {many:?} bytes");
    // One byte for each edge would be 900,000.
    assert!(many[0] < few[0] + 100_000 && many[1] < 100_000);
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn inference_into_a_store_holds_no_layer_and_changes_no_value() {
    const NODES: usize = 20_000;
    const WIDTH: usize = 128;
    let (counter, folder) = (Counter::exclusive(), tempfile::tempdir().unwrap());
    let (inputs, outputs) = (folder.path().join("inputs"), folder.path().join("outputs"));
    let topology = burn_gnn::graph::Topology::from_edges(NODES, tangle(NODES, NODES, 60_000));
    let graph = GraphData::new(topology.unwrap()).unwrap();
    let graph = graph.with_node_field(Role::Features, scattered(NODES, WIDTH)).unwrap();
    StoreWriter::create(&inputs).unwrap().finish(&graph).unwrap();

    let layers = [0; 2].map(|_| SageConfig::new(WIDTH, WIDTH).init(&Device::flex()));
    let forward = |layer: usize, batch: &Batch| layers[layer].forward(batch.inputs(), batch.layer(0));
    let layerwise = Layerwise::new(&Device::flex()).with_budget(200, 600);
    let expected = layerwise.run(&graph, 2, forward).unwrap();
    let peak = counter.peak_of(|| {
        let store = StoreWriter::create(&outputs).unwrap();
        let found = layerwise.run_into(&store, &read_store(&inputs).unwrap(), 2, forward);
        store.finish(&found.unwrap()).unwrap();
    });
    assert!(peak < NODES * WIDTH * 4 / 2, "{peak} bytes");
    assert!(read_store(&outputs).unwrap() == expected);
}

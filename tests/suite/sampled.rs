//! A model gives the same rows on the whole graph, on a sampled subgraph, on blocks and layer by layer.

use burn::prelude::*;
use burn_gnn::{
    data::{Field, NodeSampler, Role, Sampler},
    graph::Topology,
    prelude::*,
    train::Layerwise,
};
use burn_gnn_tests::{assert_close, devices, scattered, shop, tangle, values, with_values};

const SEEDS: [u32; 4] = [17, 3, 17, 0];

pub fn batch(
    graph: &GraphData,
    node_type: &str,
    neighbors: Option<Neighbors>,
    seeds: &[u32],
    device: &Device,
) -> Batch {
    let sampler = neighbors
        .iter()
        .try_fold(NodeSampler::of_type(graph, node_type).unwrap(), NodeSampler::with_neighbors);
    Batch::new(sampler.unwrap().sample(seeds, 0).unwrap(), device)
}

pub fn of_seeds(rows: Tensor<2>, batch: &Batch) -> Tensor<2> {
    let index = Index::new(rows.dims()[0], batch.seeds().node_rows(), batch.device()).unwrap();
    ops::gather(rows, &index)
}

fn features(graph: &GraphData, set: usize) -> Vec<f64> {
    graph.node_sets()[set]
        .fields()
        .get(Role::Features)
        .unwrap()
        .select(&SEEDS)
        .to_floats()
        .iter()
        .map(|&value| value.into())
        .collect()
}

#[test]
fn a_repeated_seed_is_neither_doubled_nor_dropped() {
    for device in &devices() {
        let batch = batch(
            &with_values(&[1.0, 2.0, 4.0], &[(0, 1), (2, 1)]),
            "node",
            Some(Neighbors::all(1).with_blocks(true)),
            &[1, 1, 0],
            device,
        );
        for edges in [batch.edges(), batch.layer(0)] {
            assert_close(of_seeds(ops::aggregate(batch.inputs(), edges, Reduce::Sum), &batch), &[5.0, 5.0, 0.0]);
        }
    }
}

#[test]
fn plain_and_typed_graphs() {
    let edges = [tangle(40, 40, 90), vec![(9, 9), (9, 3), (9, 0)]].concat();
    let plain = GraphData::new(Topology::from_edges(40, edges.clone()).unwrap())
        .unwrap()
        .with_node_field(Role::Features, scattered(40, 4))
        .unwrap();
    let weighted = plain
        .clone()
        .with_edge_field(
            Role::Weights,
            Field::floats(1, (0..edges.len()).map(|edge| 1.0 + (edge % 3) as f32).collect()).unwrap(),
        )
        .unwrap();
    let typed = plain
        .clone()
        .with_edge_field(
            Role::Relations,
            Field::codes([3], (0..edges.len() as u32).map(|edge| edge % 3).collect()).unwrap(),
        )
        .unwrap();
    let featured = plain.clone().with_edge_field(Role::Features, scattered(edges.len(), 2)).unwrap();
    for device in devices().into_iter().map(Device::without_autodiff) {
        let gcn = || GcnConfig::new(4, 4).init(&device).into();
        let cases: [(&GraphData, [AnyLayer; 2]); 5] = [
            (&plain, [gcn(), gcn()]),
            (&weighted, [gcn(), gcn()]),
            (&plain, [SageConfig::new(4, 4).init(&device).into(), GatConfig::new(4, 4).init(&device).into()]),
            (&typed, [(); 2].map(|()| RgcnConfig::new(4, 4, 3).init(&device).into())),
            (&featured, [(); 2].map(|()| CgConvConfig::new(4).with_d_edge(Some(2)).init(&device).into())),
        ];
        for (graph, layers) in cases {
            let run = |neighbors| {
                let batch = batch(graph, "node", neighbors, &SEEDS, &device);
                let rows = (0..2).fold(batch.inputs(), |x, layer| layers[layer].forward(x, batch.layer(layer)));
                (rows.dims()[0], of_seeds(rows, &batch))
            };
            let (whole, subgraph, blocks) =
                (values(run(None).1), run(Some(Neighbors::all(2))), run(Some(Neighbors::all(2).with_blocks(true))));
            assert!(blocks.0 == 3 && subgraph.0 > 3 && subgraph.0 < 40);
            assert_close(subgraph.1, &whole);
            assert_close(blocks.1, &whole);
            assert_close(
                run(Some(Neighbors::new([2, 1]).with_blocks(true))).1,
                &values(run(Some(Neighbors::new([2, 1]))).1),
            );
            let by_layer = Layerwise::new(&device)
                .with_budget(16, 30)
                .run(graph, 2, |layer, batch| layers[layer].forward(batch.inputs(), batch.layer(0)))
                .unwrap();
            assert_close(Tensor::<1>::from_floats(&features(&by_layer, 0)[..], &device), &whole);
        }
    }
}

#[test]
fn heterogeneous_graphs() {
    let graph = shop();
    for device in devices().into_iter().map(Device::without_autodiff) {
        let wrapper = HeteroConfig::new().init(
            graph
                .relations()
                .into_iter()
                .map(|relation| (relation, GatConfig::new(4, 4).init(&device))),
        );
        let hgt = HgtConfig::new(
            [("user", 4), ("item", 4)].map(|(name, width)| (name.to_string(), width)).into(),
            graph.relations(),
            4,
        )
        .init(&device);
        let layer = |layer: usize, x: ByType, edges: &HeteroGraph| {
            if layer == 0 { wrapper.forward(x, edges) } else { hgt.forward(x, edges) }
        };
        let by_layer = Layerwise::new(&device)
            .with_budget(16, 100)
            .run(&graph, 2, |number, batch| layer(number, batch.inputs_by_type(), &batch.hetero_layer(0)))
            .unwrap();
        for (set, node_type) in ["user", "item"].into_iter().enumerate() {
            let run = |neighbors| {
                let batch = batch(&graph, node_type, neighbors, &SEEDS, &device);
                let rows =
                    (0..2).fold(batch.inputs_by_type(), |x, number| layer(number, x, &batch.hetero_layer(number)));
                (rows.iter().map(|(_, rows)| rows.dims()[0]).sum::<usize>(), of_seeds(rows[node_type].clone(), &batch))
            };
            let (whole, blocks) = (values(run(None).1), run(Some(Neighbors::all(2).with_blocks(true))));
            assert_eq!(blocks.0, 3);
            assert_close(blocks.1, &whole);
            assert_close(run(Some(Neighbors::all(2))).1, &whole);
            assert_close(Tensor::<1>::from_floats(&features(&by_layer, set)[..], &device), &whole);
        }
    }
}

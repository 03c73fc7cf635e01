//! The losses of models that learn without labels, and the linear probe.

use burn_gnn::{
    data::{Field, Labels},
    graph::Topology,
    prelude::*,
    unsupervised::*,
};

use super::Case;

fn encoder(case: &Case) -> Gcn {
    GcnConfig::new(case.size("in_channels").unwrap(), case.size("out_channels").unwrap()).init(&case.device)
}

fn verify_autoencoder(case: &Case, model: GraphAutoencoder<Gcn>) {
    let (graph, nodes) = (case.graph(), case.dims("in.x")[0]);
    let shifted = case.pairs().into_iter().map(|(source, target)| ((source + 1) % nodes, target));
    let negatives = Graph::from_edges(nodes, shifted, &case.device).unwrap();
    case.verify(case.load(model).losses(case.leaf("in.x"), &graph, &negatives, false).mean());
}

pub fn autoencoder(case: &Case) {
    verify_autoencoder(case, GraphAutoencoder::new(encoder(case)));
}

pub fn variational_autoencoder(case: &Case) {
    verify_autoencoder(case, GraphAutoencoder::variational(encoder(case)));
}

pub fn infomax(case: &Case) {
    let model = case.load(DeepGraphInfomax::new(encoder(case), case.size("out_channels").unwrap(), &case.device));
    case.verify(model.losses(case.leaf("in.x"), case.leaf("in.corrupted"), case.graph()).mean());
}

pub fn probe(case: &Case) {
    let (rows, width) = (case.dims("in.x")[0], case.dims("in.x")[1]);
    let labels = Labels::classes(case.size("classes").unwrap(), case.ids("in.y").into_iter().map(|class| class as u32));
    let graph = GraphData::new(Topology::from_edges::<u32>(rows, []).unwrap()).unwrap();
    let dataset = NodeDataset::new(graph, labels.unwrap())
        .unwrap()
        .with_split(Split::Train, 0..rows / 2)
        .unwrap();
    let dataset = dataset.with_split(Split::Test, rows / 2..rows).unwrap();
    let embeddings = Field::floats(width, case.numbers("in.x").into_iter().map(|value| value as f32).collect());
    let probed = linear_probe(&dataset, &embeddings.unwrap(), Split::Test, &case.device).unwrap();
    case.compare("out", &[probed.get(Metric::Loss).unwrap()]);
}

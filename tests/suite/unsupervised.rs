//! Learning node embeddings without labels.

use burn::prelude::*;
use burn_gnn::{data::generate_communities, prelude::*, train::TaskError, unsupervised::*};

/// Trains the model, and checks that its loss falls and that its embeddings separate the communities better than
/// before. An untrained encoder is already well above chance.
fn assert_learns<M: SelfSupervised + 'static>(model: impl Fn(usize, &Device) -> M, neighbors: Option<Neighbors>) {
    let (dataset, device) = (generate_communities(300, 0).unwrap(), Device::flex().autodiff());
    let task = EmbeddingTask::new(dataset.graph().clone(), &device).with_epochs(30).with_progress(false);
    let task = neighbors.into_iter().fold(task.with_batch_size(150), EmbeddingTask::with_neighbors);
    let accuracy = |model: &M| {
        let embeddings = task.embeddings(model).unwrap();
        assert_eq!((embeddings.rows(), embeddings.width()), (300, 16));
        assert_eq!(task.embeddings(model).unwrap(), embeddings);
        linear_probe(&dataset, &embeddings, Split::Test, &device)
            .unwrap()
            .get(Metric::Accuracy)
            .unwrap()
    };
    let untrained = model(dataset.input_width(), &device);
    let before = accuracy(&untrained);
    let run = task.run(untrained, FusedAdamConfig::new().init(), 0.01).unwrap();
    let (first, last, after) = (run.history[0].loss, run.history[29].loss, accuracy(&run.model));
    assert!(last < 0.9 * first, "the loss went from {first} to {last}");
    assert!(after > before + 0.05, "the accuracy went from {before} to {after}");
}

fn infomax(width: usize, device: &Device) -> DeepGraphInfomax<Gcn> {
    DeepGraphInfomax::new(GcnConfig::new(width, 16).with_activation(Activation::Prelu).init(device), 16, device)
}

#[test]
fn infomax_learns_on_the_whole_graph_and_on_samples() {
    assert_learns(infomax, None);
    assert_learns(infomax, Some(Neighbors::new([10])));
}

#[test]
fn autoencoders_learn() {
    let encoder =
        |width, output, device: &Device| StackConfig::new(width, 32, 2).with_d_output(Some(output)).init_gcn(device);
    assert_learns(|width, device| GraphAutoencoder::new(encoder(width, 16, device)), None);
    assert_learns(|width, device| GraphAutoencoder::variational(encoder(width, 32, device)), None);
}

#[test]
fn an_encoder_that_is_deeper_than_the_sample_is_refused() {
    let (dataset, device) = (generate_communities(300, 0).unwrap(), Device::flex().autodiff());
    let model = GraphAutoencoder::new(StackConfig::new(dataset.input_width(), 8, 2).init_sage(&device));
    let task = EmbeddingTask::new(dataset.graph().clone(), &device).with_neighbors(Neighbors::new([5]));
    assert!(matches!(task.fit(model, FusedAdamConfig::new().init(), 0.01), Err(TaskError::TooFewHops)));
}

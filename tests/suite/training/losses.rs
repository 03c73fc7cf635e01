//! The losses, against values worked out by hand.

use burn::prelude::*;
use burn_gnn::{
    data::{Field, Labels, LinkSampler, Links, Negatives, NodeSampler, Role, Sampler},
    graph::End,
    prelude::*,
    train::loss,
};
use burn_gnn_tests::{assert_close, column, devices, with_values};

const NAN: f32 = f32::NAN;

fn softplus(x: f64) -> f64 {
    x.exp().ln_1p()
}

#[test]
fn known_labels_count_by_their_seeds_weights() {
    for device in &devices() {
        let graph = with_values(&[0.0; 2], &[])
            .with_node_field(Role::Weights, Field::numbers(vec![1.0, 3.0]))
            .unwrap();
        for (labels, expected, gradient) in [
            (
                Labels::classes(2, [1, 0]),
                (softplus(-1.0) + 3.0 * 200.0) / 4.0,
                [0.067_235_4, -0.067_235_4, -0.75, 0.75],
            ),
            (
                Labels::binary(2, vec![1.0, NAN, NAN, 0.0]),
                (softplus(0.0) + 3.0 * 100.0) / 4.0,
                [-0.125, 0.0, 0.0, 0.75],
            ),
            (Labels::values(2, vec![NAN, 3.0, -99.0, NAN]), (4.0 + 3.0) / 4.0, [0.0, -1.0, -1.5, 0.0]),
            (Labels::values(2, vec![NAN; 4]), 0.0, [0.0; 4]),
        ] {
            let dataset = NodeDataset::new(graph.clone(), labels.unwrap()).unwrap();
            let batch = Batch::new(NodeSampler::new(&dataset, Split::Train).sample(&[0, 1], 0).unwrap(), device);
            let outputs = Tensor::<2>::from_floats([[0.0, 1.0], [-100.0, 100.0]], device).require_grad();
            let loss = loss::standard(outputs.clone(), &batch);
            assert_close(outputs.grad(&loss.backward()).unwrap(), &gradient);
            assert_close(loss, &[expected]);
        }
    }
}

#[test]
fn each_link_is_set_against_its_own_negatives() {
    for device in &devices() {
        // The first link has two negatives, and the second one.
        let dataset = LinkDataset::new(with_values(&[0.0; 4], &[(1, 0)]))
            .with_links(Split::Train, Links::new([(0, 1), (1, 2)]).unwrap())
            .unwrap();
        let sampler = LinkSampler::new(&dataset, Split::Train).with_negatives(Negatives::new(2).with_end(End::Target));
        let batch = Batch::new(sampler.sample(&[0, 1], 0).unwrap(), device);
        let outputs = || column(&[0.0, 1000.0, 0.0, 1.0, 1001.0], device).without_autodiff();
        assert_close(loss::standard(outputs(), &batch), &[(1.5 * softplus(0.0) + 0.5 * softplus(1.0) + 1001.0) / 4.0]);
        assert_close(loss::ranking(outputs(), &batch), &[((2.0 + 1f64.exp()).ln() + softplus(1.0)) / 2.0]);
    }
}

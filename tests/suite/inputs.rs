//! Encoders of codes, and the embedding table with its optimisers.

use burn::{
    module::Param,
    nn::Initializer,
    optim::{AdaGradConfig, AdamConfig, GradientsParams},
    prelude::*,
};
use burn_gnn::{data::Field, graph::Codes, message::MessageInputs, prelude::*};
use burn_gnn_tests::{assert_close, devices, values};

#[test]
fn a_rows_codes_add_up_and_each_column_has_its_own() {
    for device in &devices() {
        for (field, output, gradient) in [
            (Field::codes([2, 2], vec![0, 0, 1, 0]), &[101.0, 110.0][..], [1.0, 1.0, 2.0, 0.0]),
            (Field::lists(4, [vec![3, 0, 3], vec![], vec![1]]), &[2001.0, 0.0, 10.0], [1.0, 1.0, 0.0, 2.0]),
        ] {
            let field = field.unwrap();
            let mut encoder = CodeEncoderConfig::new(field.code_sizes().into(), 1).init(device);
            encoder.weight = Param::from_data([[1.0], [10.0], [100.0], [1000.0]], device);
            let rows = encoder.forward(&Codes::new(&field, device).unwrap());
            assert_close(encoder.weight.grad(&rows.clone().sum().backward()).unwrap(), &gradient);
            assert_close(rows, output);
        }
    }
}

fn table(optimizer: SparseOptimizer, device: &Device) -> EmbeddingTable {
    EmbeddingTableConfig::new(4, 2)
        .with_optimizer(optimizer)
        .with_initializer(Initializer::Ones)
        .init(device)
}

/// A loss whose gradient differs by row and by column.
fn loss(rows: Tensor<2>) -> Tensor<1> {
    let targets = Tensor::<1>::from_floats([3.0, -1.0, 0.5, 2.0, -4.0, 0.0], &rows.device()).reshape([3, 2]);
    (rows - targets).square().sum()
}

fn step(table: &EmbeddingTable, ids: [u32; 3], device: &Device) {
    loss(table.forward(&Index::new(4, ids, device).unwrap())).backward();
    step_embedding_tables(table, 0.1);
}

#[test]
fn rows_that_every_step_uses_follow_burns_dense_optimisers() {
    for device in &devices() {
        for (sparse, mut dense) in [
            (SparseOptimizer::ADAM, AdamConfig::new().with_epsilon(1e-8).init()),
            (SparseOptimizer::ADAGRAD, AdaGradConfig::new().with_epsilon(1e-10).init()),
        ] {
            let (table, mut weight): (_, Param<Tensor<2>>) =
                (table(sparse, device), Initializer::Ones.init([4, 2], device));
            for _ in 0..4 {
                step(&table, [2, 0, 2], device);
                let grads = loss(ops::gather(weight.val(), &Index::new(4, [2, 0, 2], device).unwrap())).backward();
                let grads = GradientsParams::from_grads(grads, &weight);
                weight = dense.step(0.1, weight, grads);
            }
            assert_close(table.weight(), &values(weight.val()));
        }
    }
}

#[test]
fn a_row_that_a_step_does_not_use_stays_despite_its_momentum() {
    let device = &Device::flex().autodiff();
    let table = table(SparseOptimizer::ADAM, device);
    step(&table, [0, 1, 2], device);
    let snapshot = table.valid();
    step(&table, [1, 2, 3], device);
    let (before, after) = (values(snapshot.weight()), values(table.weight()));
    assert_close(snapshot.weight(), &[1.1, 0.9, 0.9, 1.1, 0.9, 0.9, 1.0, 1.0]);
    assert!(before[..2] == after[..2] && before[2..].iter().zip(&after[2..]).all(|(before, after)| before != after));
    let ids = Index::new(4, [0], device).unwrap();
    assert!(
        !snapshot.forward(&ids).is_tracked()
            && !table.clone().freeze().forward(&ids).is_tracked()
            && snapshot.train().forward(&ids).is_tracked()
    );
    assert_eq!(table.forward(&Index::new(4, [0; 0], device).unwrap()).dims(), [0, 2]);
}

#[test]
fn a_saved_table_goes_on_as_if_unbroken() {
    let (device, folder) = (&Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let (unbroken, path) = (table(SparseOptimizer::ADAM, device), folder.path().join("table.bpk"));
    step(&unbroken, [0, 1, 2], device);
    unbroken.clone().save_file(&path).unwrap();
    let resumed = table(SparseOptimizer::ADAM, device).load_file(&path);
    [&unbroken, &resumed].into_iter().for_each(|table| step(table, [2, 0, 3], device));
    assert_eq!(values(resumed.weight()), values(unbroken.weight()));
    assert!(EmbeddingTableConfig::new(5, 2).init(device).try_load_file(&path).is_err());
}

#[test]
fn a_message_reads_the_codes_of_both_its_ends() {
    for device in &devices() {
        let nodes = Nodes::Bipartite { sources: 3, targets: 2 };
        let graph = Graph::from_edges(nodes, [(2, 0), (0, 1), (1, 0)], device).unwrap();
        let inputs = MessageInputs::new()
            .with_source_codes(Tensor::from_ints([[1], [2], [3]], device))
            .with_target_codes(Tensor::from_ints([[10], [20]], device))
            .with_target_codes(Tensor::from_ints([[100], [200]], device));
        let messages = graph.map_edges(&None::<Mlp>, inputs, |_, e| {
            (e.source_codes(0) + e.target_codes(0) + e.target_codes(1)).float()
        });
        assert_eq!(values(messages), [113.0, 221.0, 112.0]);
    }
}

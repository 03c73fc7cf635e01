//! Loaders: their batches, their threads and Burn's use of them.

use burn::{data::dataloader::DataLoader, prelude::*};
use burn_gnn::{
    data::{DataError, GraphSampler, Labels, NodeSampler, Sample, Sampler, generate_communities},
    prelude::*,
    train::Loader,
};
use burn_gnn_tests::{assert_close, devices, with_values};

fn seeds(loader: &dyn DataLoader<Batch>) -> Vec<Vec<u32>> {
    loader.iter().map(|batch| batch.unwrap().seeds().ids.clone()).collect()
}

fn graphs(sizes: &[&[f32]]) -> GraphSampler {
    let graphs = Vec::from_iter(
        sizes
            .iter()
            .map(|values| with_values(values, &Vec::from_iter((1..values.len()).map(|node| (0, node))))),
    );
    let dataset = GraphDataset::new(&graphs, Labels::classes(9, 0..sizes.len() as u32).unwrap()).unwrap();
    GraphSampler::of_graphs(&dataset, 0..sizes.len()).unwrap()
}

#[test]
fn batches_follow_the_seed_and_the_epoch_and_not_the_threads() {
    let sampler = NodeSampler::new(&generate_communities(500, 0).unwrap(), Split::Train)
        .with_neighbors(&Neighbors::new([2, 2]))
        .unwrap();
    let loader = Loader::new(sampler, &Device::flex()).with_batch_size(8).with_shuffle(true).with_seed(7);
    let epoch = |loader: &Loader| {
        Vec::from_iter(loader.batches().map(|batch| batch.unwrap().edge_rows().ids().as_slice().to_vec()))
    };
    let alone = loader.clone().with_workers(0);
    let [first, second] = [epoch(&alone), epoch(&alone)];
    assert!(first.len() == 7 && first != second);
    for workers in [1, 4, 20] {
        let threaded = loader.clone().with_workers(workers).with_prefetch(workers / 2);
        assert_eq!([epoch(&threaded), epoch(&threaded)], [first.clone(), second.clone()]);
    }
    assert_eq!(epoch(&loader.clone().with_epoch(1)), second);
    assert_ne!(epoch(&loader.with_seed(8)), first);
}

#[test]
fn slices_share_out_every_item_once() {
    let loader = Loader::new(graphs(&[&[0.0][..]; 7]), &Device::flex())
        .with_batch_size(2)
        .with_shuffle(true);
    let mut all = [seeds(&*loader.slice(0, 3)), seeds(&*loader.slice(3, 7).slice(0, 4)), seeds(&*loader.slice(7, 7))]
        .concat()
        .concat();
    all.sort_unstable();
    assert_eq!(all, [0, 1, 2, 3, 4, 5, 6]);
    let mut epoch = loader.iter();
    let done = Vec::from_iter(std::iter::from_fn(|| epoch.next().map(|_| epoch.progress().items_processed)));
    assert_eq!(done, [2, 4, 6, 7]);
}

#[test]
fn a_budget_ends_a_batch_and_drops_no_graph() {
    let loader = Loader::new(graphs(&[2, 3, 9, 1, 1, 1, 1].map(|nodes| &[0.0; 9][..nodes])), &Device::flex());
    assert_eq!(seeds(&loader.clone().with_budget(5, 99)), [&[0, 1][..], &[2], &[3, 4, 5, 6]]);
    assert_eq!(seeds(&loader.with_budget(99, 2).with_batch_size(3)), [&[0][..], &[1], &[2], &[3, 4, 5], &[6]]);
}

#[test]
fn an_empty_graph_keeps_its_row_and_its_label() {
    for device in &devices() {
        let batch = Loader::new(graphs(&[&[1.0, 3.0], &[], &[5.0], &[]]), device)
            .batches()
            .next()
            .unwrap()
            .unwrap();
        assert_close(
            GlobalPoolConfig::new(Reduce::Mean).init().forward(batch.inputs(), &batch.graph()),
            &[2.0, 0.0, 5.0, 0.0],
        );
        assert_close(batch.labels(), &[0.0, 1.0, 2.0, 3.0]);
    }
}

/// Takes each item from a sampler of its own.
#[derive(Debug)]
struct Alternating(Vec<NodeSampler>);

impl Sampler for Alternating {
    fn items(&self) -> &[u32] {
        &[0, 1, 0]
    }

    fn sample(&self, items: &[u32], seed: u64) -> Result<Sample, DataError> {
        self.0[items[0] as usize].sample(&[0], seed)
    }
}

#[test]
fn the_copy_of_a_whole_graph_follows_the_graph_and_the_device() {
    let graphs = [with_values(&[1.0, 2.0], &[(0, 1)]), with_values(&[3.0, 4.0], &[(1, 0)])];
    let loader = Loader::new(
        Alternating(graphs.iter().map(|graph| NodeSampler::of_type(graph, "node").unwrap()).collect()),
        &Device::flex(),
    )
    .with_batch_size(1);
    assert!(!loader.batches().next().unwrap().unwrap().inputs().is_autodiff());
    for device in &devices() {
        for (batch, expected) in
            loader
                .to_device(device)
                .iter()
                .map(Result::unwrap)
                .zip([[0.0, 1.0], [4.0, 0.0], [0.0, 1.0]])
        {
            assert!(batch.inputs().is_autodiff() && batch.graph().device() == device);
            assert_close(ops::aggregate(batch.inputs(), batch.edges(), Reduce::Sum), &expected);
        }
    }
}

#[test]
fn changing_a_batchs_tensor_leaves_the_data_set_alone() {
    let sampler = NodeSampler::of_type(&with_values(&[1.0, 2.0], &[]), "node").unwrap();
    let inputs = || Batch::new(sampler.sample(&[0], 0).unwrap(), &Device::flex()).inputs();
    assert_close(inputs() * 3.0, &[3.0, 6.0]);
    assert_close(ops::epilogue(inputs(), None, Activation::Tanh, 0.0), &[1f64.tanh(), 2f64.tanh()]);
    assert_close(inputs(), &[1.0, 2.0]);
}

#[test]
#[should_panic(expected = "index out of bounds")]
fn a_workers_panic_reaches_the_caller() {
    let sampler = Alternating(vec![NodeSampler::of_type(&with_values(&[1.0], &[]), "node").unwrap()]);
    Loader::new(sampler, &Device::flex())
        .with_batch_size(1)
        .with_workers(2)
        .batches()
        .for_each(drop);
}

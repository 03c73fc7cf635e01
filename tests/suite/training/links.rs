//! Link tasks.

use burn::{nn::Initializer, optim::AdamConfig, prelude::*};
use burn_gnn::{
    data::{EdgeSet, EdgeSplit, Field, LabelKind, Links, Negatives, NodeSet, Role, TimeBound, generate_triples},
    graph::{End, Topology},
    prelude::*,
    train::loss,
};
use burn_gnn_tests::{devices, scattered, with_values};

/// Scores a pair by the product of its nodes' values.
fn products(device: &Device) -> LinkModel<Gcn, DotProduct> {
    LinkModel::new(GcnConfig::new(1, 1).with_initializer(Initializer::Ones).init(device), DotProduct::new())
}

#[test]
fn ranks_are_filtered_by_every_split() {
    let links = |pairs: &[(u32, u32)]| Links::new(pairs.iter().copied()).unwrap();
    let dataset = LinkDataset::new(with_values(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 2.0], &[]));
    let dataset = Split::ALL
        .into_iter()
        .zip([&[(0, 5)][..], &[(0, 4)], &[(0, 1), (0, 2)]])
        .fold(dataset, |dataset, (split, pairs)| dataset.with_links(split, links(pairs)).unwrap());
    for device in &devices() {
        let whole = LinkTask::new(dataset.clone(), device).with_negatives(Negatives::new(9).with_end(End::Target));
        for task in [
            whole.clone(),
            whole.clone().with_neighbors(Neighbors::all(1)).with_batch_size(1),
            whole.clone().with_ranking_among_all(false),
        ] {
            // The rivals are nodes 3 and 6: node 1 is below one and ties with the other, and node 2 is below one.
            let evaluation = task.evaluate(&products(device), Split::Test).unwrap();
            assert_eq!(
                [Metric::Mrr, Metric::HitsAt(2)].map(|metric| evaluation.get(metric).unwrap()),
                [(1.0 / 2.5 + 1.0 / 2.0) / 2.0, 0.5]
            );
        }
        // For recall the two test links compete: the order is 3, 2, then 1 and 6.
        let evaluation = whole.evaluate(&products(device), Split::Test).unwrap();
        assert_eq!([1, 3, 4].map(|k| evaluation.get(Metric::RecallAt(k)).unwrap()), [0.0, 0.5, 1.0]);
        // As a source, node 0 is last of the six that are not the target.
        let both_ends = LinkTask::new(dataset.clone(), device).evaluate(&products(device), Split::Test).unwrap();
        assert!((both_ends.get(Metric::Mrr).unwrap() - (0.4 + 0.5 + 2.0 / 6.0) / 4.0).abs() < 1e-12);
        assert_eq!(
            whole.predict(&products(device), links(&[(3, 4), (1, 1)])).unwrap().as_floats().unwrap(),
            [20.0, 4.0]
        );
    }
}

#[test]
fn recall_is_over_sets_and_leaks_are_reported() {
    let device = &Device::flex();
    let dataset = LinkDataset::new(with_values(&[1.0, 9.0, 5.0, 2.0], &[(2, 2)]))
        .with_links(Split::Valid, Links::new([(2, 2)]).unwrap())
        .and_then(|dataset| dataset.with_links(Split::Test, Links::new([(0, 1), (0, 1), (0, 1), (0, 3)]).unwrap()));
    let task = LinkTask::new(dataset.unwrap(), device);
    assert_eq!(task.evaluate(&products(device), Split::Test).unwrap().get(Metric::RecallAt(1)).unwrap(), 0.5);
    assert!(matches!(&task.warnings()[..], [only] if only.starts_with("1 of the 1 validation links")));
}

/// The score is 1 within a clique and 0 between two.
#[test]
fn a_perfect_model_ranks_an_undirected_list_perfectly() {
    let pairs = (0..12).flat_map(|a| (0..a).map(move |b| (a, b))).filter(|(a, b)| a % 2 == b % 2);
    let sides = Field::floats(2, (0..24).map(|at| f32::from(at / 2 % 2 == at % 2)).collect()).unwrap();
    let graph = GraphData::new(Topology::from_edges(12, pairs).unwrap())
        .unwrap()
        .with_node_field(Role::Features, sides)
        .unwrap();
    let dataset = EdgeSplit::new(0.1, 0.2).apply(&graph).unwrap().map_graphs(GraphData::symmetrize).unwrap();
    let model = LinkModel::new(AppnpConfig::new(1, 1.0).init(), DotProduct::new());
    let evaluation = LinkTask::new(dataset, &Device::flex()).evaluate(&model, Split::Test).unwrap();
    assert_eq!(evaluation.get(Metric::Mrr).unwrap(), 1.0);
}

#[derive(Module, Debug)]
pub struct Featureless {
    table: EmbeddingTable,
    layer: Rgcn,
}

impl GraphModel for Featureless {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.layer.forward(self.table.forward(&batch.node_ids()), batch.layer(0))
    }
}

pub fn knowledge_graph(device: &Device) -> (LinkTask, LinkModel<Featureless, DistMult>) {
    let dataset = generate_triples(60, 0).unwrap().map_graphs(GraphData::add_reverse_relations).unwrap();
    let encoder = Featureless {
        table: EmbeddingTableConfig::new(60, 16).init(device),
        layer: RgcnConfig::new(16, 16, 8).init(device),
    };
    (
        LinkTask::new(dataset, device)
            .with_loss(loss::ranking)
            .with_progress(false)
            .with_batch_size(400),
        LinkModel::new(encoder, DistMultConfig::new(16, 4).init(device)),
    )
}

/// Chance is 0.09.
#[test]
fn a_knowledge_graph_is_learned_whole_and_sampled() {
    let sampled = (Device::flex().autodiff(), Some(Neighbors::new([20]).with_blocks(true)));
    for (device, neighbors) in devices().into_iter().map(|device| (device, None)).chain([sampled]) {
        let (task, model) = knowledge_graph(&device);
        let task = neighbors
            .into_iter()
            .fold(task.with_epochs(5).with_validation_interval(5), LinkTask::with_neighbors);
        let untrained = burn_gnn_tests::values(model.encoder.table.weight());
        let trained = task.fit(model.clone(), AdamConfig::new().init(), 0.05).unwrap();
        let mrr = task.evaluate(&trained, Split::Test).unwrap().get(Metric::Mrr).unwrap();
        assert!(mrr > 0.2, "{mrr} for {task:?}");
        let [given, returned] = [model, trained].map(|model| burn_gnn_tests::values(model.encoder.table.weight()));
        assert!(given == untrained && returned != untrained);
    }
}

#[test]
fn ratings_between_two_types_are_regressed_under_a_time_bound() {
    // Enough ratings for a model to carry over to pairs that it has not seen.
    let pairs = (0..20)
        .flat_map(|user| (0..30).map(move |item| (user, item)))
        .filter(|(user, item)| (user * 7 + item * 3) % 5 < 3);
    let buys = Topology::from_edges(Nodes::Bipartite { sources: 20, targets: 30 }, pairs).unwrap();
    let count = buys.num_edges() as u32;
    let nodes = [("user", 20), ("item", 30)]
        .map(|(name, count)| NodeSet::new(name, count).with_field(Role::Features, scattered(count, 4)).unwrap());
    let graph = GraphData::from_sets(nodes, [EdgeSet::new(("user", "buys", "item"), buys)]).unwrap();
    let (device, graph) = (&Device::flex().autodiff(), graph.add_reverse_relations().unwrap());
    let first_feature = |set: usize, node: u32| {
        f64::from(graph.node_sets()[set].fields().get(Role::Features).unwrap().to_floats()[4 * node as usize])
    };
    let ratings = Field::numbers(
        graph.edge_sets()[0]
            .topology()
            .edges()
            .map(|(user, item)| 2.0 * first_feature(0, user) - first_feature(1, item))
            .collect(),
    );
    let rated = graph
        .clone()
        .map_edges(("user", "buys", "item"), |edges| {
            edges
                .with_field("stars", ratings)?
                .with_field(Role::Times, Field::numbers((0..count).map(|edge| f64::from(edge * 7 % count)).collect()))
        })
        .unwrap();
    let dataset = EdgeSplit::new(0.0, 0.2)
        .with_time_order(true)
        .with_relations(["buys"])
        .with_labels("stars", LabelKind::Values)
        .apply(&rated)
        .unwrap();
    let encoder = super::PerRelation::new(&graph, 8, device);
    let model = LinkModel::new(encoder, MlpDecoderConfig::new(8, 16).init(device));
    let task = LinkTask::new(dataset, device)
        .with_neighbors(Neighbors::new([3]).with_time_bound(TimeBound::Before).with_blocks(true))
        .with_epochs(100)
        .with_progress(false);
    let error = task
        .clone()
        .with_negatives(Negatives::new(1))
        .fit(model.clone(), AdamConfig::new().init(), 0.02)
        .unwrap_err();
    assert!(error.to_string().contains("negatives have no class or value"), "{error}");
    let rmse = |model| task.evaluate(model, Split::Test).unwrap().get(Metric::Rmse).unwrap();
    let trained = task.fit(model.clone(), AdamConfig::new().init(), 0.02).unwrap();
    assert!(rmse(&trained) < 0.3 * rmse(&model), "{} from {}", rmse(&trained), rmse(&model));
}

#[test]
fn validation_on_a_large_graph_ranks_a_share_and_evaluation_ranks_all() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static RANKED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Module, Debug)]
    struct Counting {
        inner: DotProduct,
    }

    impl Decoder for Counting {
        fn forward(&self, x: Tensor<2>, pairs: &Graph, relations: &Index) -> Tensor<2> {
            self.inner.forward(x, pairs, relations)
        }

        fn score_all(&self, known: Tensor<2>, relations: &Index, candidates: Tensor<2>, end: End) -> Tensor<2> {
            RANKED.fetch_add(known.dims()[0], Relaxed);
            self.inner.score_all(known, relations, candidates, end)
        }
    }

    let device = &Device::flex().autodiff();
    let ring = |step: u32| Links::new((0..1000).map(|node| (node, (node + step) % 1000))).unwrap();
    let dataset = LinkDataset::new(with_values(&[1.0; 1000], &[]));
    let dataset = dataset
        .with_links(Split::Train, ring(1))
        .unwrap()
        .with_links(Split::Valid, ring(2))
        .unwrap();
    let task = LinkTask::new(dataset, device).with_epochs(1);
    let ranked_in = |task: &LinkTask| {
        let model = LinkModel::new(products(device).encoder, Counting { inner: DotProduct::new() });
        let model = task.fit(model, AdamConfig::new().init(), 0.01).unwrap();
        let in_training = RANKED.swap(0, Relaxed);
        task.evaluate(&model, Split::Valid).unwrap();
        [in_training, RANKED.swap(0, Relaxed)]
    };
    assert_eq!(ranked_in(&task), [2 * 512, 2 * 1000]);
    assert_eq!(ranked_in(&task.with_ranking_among_all(true)), [2 * 1000; 2]);
}

//! LightGCN between two node types, and the best unseen targets of a source.

use burn::prelude::*;
use burn_gnn::{
    batch::Rows,
    data::{EdgeSet, EdgeSplit, Field, NodeSet, Role, TimeBound, TimeSplit},
    graph::Topology,
    prelude::*,
};
use burn_gnn_check::reference::Matrix;
use burn_gnn_tests::{Layout, assert_close, devices, tensor_of, values};

fn matrix(dims: [usize; 2], device: &Device) -> Tensor<2> {
    let entries = Matrix::from_fn(dims, |row, column| ((row * 31 + column * 17 + dims[0]) as f64).sin());
    tensor_of(&entries, Layout::Contiguous, device, burn::tensor::DType::F32)
}

/// The last user and the last item have no edges, and one pair has two.
#[test]
fn light_gcn_between_two_types_equals_it_on_one_graph_of_both() {
    let pairs = [(0, 0), (0, 1), (0, 3), (1, 1), (1, 1), (1, 2)];
    let layer = LightGcnConfig::new().init();
    for (device, is_weighted) in devices().iter().flat_map(|device| [(device, false), (device, true)]) {
        let bipartite = Graph::from_edges(Nodes::Bipartite { sources: 3, targets: 5 }, pairs, device).unwrap();
        let forwards = pairs.map(|(user, item)| (user, 3 + item));
        let joined =
            Graph::from_edges(8, [forwards, forwards.map(|(user, item)| (item, user))].concat(), device).unwrap();
        let results = |is_bipartite: bool| {
            let x = matrix([8, 3], device).autodiff().require_grad();
            let weights = (matrix([6, 1], device) + 1.5).autodiff().require_grad();
            let edges = |graph: &Graph| {
                let copies = graph.num_edges() / pairs.len();
                if is_weighted { graph.weighted(weights.clone().repeat_dim(0, copies)) } else { Edges::from(graph) }
            };
            let y = if is_bipartite {
                let users = layer.forward(x.clone().narrow(0, 3, 5), edges(&bipartite.reverse()));
                Tensor::cat(vec![users, layer.forward(x.clone().narrow(0, 0, 3), edges(&bipartite))], 0)
            } else {
                layer.forward(x.clone(), edges(&joined))
            };
            let grads = (y.clone().square() + y.clone()).sum().backward();
            Vec::from_iter([Some(y), x.grad(&grads), weights.grad(&grads)].into_iter().flatten())
        };
        let (actual, expected) = (results(true), results(false));
        assert_eq!(actual.len(), 2 + usize::from(is_weighted));
        actual
            .into_iter()
            .zip(expected)
            .for_each(|(actual, expected)| assert_close(actual, &values(expected)));
    }
}

#[derive(Module, Debug)]
struct Embeddings {
    by_type: Named<InputEncoder>,
}

impl GraphModel for Embeddings {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        self.by_type.forward(batch)
    }
}

/// A model for a graph in which user `u` has the items `3u` and `3u + 1`.
fn recommender(users: usize, items: usize) -> (Predictor<LinkModel<Embeddings, DotProduct>>, GraphData) {
    let pairs = (0..users).flat_map(|user| [0, 1].map(|next| (user, (3 * user + next) % items)));
    let buys = Topology::from_edges(Nodes::Bipartite { sources: users, targets: items }, pairs).unwrap();
    let nodes = [NodeSet::new("user", users), NodeSet::new("item", items)];
    let graph = GraphData::from_sets(nodes, [EdgeSet::new(("user", "buys", "item"), buys)]).unwrap();
    let device = &Device::flex();
    let model =
        LinkModel::new(Embeddings { by_type: InputEncoderConfig::init_by_type(&graph, 4, device) }, DotProduct::new());
    (
        LinkTask::new(EdgeSplit::new(0.0, 0.0).apply(&graph).unwrap(), device)
            .predictor(&model)
            .unwrap(),
        graph,
    )
}

/// The scores take two chunks.
#[test]
fn recommendations_are_the_best_of_the_unseen_items() {
    let (predictor, graph) = recommender(800, 3000);
    let scorer = predictor.on(&graph).unwrap();
    let best = scorer.recommend("buys", scorer.ids("user").unwrap(), 3).unwrap();
    assert_eq!(best.len(), 800 * 3);
    for user in [0, 698, 699, 799] {
        let unseen = (0..3000).filter(|item| ![3 * user, 3 * user + 1].contains(item));
        let all = scorer
            .pairs(unseen.map(|item| (user.to_string(), "buys".into(), item.to_string())))
            .unwrap();
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by(|&a, &b| all.values(b)[0].total_cmp(&all.values(a)[0]));
        for (rank, &row) in order[..3].iter().enumerate() {
            assert!((best.values(3 * user + rank)[0] - all.values(row)[0]).abs() < 1e-6);
        }
    }

    let everything = scorer.recommend("buys", ["1"], usize::MAX).unwrap();
    let items = Vec::from_iter((0..everything.len()).map(|row| everything.key(row)[2].as_str()));
    assert!(items.len() == 2998 && !items.contains(&"3") && !items.contains(&"4"));
    assert!(scorer.recommend("buys", [""; 0], 3).unwrap().is_empty());
    assert!(scorer.recommend("buys", ["800"], 3).unwrap_err().to_string().contains("no `user` node"));
}

/// Embeds a node as the sum of `ln(1 + age)` over its edges.
#[derive(Module, Debug)]
struct LogAges {}

impl GraphModel for LogAges {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let integers = Tensor::arange(0..Rows::AGE_FEATURES as i64, batch.device()).float().unsqueeze_dim::<2>(1);
        ops::scatter(batch.edge_rows().age_features().matmul(integers), batch.graph().targets(), Reduce::Sum)
    }
}

#[test]
fn the_ages_of_a_pair_to_predict_are_counted_from_the_latest_edge() {
    let graph = GraphData::new(Topology::from_edges(3, [(2, 0), (2, 1), (0, 2), (1, 2)]).unwrap()).unwrap();
    let graph = graph
        .with_edge_field(Role::Times, Field::numbers(vec![1.0, 901.0, 950.0, 1000.0]))
        .unwrap();
    let dataset = EdgeSplit::by_time(TimeSplit::at(1000.0, 1000.0)).apply(&graph).unwrap();
    let task =
        LinkTask::new(dataset, &Device::flex()).with_neighbors(Neighbors::all(1).with_time_bound(TimeBound::Before));
    let predictor = task.predictor(&LinkModel::new(LogAges {}, DotProduct::new())).unwrap();
    let score = predictor.on(&graph).unwrap().pairs([("0", "edge", "1")]).unwrap().values(0)[0];
    assert!((score - 1000f32.ln() * 100f32.ln()).abs() < 1e-4, "{score}");
}

//! One of every layer, behind one signature, for tests that hold for them all.

use burn::{module::Param, prelude::*};
use burn_gnn::prelude::*;

/// The width of the edge features that some read.
pub const D_EDGE: usize = 2;
const RELATIONS: usize = 3;

/// A module that maps node features to a matrix. Saved fixtures hold these variants' names.
#[derive(Module, Debug)]
#[allow(missing_docs, clippy::large_enum_variant, reason = "each variant is its layer")]
pub enum Subject {
    Any(AnyLayer),
    Gcn2(Gcn2),
    PointNet(PointNet),
    Gps(Gps<Sage>),
    Stack(Stack<Gin>),
    Egnn(Egnn),
    GConvGru(GConvGru),
    Dcrnn(Dcrnn),
    Tgcn(Tgcn),
    GraphNorm(GraphNorm),
    PairNorm(PairNorm),
    Attentional(AttentionalPool),
    Set2Set(Set2Set),
    TopK(TopKPool),
    Sag(SagPool),
    Jump(JumpingKnowledge),
    Painn(Painn),
    InstanceNorm(GraphInstanceNorm),
    LayerNorm(GraphLayerNorm),
}

/// What a subject reads from the edges, beside weights.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reads {
    /// Not even weights.
    Nothing,
    /// Only weights.
    Weights,
    /// Features of this width.
    Features(usize),
    /// Relations.
    Relations,
}

impl Reads {
    /// The graph with `weights` and, from `features`, whatever else is read.
    pub fn edges(self, graph: &Graph, weights: Option<Tensor<2>>, features: Tensor<2>) -> Edges {
        let edges = weights.into_iter().fold(Edges::from(graph), Edges::weighted);
        match self {
            Self::Nothing | Self::Weights => edges,
            Self::Features(_) => edges.with_features(features),
            Self::Relations => {
                let ids = (0..graph.num_edges()).map(|edge| edge % RELATIONS);
                edges.with_relations(&Index::new(RELATIONS, ids, graph.device()).unwrap())
            }
        }
    }

    /// The width of the `features` to give.
    pub fn width(self) -> usize {
        if let Self::Features(width) = self { width } else { 1 }
    }
}

impl GraphLayer for Subject {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        let (graph, other) = (edges.graph(), ops::epilogue(x.clone(), None, Activation::Tanh, 0.0));
        match self {
            Self::Any(layer) => layer.forward(x, &edges),
            Self::Gcn2(layer) => layer.forward(x, other, &edges),
            Self::PointNet(layer) => layer.forward(Some(x), other, &edges),
            Self::Gps(layer) => layer.forward(x, &edges),
            Self::Stack(model) => model.forward(x, &edges),
            Self::Egnn(layer) => layer.forward(x, other, &edges).0,
            Self::GConvGru(cell) => cell.forward(x, &edges, Some(other)),
            Self::Dcrnn(cell) => cell.forward(x, &edges, Some(other)),
            Self::Tgcn(cell) => cell.forward(x, &edges, Some(other)),
            Self::GraphNorm(norm) => norm.forward(x, graph),
            Self::PairNorm(norm) => norm.forward(x, graph),
            Self::Attentional(pool) => pool.forward(x, graph),
            Self::Set2Set(pool) => pool.forward(x, graph),
            Self::TopK(pool) => summed(pool.forward(x, &edges)),
            Self::Sag(pool) => summed(pool.forward(x, &edges)),
            Self::Painn(layer) => {
                // Burn does not stack empty tensors reliably.
                let vectors = (x.dims()[0] > 0).then(|| Tensor::stack(vec![other.clone(), x.clone(), -other], 1));
                layer.forward(x, vectors, &edges).0
            }
            Self::InstanceNorm(norm) => norm.forward(x, graph),
            Self::LayerNorm(norm) => norm.forward(x, graph),
            Self::Jump(jump) => jump.forward(vec![x, other]),
        }
    }
}

fn summed(pooled: Pooled) -> Tensor<2> {
    ops::aggregate(pooled.x, pooled.edges, Reduce::Sum)
}

/// The layers that do not map one matrix on one graph to another, or that only wrap or reduce. Each has tests of its
/// own. A test fails for a layer that is neither here nor in one of the lists below.
pub const TESTED_APART: [&str; 13] = [
    "CodeEncoder",
    "DenseGcn",
    "DenseGraphConv",
    "DenseSage",
    "EdgeDropout",
    "EmbeddingTable",
    "GlobalPool",
    "Hetero",
    "Hgt",
    "MeshBlock",
    "Mlp",
    "Offload",
    "Trilinear",
];

/// A name, the layer, and what it reads.
pub type Entry = (&'static str, Subject, Reads);

/// The layers whose kernels are their own, which have tests of their own. `width` is even.
pub fn fused_layers(width: usize, device: &Device) -> Vec<Entry> {
    use Reads::{Features, Relations, Weights};
    let (d_edge, mlp) = (Some(D_EDGE), |widths: &[usize]| MlpConfig::new(widths.into()).init(device));
    let layers: [(_, AnyLayer, _); 15] = [
        ("Gcn", GcnConfig::new(width, width).init(device).into(), Weights),
        ("Sgc", SgcConfig::new(width, width).init(device).into(), Weights),
        ("Sage", SageConfig::new(width, width).with_project(true).init(device).into(), Weights),
        ("Gin", GinConfig::new().with_eps(0.25).init(mlp(&[width; 3]), device).into(), Weights),
        ("Gine", GineConfig::new(width).with_d_edge(d_edge).init(mlp(&[width; 2]), device).into(), Features(D_EDGE)),
        ("GraphConv", GraphConvConfig::new(width, width).init(device).into(), Weights),
        (
            "Gat",
            GatConfig::new(width, width).with_d_edge(d_edge).with_residual(true).init(device).into(),
            Features(D_EDGE),
        ),
        ("GatV2", GatV2Config::new(width, width).with_d_edge(d_edge).init(device).into(), Features(D_EDGE)),
        ("GraphTransformer", GraphTransformerConfig::new(width, width).with_gate(true).init(device).into(), Weights),
        ("CgConv", CgConvConfig::new(width).with_norm(Some(Norm::Layer)).init(device).into(), Weights),
        ("ResGated", ResGatedConfig::new(width, width).init(device).into(), Weights),
        ("EdgeConv", EdgeConvConfig::new().init(mlp(&[2 * width, width])).into(), Weights),
        (
            "NnConv",
            NnConvConfig::new(width, width).init(mlp(&[D_EDGE, width * width]), device).into(),
            Features(D_EDGE),
        ),
        (
            "Rgcn",
            RgcnConfig::new(width, width, RELATIONS)
                .with_decomposition(Decomposition::Bases(2))
                .init(device)
                .into(),
            Relations,
        ),
        (
            "Rgat",
            RgatConfig::new(width, width, RELATIONS)
                .with_cardinality(Some(Cardinality::Scaled))
                .init(device)
                .into(),
            Relations,
        ),
    ];
    layers.map(|(name, layer, reads)| (name, Subject::Any(layer), reads)).into()
}

/// The layers that are composed of the operations, with smooth activations. `width` is even.
pub fn composed_layers(width: usize, device: &Device) -> Vec<Entry> {
    use Reads::{Features, Nothing, Relations, Weights};
    let tanh = Activation::Tanh;
    let mlp = |widths: &[usize]| MlpConfig::new(widths.into()).with_activation(tanh);
    let normed = |widths: &[usize]| mlp(widths).with_norm(Some(Norm::Batch)).init(device);
    let wide_gmm = |config: GmmConfig| {
        let mut layer = config.init(device);
        layer.deviations = Param::from_tensor(Tensor::ones(layer.deviations.dims(), device));
        layer.into()
    };
    let filter = CfConvConfig::new(width, width, 2.0).with_filters(width).with_gaussians(width);
    let layers: [(_, AnyLayer, _); 17] = [
        ("Appnp", AppnpConfig::new(2, 0.1).init().into(), Weights),
        ("LightGcn", LightGcnConfig::new().init().into(), Weights),
        ("Tag", TagConfig::new(width, width).with_hops(2).init(device).into(), Weights),
        ("Cheb", ChebConfig::new(width, width, 3).init(device).into(), Weights),
        (
            "Cheb, unnormalised",
            ChebConfig::new(width, width + 1, 3)
                .with_laplacian(Laplacian::Unnormalized)
                .init(device)
                .into(),
            Weights,
        ),
        ("GatedGraph", GatedGraphConfig::new(width + 1, 2).init(device).into(), Weights),
        (
            "Arma",
            ArmaConfig::new(width, width)
                .with_stacks(2)
                .with_steps(2)
                .with_activation(tanh)
                .init(device)
                .into(),
            Weights,
        ),
        (
            "Film",
            FilmConfig::new(width, width)
                .with_relations(RELATIONS)
                .with_activation(tanh)
                .init(device)
                .into(),
            Relations,
        ),
        ("Gmm", wide_gmm(GmmConfig::new(width, width, D_EDGE, 2)), Features(D_EDGE)),
        (
            "Gmm, separate",
            wide_gmm(GmmConfig::new(width, 1, D_EDGE, 1).with_separate_gaussians(true)),
            Features(D_EDGE),
        ),
        (
            "Pna",
            PnaConfig::new(width, width, vec![1, 2, 3])
                .with_d_edge(Some(D_EDGE))
                .with_towers(2)
                .with_divide_input(true)
                .init(device)
                .into(),
            Features(D_EDGE),
        ),
        (
            "Pna with linear messages",
            PnaConfig::new(width, width, vec![1, 2, 3]).with_towers(2).init(device).into(),
            Nothing,
        ),
        (
            "GenConv",
            GenConvConfig::new(width, width)
                .with_train_reduce(true)
                .with_message_norm(true)
                .with_depth(1)
                .init(device)
                .into(),
            Weights,
        ),
        (
            "GenConv, power",
            GenConvConfig::new(width, width + 1)
                .with_reduce(GenReduce::PowerMean(1.5))
                .with_train_reduce(true)
                .with_depth(1)
                .init(device)
                .into(),
            Weights,
        ),
        ("CfConv", filter.init(device).into(), Features(1)),
        ("SchNetBlock", filter.init_block(device).into(), Features(1)),
        (
            "EdgeConv with a batch norm",
            EdgeConvConfig::new()
                .with_reduce(Reduce::Mean)
                .init(normed(&[2 * width, 8, width]))
                .into(),
            Weights,
        ),
    ];
    let stack = StackConfig::new(width, width, 2)
        .with_norm(Some(Norm::Batch))
        .with_activation(tanh)
        .with_residual(true)
        .with_jump(Some(Jump::Concat))
        .with_recompute(true);
    let gps = GpsConfig::new(width).with_heads(2).with_hidden_activation(tanh);
    let several = SageConfig::new(width, width).with_aggregators(Some(vec![Aggregator::Sum, Aggregator::Variance]));
    let others = [
        (
            "Gcn2",
            Subject::Gcn2(Gcn2Config::new(width, 0.1).with_beta(0.4).with_shared_weights(false).init(device)),
            Weights,
        ),
        (
            "PointNet",
            Subject::PointNet(
                PointNetConfig::new()
                    .with_reduce(Reduce::Mean)
                    .init(mlp(&[2 * width, 8]).init(device), Some(mlp(&[8, width]).init(device))),
            ),
            Weights,
        ),
        ("Gps", Subject::Gps(gps.init(SageConfig::new(width, width).init(device), device)), Weights),
        ("Stack", Subject::Stack(stack.init_gin(device)), Weights),
        ("Egnn", Subject::Egnn(EgnnConfig::new(width, width).init(device)), Weights),
        ("GConvGru", Subject::GConvGru(GConvGruConfig::new(width, width, 2).init(device)), Weights),
        ("Dcrnn", Subject::Dcrnn(DcrnnConfig::new(width, width).init(device)), Weights),
        ("Tgcn", Subject::Tgcn(TgcnConfig::new(width, width).init(device)), Weights),
        ("GraphNorm", Subject::GraphNorm(GraphNormConfig::new(width).init(device)), Nothing),
        ("PairNorm", Subject::PairNorm(PairNormConfig::new().init()), Nothing),
        (
            "AttentionalPool",
            Subject::Attentional(
                AttentionalPoolConfig::new().init(mlp(&[width, 1]).init(device), Some(mlp(&[width; 2]).init(device))),
            ),
            Nothing,
        ),
        ("Set2Set", Subject::Set2Set(Set2SetConfig::new(width, 2).with_depth(2).init(device)), Nothing),
        ("TopKPool", Subject::TopK(TopKPoolConfig::new(width).with_keep(Keep::MinScore(0.0)).init(device)), Weights),
        ("SagPool", Subject::Sag(SagPoolConfig::new(width).with_keep(Keep::MinScore(0.0)).init(device)), Weights),
        ("Painn", Subject::Painn(PainnConfig::new(width, 3.0).with_radial_functions(3).init(device)), Features(3)),
        (
            "GraphInstanceNorm",
            Subject::InstanceNorm(GraphInstanceNormConfig::new(width).with_affine(true).init(device)),
            Nothing,
        ),
        ("GraphLayerNorm", Subject::LayerNorm(GraphLayerNormConfig::new(width).init(device)), Nothing),
        (
            "Sage with several aggregators and PReLU",
            Subject::Any(several.with_activation(Activation::Prelu).init(device).into()),
            Weights,
        ),
        ("JumpingKnowledge", Subject::Jump(JumpingKnowledgeConfig::new(Jump::Lstm, width, 2).init(device)), Nothing),
    ];
    layers
        .into_iter()
        .map(|(name, layer, reads)| (name, Subject::Any(layer), reads))
        .chain(others)
        .collect()
}

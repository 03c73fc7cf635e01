//! The workloads of `peer/README.md` and `README.md`, each on burn-gnn and on Burn's built-in
//! operations.

mod attention;
mod epoch;
mod gates;
mod least_work;
mod messages;
mod models;
mod molecule;
mod products;
mod relations;
mod sampling;
mod sums;

use std::path::PathBuf;

use burn::{
    prelude::*,
    tensor::{Distribution, Gradients},
};
use burn_gnn::{data::DataError, prelude::*};
use clap::ValueEnum;
pub use least_work::Work;

use crate::{
    generator::{
        self, ARXIV, CORA_SIZE, DENSE, EdgeList, PRODUCTS, RGAT, RGAT_LARGE, RGCN, RGCN_MANY, STAR_LEAVES, Skewed,
        Typed, TypedEdges, band, checksum, joined, small_graph, sweep, typed_checksum,
    },
    real_graphs,
    stock::StockGraph,
};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Workload {
    Spmm,
    SpmmMax,
    Sddmm,
    Gcn,
    Sage,
    Gat,
    Gatv2,
    Transformer,
    Gcn3,
    DenseSpmm,
    DenseGat,
    DenseGatv2,
    CoraSize,
    SgcBatches,
    Cgconv,
    Rgcn,
    RgcnMany,
    Temporal,
    Rgat,
    RgatLarge,
    Trilinear,
    Sample,
    GcnNotredame,
    #[value(name = "rgcn_fb15k")]
    RgcnFb15k,
    #[value(name = "spmm_1")]
    Spmm1,
    #[value(name = "spmm_7")]
    Spmm7,
    #[value(name = "spmm_16")]
    Spmm16,
    #[value(name = "spmm_40")]
    Spmm40,
    #[value(name = "spmm_100")]
    Spmm100,
    #[value(name = "spmm_512")]
    Spmm512,
    Star,
    SageEpoch,
    GinMolecule,
    #[value(name = "gat_1m")]
    Gat1m,
    #[value(name = "gat_2m")]
    Gat2m,
    #[value(name = "gat_5m")]
    Gat5m,
    #[value(name = "gat_10m")]
    Gat10m,
    Edgeconv,
    Fagcn,
    Pna,
    Schnet,
    Molecules,
    Products,
    #[value(name = "spmm_bf16")]
    SpmmBf16,
    #[value(name = "gatv2_edges")]
    Gatv2Edges,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Variant {
    BurnGnn,
    BurnStock,
}

/// What a step leaves behind: its output, and the gradient of its first leaf.
pub type Outcome = [Tensor<2>; 2];

pub struct Case {
    /// Forward and backward. Outputs and gradients are alive together, as in the PyTorch baseline.
    pub step: Box<dyn FnMut() -> Outcome>,
    pub checksum: String,
}

pub struct Setup {
    pub variant: Variant,
    /// With autodiff.
    pub device: Device,
    /// A divisor of the size, which is 1 except in the test that the variants agree.
    pub shrink: usize,
    /// The folder of the real graphs.
    pub data: Option<PathBuf>,
}

impl Workload {
    /// The folder under `--data` that it reads, if it needs one.
    pub fn dataset(self) -> Option<&'static str> {
        match self {
            Self::GcnNotredame => Some(real_graphs::NOTRE_DAME),
            Self::RgcnFb15k => Some(real_graphs::FB15K),
            _ => None,
        }
    }

    /// Whether it is also written in Burn's built-in operations.
    pub fn has_stock_variant(self) -> bool {
        use Workload::*;
        !matches!(self, Edgeconv | Fagcn | Pna | Schnet | Molecules | Products | SpmmBf16 | Gatv2Edges)
    }

    pub fn build(self, setup: &Setup) -> Result<Case, DataError> {
        setup.device.seed(0);
        let data = setup.data.as_deref();
        Ok(match self {
            Self::Spmm => setup.on(ARXIV, |input| input.weighted_sum(128)),
            Self::DenseSpmm => setup.on(DENSE, |input| input.weighted_sum(64)),
            Self::SpmmMax => setup.on(ARXIV, |input| input.max(128)),
            Self::Sddmm => setup.on(ARXIV, |input| input.dot(128)),
            Self::Gcn => setup.on(ARXIV, |input| input.gcn(128)),
            Self::Sage => setup.on(ARXIV, |input| input.sage(128)),
            Self::Gcn3 => setup.on(ARXIV, |input| input.gcn_model(&[128, 256, 256, 40])),
            Self::CoraSize => setup.on(CORA_SIZE, |input| input.gcn_model(&[1433, 16, 7])),
            Self::SgcBatches => setup.sgc_batches(),
            Self::Gat => setup.on(ARXIV, |input| input.gat(128)),
            Self::Gatv2 => setup.on(ARXIV, |input| input.gatv2(128)),
            Self::Transformer => setup.on(ARXIV, |input| input.transformer(128)),
            Self::DenseGat => setup.on(DENSE, |input| input.gat(64)),
            Self::DenseGatv2 => setup.on(DENSE, |input| input.gatv2(64)),
            Self::Cgconv => {
                let graphs: Vec<_> = (0..100 / setup.shrink).map(small_graph).collect();
                setup.on_edges(joined(&graphs), |input| input.cgconv(32))
            }
            Self::Rgcn => setup.on_typed(RGCN, |input, types| input.rgcn(types, 128, Decomposition::Full)),
            Self::RgcnMany => {
                setup.on_typed(RGCN_MANY, |input, types| input.rgcn(types, 100, Decomposition::Bases(30)))
            }
            Self::Rgat => setup.on_typed(RGAT, |input, types| input.rgat(types, 64)),
            Self::RgatLarge => setup.on_typed(RGAT_LARGE, |input, types| input.rgat(types, 128)),
            Self::Temporal => {
                let nodes = 600 / setup.shrink as u32;
                let edges = (0..nodes * nodes).map(|edge| (edge % nodes, edge / nodes));
                setup.on_edges((nodes as usize, edges.collect()), |input| input.temporal(80, 32))
            }
            Self::Trilinear => setup.trilinear(),
            Self::Sample => setup.on(ARXIV, |input| input.sample(128)),
            Self::GcnNotredame => setup.on_edges(real_graphs::notre_dame(data)?, |input| input.gcn(128)),
            Self::RgcnFb15k => setup.on_typed_edges(real_graphs::fb15k(data)?, |input, types| {
                input.rgcn(types, 100, Decomposition::Bases(30))
            }),
            Self::Spmm1 => setup.on(ARXIV, |input| input.weighted_sum(1)),
            Self::Spmm7 => setup.on(ARXIV, |input| input.weighted_sum(7)),
            Self::Spmm16 => setup.on(ARXIV, |input| input.weighted_sum(16)),
            Self::Spmm40 => setup.on(ARXIV, |input| input.weighted_sum(40)),
            Self::Spmm100 => setup.on(ARXIV, |input| input.weighted_sum(100)),
            // A quarter of the graph, so that the features take as much memory as at 128.
            Self::Spmm512 => setup.on(ARXIV.shrunk(4), |input| input.weighted_sum(512)),
            Self::Star => setup.on_edges(generator::star(STAR_LEAVES / setup.shrink), |input| input.weighted_sum(32)),
            Self::SageEpoch => setup.on(ARXIV, |input| input.sage_epoch()),
            Self::GinMolecule => setup.on_edges(generator::molecule(), |input| input.gin_inference()),
            Self::Gat1m => setup.on(sweep(1), |input| input.gat(64)),
            Self::Gat2m => setup.on(sweep(2), |input| input.gat(64)),
            Self::Gat5m => setup.on(sweep(5), |input| input.gat(64)),
            Self::Gat10m => setup.on(sweep(10), |input| input.gat(64)),
            Self::Edgeconv => setup.on(ARXIV, |input| input.edgeconv(64)),
            Self::Fagcn => setup.on(ARXIV, |input| input.fagcn(64)),
            Self::Pna => setup.on(ARXIV, |input| input.pna(64)),
            Self::Schnet => setup.on_edges(band(20_000 / setup.shrink, 30), |input| input.schnet(128)),
            Self::Molecules => setup.molecules(),
            Self::Products => setup.on(PRODUCTS, |input| input.products()),
            Self::Gatv2Edges => setup.on(ARXIV, |input| input.gatv2_edges(128)),
            Self::SpmmBf16 => setup.on(ARXIV, |input| input.half_sum(128)),
        })
    }
}

const HEADS: usize = 4;

type Step = Box<dyn FnMut() -> Outcome>;
type Forward<I = Tensor<2>> = Box<dyn Fn(I) -> Tensor<2>>;

impl Setup {
    fn on(&self, graph: Skewed, step: impl FnOnce(&Input) -> Step) -> Case {
        let graph = graph.shrunk(self.shrink);
        self.on_edges((graph.nodes, graph.edges()), step)
    }

    fn on_typed(&self, typed: Typed, step: impl FnOnce(&Input, &Index) -> Step) -> Case {
        self.on_typed_edges(typed.listed(self.shrink), step)
    }

    fn on_typed_edges(&self, graph: TypedEdges, step: impl FnOnce(&Input, &Index) -> Step) -> Case {
        let input = Input { setup: self, nodes: graph.nodes, edges: graph.edges };
        let types = Index::new(graph.relations, graph.types, &self.device).expect("valid ids");
        Case { step: step(&input, &types), checksum: typed_checksum(input.edges, types.as_slice().iter().copied()) }
    }

    fn on_edges(&self, (nodes, edges): (usize, EdgeList), step: impl FnOnce(&Input) -> Step) -> Case {
        let input = Input { setup: self, nodes, edges };
        Case { step: step(&input), checksum: checksum(input.edges) }
    }

    fn normal<const D: usize>(&self, dims: [usize; D]) -> Tensor<D> {
        Tensor::random(dims, Distribution::Normal(0.0, 1.0), &self.device)
    }

    /// Parameters are made on first use, which must not be the timed one.
    fn ready<M: Module>(&self, module: M) -> M {
        module.valid().train()
    }
}

fn outcome(output: Tensor<2>, leaf: &Tensor<2>, grads: Gradients) -> Outcome {
    [output.without_autodiff(), leaf.grad(&grads).expect("the leaf has a gradient")]
}

struct Input<'a> {
    setup: &'a Setup,
    nodes: usize,
    edges: EdgeList,
}

impl Input<'_> {
    fn graph(&self) -> Graph {
        let graph = Graph::from_edges(self.nodes, self.edges.iter().copied(), &self.setup.device).expect("valid ids");
        graph.prepare();
        graph
    }

    fn stock(&self, build: fn(usize, &[(u32, u32)], &Device) -> StockGraph) -> StockGraph {
        build(self.nodes, &self.edges, &self.setup.device)
    }

    fn features(&self, width: usize) -> Tensor<2> {
        self.setup.normal([self.nodes, width])
    }

    /// A step from features of this width, and a fixed gradient of an output of this shape.
    fn step(&self, width: usize, output: [usize; 2], forward: Forward) -> Step {
        let (x, cotangent) = (self.features(width).require_grad(), self.setup.normal(output));
        Box::new(move || {
            let y = forward(x.clone());
            outcome(y.clone(), &x, ops::backward_from(y, cotangent.clone()))
        })
    }

    fn node_step(&self, width: usize, forward: Forward) -> Step {
        self.step(width, [self.nodes, width], forward)
    }

    /// A layer that keeps the width, beside the same function of its parameters.
    fn layer<L: GraphLayer + 'static>(
        &self,
        (width, layer): (usize, L),
        edges: impl FnOnce() -> Edges,
        stock_graph: fn(usize, &[(u32, u32)], &Device) -> StockGraph,
        stock: impl Fn(&L, &StockGraph, Tensor<2>) -> Tensor<2> + 'static,
    ) -> Step {
        let layer = self.setup.ready(layer);
        let copy = layer.clone();
        self.node_step(
            width,
            self.either(
                (edges, move |edges: &Edges, x| layer.forward(x, edges)),
                (|| self.stock(stock_graph), move |graph: &StockGraph, x| stock(&copy, graph, x)),
            ),
        )
    }

    /// Builds only the variant that was asked for, from the graph that it takes.
    fn either<G: 'static, I>(
        &self,
        (graph, fused): (impl FnOnce() -> G, impl Fn(&G, I) -> Tensor<2> + 'static),
        (stock_graph, stock): (impl FnOnce() -> StockGraph, impl Fn(&StockGraph, I) -> Tensor<2> + 'static),
    ) -> Forward<I> {
        match self.setup.variant {
            Variant::BurnGnn => {
                let graph = graph();
                Box::new(move |input| fused(&graph, input))
            }
            Variant::BurnStock => {
                let graph = stock_graph();
                Box::new(move |input| stock(&graph, input))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GENERATOR;

    #[test]
    fn both_variants_compute_the_same_function() {
        let _alone = GENERATOR.lock();
        let all = Workload::value_variants().iter();
        for &workload in all.filter(|w| w.has_stock_variant() && w.dataset().is_none()) {
            let [fused, stock] = [Variant::BurnGnn, Variant::BurnStock].map(|variant| {
                let setup = Setup { variant, device: Device::flex().autodiff(), shrink: 100, data: None };
                (workload.build(&setup).unwrap().step)()
            });
            for (fused, stock) in fused.into_iter().zip(stock) {
                let scale = stock.clone().abs().max().into_scalar::<f32>();
                let error = (fused - stock).abs().max().into_scalar::<f32>();
                assert!(scale > 0.0 && error < 1e-4 * scale, "{workload:?}: {error} of {scale}");
            }
        }
    }

    #[test]
    fn workloads_without_a_stock_variant_give_finite_gradients() {
        let _alone = GENERATOR.lock();
        let all = Workload::value_variants().iter();
        for &workload in all.filter(|workload| !workload.has_stock_variant()) {
            let setup = Setup {
                variant: Variant::BurnGnn,
                device: Device::flex().autodiff(),
                shrink: if workload == Workload::Products { 2_000 } else { 100 },
                data: None,
            };
            for tensor in (workload.build(&setup).unwrap().step)() {
                let size = tensor.cast(burn::tensor::DType::F32).abs().sum();
                let size = size.into_scalar::<f32>();
                assert!(size.is_finite() && size > 0.0, "{workload:?}: {size}");
            }
        }
    }
}

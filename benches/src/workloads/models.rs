//! Whole training steps of two models, with their loss and Adam.

use burn::{
    nn::{Linear, LinearConfig},
    optim::GradientsParams,
    prelude::*,
    tensor::Distribution,
};
use burn_gnn::prelude::*;

use super::{Case, Input, Setup, Step};
use crate::generator::{band, checksum, draw, joined};

const POOL: usize = 4096;
const WIDTH: usize = 128;
const BOND_WIDTH: usize = 8;

#[derive(Module, Debug)]
struct MoleculeModel {
    layers: Vec<Gine<Mlp>>,
    pool: GlobalPool,
    output: Linear,
}

impl MoleculeModel {
    fn new(device: &Device) -> Self {
        let network = MlpConfig::new(vec![WIDTH, 2 * WIDTH, WIDTH]).with_norm(Some(Norm::Batch));
        let layer = GineConfig::new(WIDTH).with_d_edge(Some(BOND_WIDTH)).with_activation(Activation::Relu);
        Self {
            layers: (0..5).map(|_| layer.init(network.init(device), device)).collect(),
            pool: GlobalPoolConfig::new(Reduce::Mean).init(),
            output: LinearConfig::new(WIDTH, 1).init(device),
        }
    }

    fn forward(&self, atoms: Tensor<2>, bonds: &Edges) -> Tensor<2> {
        let layers = self.layers.iter();
        let hidden = layers.fold(atoms, |x, layer| layer.forward(x, bonds));
        self.output.forward(self.pool.forward(hidden, bonds.graph()))
    }
}

impl Setup {
    /// Each step joins a new batch, so its graph is new to the device.
    pub(super) fn molecules(&self) -> Case {
        let (device, batch_size) = (self.device.clone(), 256 / self.shrink);
        let listed: Vec<_> = (0..POOL).map(|number| band(15 + number % 21, 2)).collect();
        let checksum = checksum(joined(&listed[..batch_size]).1);
        let pool: Vec<Graph> = listed
            .into_iter()
            .map(|(atoms, bonds)| Graph::from_edges(atoms, bonds, &device).expect("valid ids"))
            .collect();
        let mut model = self.ready(MoleculeModel::new(&device));
        let (mut adam, mut drawn) = (FusedAdamConfig::new().init(), 0);
        let step = move || {
            drawn += batch_size;
            let member = |number| &pool[(draw(7, number) * POOL as f64) as usize];
            let batch = Graph::batch((drawn..drawn + batch_size).map(member));
            let batch = batch.expect("square graphs");
            let normal = |dims| Tensor::random(dims, Distribution::Normal(0.0, 1.0), &device);
            let bonds = batch.with_features(normal([batch.num_edges(), BOND_WIDTH]));
            let atoms = normal([batch.num_sources(), WIDTH]);
            let loss = model.forward(atoms, &bonds).square().mean();
            let grads = loss.backward();
            let last = model.output.weight.grad(&grads);
            let grads = GradientsParams::from_grads(grads, &model);
            model = adam.step(1e-3, model.clone(), grads);
            [loss.without_autodiff().unsqueeze(), last.expect("the weight has a gradient")]
        };
        Case { step: Box::new(step), checksum }
    }
}

impl Input<'_> {
    /// GraphSAGE on the whole of a graph with the sizes of ogbn-products.
    pub fn products(&self) -> Step {
        const CLASSES: usize = 47;
        let device = &self.setup.device;
        let (graph, x) = (self.graph(), self.features(100));
        let classes = Distribution::Uniform(0.0, CLASSES as f64);
        let labels = Index::from_tensor(CLASSES, Tensor::random([self.nodes], classes, device)).expect("valid classes");
        let config = StackConfig::new(100, 256, 3).with_d_output(Some(CLASSES));
        let mut model = self.setup.ready(config.init_sage(device));
        let mut adam = FusedAdamConfig::new().init();
        Box::new(move || {
            let loss = ops::cross_entropy(model.forward(x.clone(), &graph), &labels).mean();
            let grads = loss.backward();
            let first = model.layers[0].neighbors.weight.grad(&grads);
            let grads = GradientsParams::from_grads(grads, &model);
            model = adam.step(0.01, model.clone(), grads);
            [loss.without_autodiff().unsqueeze(), first.expect("the weight has a gradient")]
        })
    }
}

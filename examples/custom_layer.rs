//! Defines a custom message passing layer with `propagate`, and property-tests its gradients.
//!
//! ```sh
//! cargo run --release --example custom_layer
//! ```

use std::error::Error;

use burn::{prelude::*, tensor::Distribution};
use burn_gnn::prelude::*;
use burn_gnn_check::{GradientCheck, strategies::square_graphs};
use proptest::test_runner::{Config, TestRunner};

/// A layer whose message is an MLP of the difference between the source's and the target's features. `propagate`
/// computes the messages one chunk of edges at a time, so their memory is bounded.
#[derive(Module, Debug)]
struct Contrast {
    message: Mlp,
    update: Mlp,
}

impl Contrast {
    fn new(width: usize, device: &Device) -> Self {
        let mlp = |d_input| MlpConfig::new(vec![d_input, 16, width]).with_activation(Activation::Tanh).init(device);
        Self { message: mlp(width), update: mlp(2 * width) }
    }
}

impl GraphLayer for Contrast {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let reductions = [Reduce::Mean, Reduce::Sum];
        let incoming = edges
            .into()
            .propagate(&self.message, x.clone(), reductions, |mlp, e| mlp.forward(e.source() - e.target()));
        x + self.update.forward(incoming)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    const CASES: u32 = 16;
    let device = Device::flex();
    let config = Config { failure_persistence: None, ..Config::with_cases(CASES) };
    TestRunner::new(config).run(&square_graphs(), |case| {
        let graph = Graph::from_edges(case.sources, case.edges, &device)?;
        let x = Tensor::random([case.sources, 3], Distribution::Default, &device);
        Ok(GradientCheck::new().run(&Contrast::new(3, &device), [x], |layer, [x]| layer.forward(x, &graph))?)
    })?;
    println!("the gradients agree with finite differences on {CASES} graphs");
    Ok(())
}

#[test]
fn the_example_runs() -> Result<(), Box<dyn Error>> {
    main()
}

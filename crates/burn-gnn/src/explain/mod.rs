//! Explaining predictions: which edges and node features a prediction depends on.
//!
//! A [`GnnExplainer`] learns an [`Explanation`] for one [`Target`], which is a row of a model's output. With the Cargo
//! feature `plot`, an explanation can be drawn as SVG.
//!
//! ```
//! use burn::prelude::*;
//! use burn_gnn::{explain::{GnnExplainerConfig, Target}, prelude::*};
//!
//! let device = Device::flex();
//! let graph = Graph::from_edges(4, [(0, 1), (2, 3), (1, 0)], &device)?;
//! let (model, x) = (GraphConvConfig::new(8, 3).init(&device), Tensor::ones([4, 8], &device));
//!
//! let explainer = GnnExplainerConfig::new().init();
//! let explanation = explainer.explain(&model, x, &graph, Target::node(3), |model, x, edges| {
//!     model.forward(x, edges)
//! });
//! assert_eq!(explanation.top_edges(5), [1]); // No other edge reaches node 3.
//! # Ok::<(), GraphError>(())
//! ```

mod config;
#[cfg(feature = "plot")]
mod drawing;
mod explainer;
mod explanation;
#[cfg(feature = "plot")]
mod layout;
mod learn;
mod mask;
#[cfg(feature = "plot")]
mod svg;
mod target;

pub use config::{FeatureMask, GnnExplainerConfig};
#[cfg(feature = "plot")]
pub use drawing::Drawing;
pub use explainer::GnnExplainer;
pub use explanation::{Explanation, HeteroExplanation};
pub use target::Target;

//! The explainer's settings.

use burn::config::Config;
use serde::{Deserialize, Serialize};

use super::GnnExplainer;

/// The shape of the mask that multiplies the node features, which have the shape `[nodes, width]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FeatureMask {
    /// The node features are not masked.
    None,
    /// One value per feature, `[1, width]`, as in the paper. PyTorch Geometric calls it `common_attributes`.
    PerFeature,
    /// One value per node, `[nodes, 1]`. PyTorch Geometric calls it `object`.
    PerNode,
    /// One value per node and feature, `[nodes, width]`. PyTorch Geometric calls it `attributes`.
    PerNodeAndFeature,
}

impl FeatureMask {
    pub(super) fn dims(self, [nodes, width]: [usize; 2]) -> Option<[usize; 2]> {
        match self {
            Self::None => None,
            Self::PerFeature => Some([1, width]),
            Self::PerNode => Some([nodes, 1]),
            Self::PerNodeAndFeature => Some([nodes, width]),
        }
    }
}

/// The configuration of a [`GnnExplainer`], whose documentation gives the loss. The default values are those of PyTorch
/// Geometric.
///
/// ```
/// use burn_gnn::explain::{FeatureMask, GnnExplainerConfig};
///
/// let config = GnnExplainerConfig::new().with_feature_mask(FeatureMask::PerFeature);
/// let explainer = config.with_edge_size(0.05).with_seed(7).init();
/// ```
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GnnExplainerConfig {
    /// The number of optimisation steps. Each is one forward and one backward pass of the model.
    #[config(default = 100)]
    pub epochs: usize,
    /// Adam's learning rate. A mask's logit moves by about this much in a step.
    #[config(default = 0.01)]
    pub learning_rate: f64,
    /// The shape of the node feature mask. By default, the features are not masked.
    #[config(default = "FeatureMask::None")]
    pub feature_mask: FeatureMask,
    /// The loss coefficient of the edge mask's sum. A larger value keeps fewer edges.
    #[config(default = 0.005)]
    pub edge_size: f64,
    /// The loss coefficient of the edge mask's mean entropy. A larger value pushes the mask towards 0 or 1.
    #[config(default = 1.0)]
    pub edge_entropy: f64,
    /// The loss coefficient of the feature mask's mean.
    #[config(default = 1.0)]
    pub feature_size: f64,
    /// The loss coefficient of the feature mask's mean entropy.
    #[config(default = 0.1)]
    pub feature_entropy: f64,
    /// The random seed that initialises the masks. The device's random generator is not used.
    #[config(default = 0)]
    pub seed: u64,
}

impl GnnExplainerConfig {
    /// Initialises the explainer.
    ///
    /// # Panics
    ///
    /// If `epochs` is 0, or if the learning rate or a loss coefficient is negative or not finite.
    #[track_caller]
    pub fn init(&self) -> GnnExplainer {
        assert!(self.epochs > 0, "GnnExplainer: `epochs` is 0");
        for (name, value) in [
            ("learning_rate", self.learning_rate),
            ("edge_size", self.edge_size),
            ("edge_entropy", self.edge_entropy),
            ("feature_size", self.feature_size),
            ("feature_entropy", self.feature_entropy),
        ] {
            assert!(
                value.is_finite() && value >= 0.0,
                "GnnExplainer: `{name}` is {value}, but must be finite and at least 0"
            );
        }
        GnnExplainer { config: self.clone() }
    }
}

use std::{collections::BTreeMap, ops::Index};

use burn::tensor::Tensor;

/// The node features of a [`HeteroGraph`](super::HeteroGraph): a tensor for each node type, keyed by the type's name,
/// like PyTorch Geometric's `x_dict`.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let x = ByType::from([("user", Tensor::ones([2, 8], &device)), ("item", Tensor::ones([3, 5], &device))]);
/// assert_eq!(x.map(|_, x| x * 2.0)["item"].dims(), [3, 5]);
/// ```
#[derive(Debug, Clone, Default)]
pub struct ByType(BTreeMap<String, Tensor<2>>);

impl ByType {
    /// The features of a node type, or `None` if it has none.
    pub fn get(&self, node_type: &str) -> Option<&Tensor<2>> {
        self.0.get(node_type)
    }

    /// Sets the features of a node type, and returns its previous features, if any.
    pub fn insert(&mut self, node_type: impl Into<String>, x: Tensor<2>) -> Option<Tensor<2>> {
        self.0.insert(node_type.into(), x)
    }

    /// Iterates over the node types and their features, sorted by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor<2>)> {
        self.0.iter().map(|(name, x)| (name.as_str(), x))
    }

    /// Replaces the features of each node type with `function(name, features)`.
    #[must_use]
    pub fn map(self, mut function: impl FnMut(&str, Tensor<2>) -> Tensor<2>) -> Self {
        let apply = |(name, x): (String, _)| {
            let y = function(&name, x);
            (name, y)
        };
        self.0.into_iter().map(apply).collect()
    }
}

impl Index<&str> for ByType {
    type Output = Tensor<2>;

    #[track_caller]
    fn index(&self, node_type: &str) -> &Tensor<2> {
        let Some(x) = self.get(node_type) else {
            panic!("there are no features for the node type `{node_type}`, only for {:?}", self.0.keys())
        };
        x
    }
}

impl<S: Into<String>> FromIterator<(S, Tensor<2>)> for ByType {
    fn from_iter<I: IntoIterator<Item = (S, Tensor<2>)>>(features: I) -> Self {
        Self(features.into_iter().map(|(name, x)| (name.into(), x)).collect())
    }
}

impl<S: Into<String>, const N: usize> From<[(S, Tensor<2>); N]> for ByType {
    fn from(features: [(S, Tensor<2>); N]) -> Self {
        features.into_iter().collect()
    }
}

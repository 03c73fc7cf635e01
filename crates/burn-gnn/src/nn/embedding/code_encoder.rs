use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    graph::Codes,
    memory,
    nn::kit::Init,
    ops::{Reduce, aggregate},
    pyg_keys::{Form, Keys, Naming, PygKeys, Spelling, join, special},
    reflect::{hint::Hint, tree::Node},
    shape::expect_device,
};

/// The settings of a [`CodeEncoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct CodeEncoderConfig {
    /// The number of categories of each categorical feature, as returned by
    /// [`Field::code_sizes`](crate::data::Field::code_sizes).
    pub sizes: Vec<usize>,
    /// The number of output features.
    pub d_output: usize,
    /// How the embeddings of a row's features are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The initialiser of the embeddings.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl CodeEncoderConfig {
    /// Creates the encoder.
    pub fn init(&self, device: &Device) -> CodeEncoder {
        let init = Init::new(&self.initializer, device);
        let weight = init.linear([self.sizes.iter().sum(), self.d_output], false).weight;
        CodeEncoder { weight, sizes: self.sizes.clone(), vocabularies: Hint::of(&self.sizes), reduce: self.reduce }
    }
}

/// Embeds categorical features, like OGB's atom and bond encoders. It looks up an embedding for each of a row's
/// category indices ([`Codes`]), and by default sums them.
///
/// The sum equals a linear transformation of the one-hot encoded features, but the one-hot encoding is never built.
#[derive(Module, Debug)]
pub struct CodeEncoder {
    /// The embeddings, of shape `[total categories, d_output]`. The first feature's categories come first, then the
    /// second's, and so on.
    pub weight: Param<Tensor<2>>,
    #[module(skip)]
    sizes: Vec<usize>,
    /// A copy of the sizes for state dicts, because OGB stores a separate tensor for each feature.
    vocabularies: Hint,
    #[module(skip)]
    reduce: Reduce,
}

impl CodeEncoder {
    /// Embeds the categorical features of each row.
    ///
    /// # Shapes
    ///
    /// - output: `[rows, d_output]`
    #[track_caller]
    pub fn forward(&self, codes: &Codes) -> Tensor<2> {
        let _phase = memory::layer("CodeEncoder", self);
        let (weight, given) = (self.weight.val(), codes.sizes());
        assert!(
            given == self.sizes,
            "CodeEncoder was made for categorical features with {:?} categories, but `codes` has {given:?}",
            self.sizes
        );
        expect_device("CodeEncoder", "the layer", &weight.device(), codes.graph.device());
        aggregate(weight, &codes.graph, self.reduce)
    }
}

impl PygKeys for CodeEncoder {
    const KEYS: Naming = Naming::of(&[special("weight"), special("vocabularies")]).and(special_keys);
}

/// OGB's `AtomEncoder` and `BondEncoder` have an embedding for each vocabulary.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let weight = node.field("weight");
    let is_known = |list: &&str| keys.known_under(key).any(|known| known == *list);
    let Some(list) = ["atom_embedding_list", "bond_embedding_list"].into_iter().find(is_known) else {
        return keys.add(&[weight], &join(key, "weight"), Form::Plain);
    };
    let mut first = 0;
    for (column, size) in (0..).map_while(|column| node.number("vocabularies", column)).enumerate() {
        keys.add(&[weight], &join(key, &format!("{list}.{column}.weight")), Form::Plain);
        let entry = keys.last();
        (entry.first_row, entry.dims[0]) = (Some(first), size);
        first += size;
    }
}

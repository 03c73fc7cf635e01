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

/// Settings of a [`CodeEncoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct CodeEncoderConfig {
    /// The size of each vocabulary, as [`Field::code_sizes`](crate::data::Field::code_sizes) gives them.
    pub sizes: Vec<usize>,
    /// The width of the output.
    pub d_output: usize,
    /// How a row's embeddings are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// How the embeddings start.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl CodeEncoderConfig {
    /// Makes the encoder.
    pub fn init(&self, device: &Device) -> CodeEncoder {
        let init = Init::new(&self.initializer, device);
        let weight = init.linear([self.sizes.iter().sum(), self.d_output], false).weight;
        CodeEncoder { weight, sizes: self.sizes.clone(), vocabularies: Hint::of(&self.sizes), reduce: self.reduce }
    }
}

/// The sum of an embedding for each of a row's codes, as OGB encodes atoms and bonds.
///
/// It equals a linear map of the one-hot codes, which are never built.
#[derive(Module, Debug)]
pub struct CodeEncoder {
    /// `[all codes, d_output]`, vocabulary after vocabulary.
    pub weight: Param<Tensor<2>>,
    #[module(skip)]
    sizes: Vec<usize>,
    /// The sizes again, because OGB stores a tensor for each.
    vocabularies: Hint,
    #[module(skip)]
    reduce: Reduce,
}

impl CodeEncoder {
    /// # Shapes
    ///
    /// - output: `[rows, d_output]`
    #[track_caller]
    pub fn forward(&self, codes: &Codes) -> Tensor<2> {
        let _phase = memory::layer("CodeEncoder", self);
        let (weight, given) = (self.weight.val(), codes.sizes());
        assert!(
            given == self.sizes,
            "CodeEncoder was made for vocabularies of sizes {:?}, but the codes have {given:?}",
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
